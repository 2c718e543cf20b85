"""The tables of a Cox fit."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from coxveil.results.listing import Cell, Field, Listing, decimals, number, p_value, percent, plural
from coxveil_core.analyses.cox.options import CoxOptions, Profile
from coxveil_core.analyses.cox.result import Comparison, CoxResult, ProportionalHazards
from coxveil_core.analyses.inference import ChiSquared
from coxveil_core.analyses.private_cox.result import PrivateCoxResult

TRANSFORMS = {"identity": "time", "log": "log time", "km": "Kaplan–Meier-transformed time", "rank": "the rank of time"}
_TEST = [Field("statistic", "χ²", "{:.2f}".format), Field("df"), Field("p", show=p_value)]


def hazard_ratio(log_ratio: float | None) -> float | None:
    if log_ratio is None:
        return None
    try:
        return math.exp(log_ratio)
    except OverflowError:
        return math.inf


def profile_labels(fit: CoxResult) -> tuple[list[str], str]:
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


def coefficients(fit: CoxResult | PrivateCoxResult) -> Listing:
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
    note = f"exp(coef) is the hazard ratio, shown with its {level} confidence interval."
    if isinstance(fit, PrivateCoxResult):
        note += " Standard errors include the privacy noise; “noise” is its share of each term's variance."
    elif fit.left_out:
        note += f" Left out: {left_out(fit)}."
    return Listing("", fields, list(zip(*(columns[field.key] for field in fields), strict=True)), note)


def left_out(fit: CoxResult) -> str:
    return ", ".join(f"{plural(rows, 'row')} ({reason})" for reason, rows in fit.left_out.items())


def further(fit: CoxResult, options: CoxOptions) -> list[Listing]:
    """Whichever tests and predictions the fit has."""
    listings = [global_tests(fit)] if fit.coefficients else []
    if fit.proportional_hazards is not None:
        listings.append(proportional_hazards(fit.proportional_hazards))
    if fit.comparisons:
        listings.append(comparisons(fit.comparisons))
    if fit.predictions:
        listings.append(predictions(fit, brief=not options.times))
    return listings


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
    return Listing("Tests of proportional hazards", [Field("term", "Term"), *_TEST], rows, note)


def comparisons(nested: Sequence[Comparison]) -> Listing:
    fields = [Field("formula", "Smaller model"), Field("loglik", "Log-likelihood", "{:.2f}".format), *_TEST]
    rows = [(smaller.formula, smaller.loglik, *_cells(smaller.test)) for smaller in nested]
    return Listing("Likelihood-ratio tests of nested models", fields, rows, "Each is fitted to the full model's rows.")


def predictions(fit: CoxResult, *, brief: bool = False) -> Listing:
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
    return Listing("Predicted survival", fields, rows, f"From {source}.", index=2)


def baseline_name(fit: CoxResult) -> str:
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
    return columns
