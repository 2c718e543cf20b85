"""The tables of a treatment's effect."""

from dataclasses import replace

from coxveil.analyst.views import coefficient_tables
from coxveil.analyst.views.coefficient_tables import HAZARD_RATIO, ODDS_RATIO
from coxveil.analyst.views.listing import Cell, Field, Listing, p_value, percent, plural
from coxveil_core.analyses.effect.result import IMBALANCE, Difference, EffectResult
from coxveil_core.numerics.percentiles import Bootstrap

_WHOLE = "{:,.0f}".format


def note(values: EffectResult) -> str:
    control, treated = (arm.label for arm in values.arms)
    allows = "includes the noise in the weights" if values.noise_shares else "takes the weights as known"
    sentences = [f"The ratio is {treated} over {control}. Its error is robust, and {allows}."]
    if (found := values.e_value) is not None:
        limit = "" if found.limit is None else f", and {found.limit:.2f} for the interval"
        sentences.append(
            f"The E-value is {found.estimate:.2f}{limit}: to explain the effect away, an unmeasured confounder needs "
            "a risk ratio that large with both the treatment and the outcome."
        )
    if values.left_out:
        reasons = (f"{plural(rows, 'row')} ({reason})" for reason, rows in values.left_out.items())
        sentences.append(f"Left out: {', '.join(reasons)}.")
    return " ".join(sentences)


def further(values: EffectResult) -> list[Listing]:
    listings = [_differences(values)] if _at_a_time(values) else []
    listings += [_bootstrap(values, values.bootstrap)] if values.bootstrap else []
    return [*listings, _arms(values), balance(values), _propensity(values)]


def balance(values: EffectResult) -> Listing:
    # Adding zero keeps a difference that rounds to nothing from showing a sign.
    headings = {"before": "Before", "after": "After"} | ({"noise_sd": "Noise after"} if values.noise_shares else {})
    fields = [Field(key, text, lambda gap: f"{round(gap, 3) + 0.0:.3f}") for key, text in headings.items()]
    rows = [(row.term, *(getattr(row, key) for key in headings)) for row in values.balance]
    text = f"Standardised differences, treated less control, before and after weighting. Aim for under {IMBALANCE}."
    text += " Those before weighting are noisy too, and only a rough guide." * bool(values.noise_shares)
    return Listing("Balance", [Field("term", "Term"), *fields], rows, text)


def _at_a_time(values: EffectResult) -> dict[str, Difference]:
    found = {"Risk by": values.risk_difference, "Restricted mean up to": values.rmst_difference}
    return {f"{name} {one.time:g}": one for name, one in found.items() if one is not None}


def _interval(level: float) -> list[Field]:
    return [Field("ci_low", f"lower {percent(level)}"), Field("ci_high", f"upper {percent(level)}")]


def _differences(values: EffectResult) -> Listing:
    control, treated = (arm.label for arm in values.arms)
    fields = [Field("measure", "Measure"), Field("control", control), Field("treated", treated)]
    fields += [Field("estimate", "Difference"), *_interval(values.level), Field("se"), Field("p", show=p_value)]
    rows = [
        (name, one.control, one.treated, one.estimate, one.ci_low, one.ci_high, one.se, one.p)
        for name, one in _at_a_time(values).items()
    ]
    return Listing("From the weighted curves", fields, rows)


def _bootstrap(values: EffectResult, bootstrap: Bootstrap) -> Listing:
    ratio, *others = bootstrap.terms
    logs = values.coefficients[0].estimate, ratio.ci_low, ratio.ci_high
    ratios = [None if value is None else HAZARD_RATIO.of(value) for value in logs]
    rows: list[list[Cell]] = [["Hazard ratio", *ratios, ratio.se, ratio.used]]
    for (name, one), term in zip(_at_a_time(values).items(), others, strict=True):
        rows.append([f"{name}, difference", one.estimate, term.ci_low, term.ci_high, term.se, term.used])
    fields = [Field("measure", "Measure"), Field("estimate", "Estimate"), *_interval(values.level), Field("se")]
    text = (
        f"Patients were resampled {bootstrap.replicates:,} times, and the propensity model was fitted afresh each "
        "time. The hazard ratio's error is on the log scale."
    )
    return Listing("Bootstrap percentile intervals", [*fields, Field("used", "Replicates")], rows, text)


def _arms(values: EffectResult) -> Listing:
    headings = {"n": "Patients", "events": "Events", "weight": "Total weight", "effective_n": "Effective size"}
    headings = {key: text for key, text in headings.items() if getattr(values.arms[0], key) is not None}
    headings |= {
        key: key.capitalize() for key in ("trimmed", "capped") if any(getattr(arm, key) for arm in values.arms)
    }
    fields = [Field("arm", "Arm"), *(Field(key, text, _WHOLE) for key, text in headings.items())]
    return Listing("Arms", fields, [[arm.label, *(getattr(arm, key) for key in headings)] for arm in values.arms])


def _propensity(values: EffectResult) -> Listing:
    model = values.propensity
    table = coefficient_tables.summary(model.coefficients, ODDS_RATIO, None, model.noise_shares)
    return replace(
        coefficient_tables.shown(table, ODDS_RATIO, values.level, ""), title=f"Propensity model, for {model.response}"
    )
