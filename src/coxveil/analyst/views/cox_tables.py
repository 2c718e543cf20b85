"""The tables of a Cox fit."""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import replace

from coxveil.analyst.views.coefficient_tables import HAZARD_RATIO, Measure
from coxveil.analyst.views.listing import Cell, Field, Listing, decimals, in_words, number, p_value, percent, plural
from coxveil_core.analyses.cox.options import CoxOptions, Profile
from coxveil_core.analyses.cox.private.result import PrivateCoxResult
from coxveil_core.analyses.cox.result import Comparison, CoxResult, ProportionalHazards, TermTest
from coxveil_core.numerics.inference import ChiSquared, Coefficient
from coxveil_core.numerics.percentiles import Bootstrap

TRANSFORMS = {"identity": "time", "log": "log time", "km": "Kaplan–Meier-transformed time", "rank": "the rank of time"}
NESTED_TESTS = {"likelihood-ratio": "likelihood-ratio", "wald": "robust Wald", "private-wald": "private Wald"}
_TEST = [Field("statistic", "χ²", "{:.2f}".format), Field("df"), Field("p", show=p_value)]
_SUBDISTRIBUTION = Measure("Subdistribution hazard ratio", "the cumulative incidence is higher", HAZARD_RATIO.keys)


def measure_of(options: CoxOptions) -> Measure:
    return _SUBDISTRIBUTION if options.fine_gray else HAZARD_RATIO


def hazard_ratio(log_ratio: float | None) -> float | None:
    if log_ratio is None:
        return None
    try:
        return math.exp(log_ratio)
    except OverflowError:
        return math.inf


def ratio_fields(level: float) -> list[Field]:
    """For `ratio_cells`."""
    ends = {"hazard_ratio": "exp(coef)", "hr_low": f"lower {percent(level)}", "hr_high": f"upper {percent(level)}"}
    return [Field(key, heading, decimals(3)) for key, heading in ends.items()]


def ratio_cells(row: Coefficient) -> list[Cell]:
    return list(HAZARD_RATIO.of_row(row))


def profile_labels(fit: CoxResult | PrivateCoxResult) -> tuple[list[str], str]:
    """What sets each profile apart from the others, and a phrase for the baseline and what they all share."""
    profiles = [curve.profile for curve in fit.predictions]
    shared = {name: value for name, value in profiles[0].items() if all(p.get(name) == value for p in profiles)}
    if len(shared) == len(profiles[0]):
        shared = {}
    labels = [_settings({name: p[name] for name in p if name not in shared}) or "baseline" for p in profiles]
    return labels, baseline_name(fit) + (f", at {_settings(shared)}" if shared else "")


def _settings(profile: Profile) -> str:
    return ", ".join(f"{name} = {value}" for name, value in profile.items())


def summary(fit: CoxResult | PrivateCoxResult) -> Listing:
    columns = _columns(fit)
    return Listing("", [Field(key) for key in columns], list(zip(*columns.values(), strict=True)))


def coefficients(fit: CoxResult | PrivateCoxResult, measure: Measure = HAZARD_RATIO) -> Listing:
    """The two tables of R's `summary.coxph` as one, with its headings."""
    columns, level = _columns(fit), percent(fit.level)
    robust = "naive_se" in columns
    fields = [
        Field("term", "Term"),
        Field("estimate", "coef", decimals(4)),
        Field("hazard_ratio", "exp(coef)", decimals(4)),
        Field("hr_low", f"lower {level}", decimals(4)),
        Field("hr_high", f"upper {level}", decimals(4)),
        Field("naive_se", "se(coef)", decimals(4)),
        Field("se", "robust se" if robust else "se(coef)", decimals(4)),
        Field("z", show="{:.2f}".format),
        Field("p", show=p_value),
        Field("noise_share", "noise", "{:.0%}".format),
    ]
    fields = [field for field in fields if field.key in columns]
    note = f"exp(coef) is the {measure.name.lower()}, shown with its {level} confidence interval."
    if isinstance(fit, PrivateCoxResult):
        note += " Standard errors include the privacy noise; “noise” is its share of each term's variance."
    else:
        note = " ".join([note, *_caveats(fit)])
    return Listing("", fields, list(zip(*(columns[field.key] for field in fields), strict=True)), note)


def _caveats(fit: CoxResult) -> Iterator[str]:
    if fit.left_out:
        yield f"Left out: {left_out(fit)}."
    if fit.empty_references:
        yield (
            f"The reference level of {in_words(fit.empty_references)} is empty, so these are not hazard ratios "
            "against it."
        )
    if fit.concordance is not None and fit.pooled:
        yield (
            "Although the baseline is pooled, the concordance counts only pairs within a site and stratum, so it "
            "differs from R's on the pooled rows."
        )


def bootstrap(fit: CoxResult, replicates: Bootstrap) -> Listing:
    level = percent(fit.level)
    ratios = {"hazard_ratio": "exp(coef)", "hr_low": f"lower {level}", "hr_high": f"upper {level}", "se": "se(coef)"}
    fields = [
        Field("term", "Term"),
        *(Field(*each, decimals(4)) for each in ratios.items()),
        Field("used", "Replicates"),
    ]
    rows = [
        (term.term, *map(hazard_ratio, (row.estimate, term.ci_low, term.ci_high)), term.se, term.used)
        for row, term in zip(fit.coefficients, replicates.terms, strict=True)
    ]
    note = f"Patients were resampled {replicates.replicates:,} times, and {replicates.used:,} replicates were fitted."
    return Listing("Bootstrap percentile intervals", fields, rows, note)


def left_out(fit: CoxResult) -> str:
    return ", ".join(f"{plural(rows, 'row')} ({reason})" for reason, rows in fit.left_out.items())


def further(fit: CoxResult, options: CoxOptions) -> list[Listing]:
    """Whichever tests and predictions the fit has."""
    listings = [global_tests(fit)] if fit.coefficients else []
    if fit.bootstrap is not None:
        listings.insert(0, bootstrap(fit, fit.bootstrap))
    if fit.constancy:
        listings.append(constancy(fit.constancy))
    if fit.proportional_hazards is not None:
        listings.append(proportional_hazards(fit.proportional_hazards))
    if fit.comparisons:
        listings.append(comparisons(fit.comparisons))
    if fit.predictions:
        listings.append(predictions(fit, brief=not options.times))
    return listings


def private_checks(fit: PrivateCoxResult) -> list[Listing]:
    listings = [] if fit.proportional_hazards is None else [proportional_hazards(fit.proportional_hazards)]
    listings += [comparisons(fit.comparisons)] if fit.comparisons else []
    caution = "The test allows for the privacy noise, which costs power, so a large p says less than it would without."
    return [replace(listing, note=f"{listing.note} {caution}") for listing in listings]


def global_tests(fit: CoxResult) -> Listing:
    tests = {
        "Likelihood ratio": fit.likelihood_ratio,
        "Wald": fit.wald,
        "Score (log-rank)": fit.score,
        "Robust score": fit.robust_score,
    }
    rows = [(name, *_cells(test)) for name, test in tests.items() if test is not None]
    note = "The likelihood-ratio and score tests assume independent rows; the Wald and robust score tests do not."
    return Listing("Tests that all coefficients are zero", [Field("test", "Test"), *_TEST], rows, note * fit.robust)


def proportional_hazards(check: ProportionalHazards) -> Listing:
    rows = [*((row.term, *_cells(row.test)) for row in check.terms), ("GLOBAL", *_cells(check.overall))]
    note = f"A small p suggests that the term's effect changes with {TRANSFORMS[check.transform]}."
    if check.rounded_up_to is not None:
        note += f" For this test, times were rounded up to multiples of {check.rounded_up_to:g}."
    return Listing("Tests of proportional hazards", [Field("term", "Term"), *_TEST], rows, note, is_check=True)


def constancy(tests: Sequence[TermTest]) -> Listing:
    rows, note = [(row.term, *_cells(row.test)) for row in tests], "A small p suggests that the effect changes."
    return Listing(
        "Wald tests of one effect in all periods", [Field("term", "Term"), *_TEST], rows, note, is_check=True
    )


def comparisons(nested: Sequence[Comparison]) -> Listing:
    fields = [Field("formula", "Smaller model"), Field("loglik", "Log-likelihood", "{:.2f}".format), *_TEST]
    rows: list[Sequence[Cell]] = [(smaller.formula, smaller.loglik, *_cells(smaller.test)) for smaller in nested]
    test, note = NESTED_TESTS[nested[0].kind], "Each is fitted to the full model's rows."
    if nested[0].kind == "wald":
        note = "Each tests the dropped terms by their robust covariance, since a likelihood ratio would not be valid."
    if nested[0].kind == "private-wald":
        note = "Each tests that the dropped terms of the full model are zero."
        fields, rows = [fields[0], *_TEST], [(smaller.formula, *_cells(smaller.test)) for smaller in nested]
    return Listing(f"{test[0].upper()}{test[1:]} tests of nested models", fields, rows, note, is_check=True)


def predictions(fit: CoxResult | PrivateCoxResult, *, brief: bool = False) -> Listing:
    """`brief` reads each step function at a few round times."""
    level, chance = percent(fit.level), "{:.3f}".format
    fields = [
        Field("profile", "Profile"),
        Field("time", "Time", lambda time: number(time, 6)),
        Field("survival", "Survival", chance),
        Field("se", show=chance),
        Field("ci_low", f"lower {level}", chance),
        Field("ci_high", f"upper {level}", chance),
        Field("cumulative_hazard", "Cum. hazard", chance),
    ]
    rows: list[Sequence[Cell]] = []
    labels, source = profile_labels(fit)
    for label, curve in zip(labels, fit.predictions, strict=True):
        steps = list(zip(curve.survival, curve.se, curve.ci_low, curve.ci_high, curve.cumulative_hazard, strict=True))
        if brief and len(steps) > 6:
            steps = [(1.0, 0.0, 1.0, 1.0, 0.0), *steps]
            rows += [(label, t, *steps[bisect_right(curve.time, t)]) for t in _round_times(curve.time[-1])]
        else:
            rows += [(label, time, *step) for time, step in zip(curve.time, steps, strict=True)]
    return Listing("Predicted survival", fields, rows, f"From {source}.{extrapolation(fit)}", index=2)


def extrapolation(fit: CoxResult | PrivateCoxResult) -> str:
    """A sentence to append, if a profile lies outside the study's ranges."""
    outside = [
        _settings({name: curve.profile[name] for name in curve.outside}) for curve in fit.predictions if curve.outside
    ]
    return f" Extrapolated outside the study's ranges: {'; '.join(dict.fromkeys(outside))}." if outside else ""


def baseline_name(fit: CoxResult | PrivateCoxResult) -> str:
    site = fit.predictions[0].site
    return "the baseline hazard of all sites together" if site is None else f"the baseline hazard of site {site}"


def _round_times(last: float) -> list[float]:
    unit = 10.0 ** math.floor(math.log10(last / 6))
    step = next(unit * multiple for multiple in (1, 2, 5, 10) if last / (unit * multiple) <= 6)
    return [float(f"{step * count:.6g}") for count in range(1, int(last / step) + 1)]


def _cells(test: ChiSquared) -> tuple[float, float, float | None]:
    return test.statistic, test.df, test.p


def _columns(fit: CoxResult | PrivateCoxResult) -> dict[str, Sequence[Cell]]:
    rows = fit.coefficients
    columns: dict[str, Sequence[Cell]] = {
        "term": [row.term for row in rows],
        "estimate": [row.estimate for row in rows],
        "se": [row.se for row in rows],
        "ci_low": [row.ci_low for row in rows],
        "ci_high": [row.ci_high for row in rows],
        "z": [row.estimate / row.se if row.estimate is not None and row.se else None for row in rows],
        "p": [row.p for row in rows],
        "hazard_ratio": [hazard_ratio(row.estimate) for row in rows],
        "hr_low": [hazard_ratio(row.ci_low) for row in rows],
        "hr_high": [hazard_ratio(row.ci_high) for row in rows],
    }
    if isinstance(fit, PrivateCoxResult):
        columns["noise_share"] = fit.noise_share
    elif fit.naive_covariance is not None:
        variances = [row[place] for place, row in enumerate(fit.naive_covariance)]
        columns["naive_se"] = [math.sqrt(variance) if variance and variance > 0 else None for variance in variances]
    if isinstance(fit, CoxResult) and fit.bootstrap is not None:
        for key in ("se", "ci_low", "ci_high"):
            columns[f"bootstrap_{key}"] = [getattr(term, key) for term in fit.bootstrap.terms]
    return columns
