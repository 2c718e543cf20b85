"""A treatment's effect in imputed cohorts. Each has its own propensity model, and the effects are pooled."""

from collections.abc import Sequence
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct, structs

from coxveil_core.analyses.curves import result as curves
from coxveil_core.analyses.curves.estimator import band, interval, median
from coxveil_core.analyses.effect import cautions
from coxveil_core.analyses.effect.comparison import parse_adjustment
from coxveil_core.analyses.effect.driver import differences_at_time
from coxveil_core.analyses.effect.e_value import e_value
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.result import EffectResult
from coxveil_core.analyses.glm import imputed as glm
from coxveil_core.analyses.imputation.analysis import Imputable, shared_warnings
from coxveil_core.analyses.imputation.variables import only_clusters
from coxveil_core.arrays import Floats
from coxveil_core.kernel.statistic import Scope
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.numerics.rubin import Combined, centred, pointwise
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.response import split_formula
from coxveil_core.study.terms import Expansion

Figures = TypeVar("Figures", bound=Struct)


def pool(effects: Sequence[EffectResult], options: EffectOptions) -> tuple[EffectResult, Combined]:
    """Sizes, weights and balance are means over the imputations."""
    first = effects[0]
    n, events = centred(np.array([[one.n, one.events] for one in effects]))[0].tolist()
    combined = _combined([one.coefficients[0] for one in effects], events - 1)
    (row,) = combined.coefficients([first.coefficients[0].term], options.level)
    arms = [_mean(each) for each in zip(*(one.arms for one in effects), strict=True)]
    balance = [_mean(each) for each in zip(*(one.balance for one in effects), strict=True)]
    drawn = [one.curves for one in effects if one.curves]
    survival = _curves(drawn, options, events - 1) if len(drawn) == len(effects) else None
    risk, mean = differences_at_time(survival, options)
    others = [[text for text in one.warnings if text not in _of_figures(one)] for one in effects]
    result = EffectResult(
        coefficients=[row],
        estimand=first.estimand,
        n=n,
        events=events,
        arms=arms,
        propensity=glm.pool([one.propensity for one in effects])[0],
        balance=balance,
        pooled=first.pooled,
        level=first.level,
        warnings=shared_warnings(others),
        e_value=e_value(row.estimate, row.ci_low, row.ci_high, events / n)
        if row.estimate is not None and all(one.e_value for one in effects)
        else None,
        curves=survival,
        risk_difference=risk,
        rmst_difference=mean,
        max_weight=first.max_weight,
        left_out=first.left_out,
        rounded_up_to=first.rounded_up_to,
    )
    return structs.replace(result, warnings=[*result.warnings, *_of_figures(result)]), combined


def _of_figures(effect: EffectResult) -> list[str]:
    return [*cautions.of_balance(effect.balance), *cautions.of_weights(effect.arms)]


def _combined(rows: Sequence[Any], df: float) -> Combined:
    errors = np.array([row.se for row in rows], np.float64)
    return Combined.of([[row.estimate] for row in rows], errors**2, df)


def _mean(each: Sequence[Figures]) -> Figures:
    """Its first field is a label, and all others are numbers."""
    means = {}
    for name in each[0].__struct_fields__[1:]:
        values = [getattr(one, name) for one in each]
        means[name] = None if None in values else centred(np.array(values))[0].tolist()
    return structs.replace(each[0], **means)


def _curves(each: Sequence[curves.Curves], options: EffectOptions, df: float) -> curves.Curves:
    def differences(rows: list[list[curves.Difference]]) -> list[curves.Difference]:
        pooled = []
        for one in zip(*rows, strict=True):
            (row,) = _combined(one, df).coefficients([""], options.level)
            estimate = float(np.mean([difference.estimate for difference in one]))
            pooled.append(
                curves.Difference(one[0].group, one[0].reference, estimate, row.se, row.ci_low, row.ci_high, row.p)
            )
        return pooled

    # Trimming can leave out the last patient in some imputations only, and the table's times follow that patient.
    shortest = min(each, key=lambda one: len(one.risk_times))
    tabulated = all(one.risk_times[: len(shortest.risk_times)] == shortest.risk_times for one in each)
    risk_times = shortest.risk_times if tabulated else []
    return curves.Curves(
        curves=[_curve(arm, len(risk_times), options) for arm in zip(*(one.curves for one in each), strict=True)],
        log_rank=[],
        risk_times=risk_times,
        n=float(np.mean([one.n for one in each])),
        events=float(np.mean([one.events for one in each])),
        robust=shortest.robust,
        rounded_up_to=shortest.rounded_up_to,
        composite=shortest.composite,
        rmst_differences=differences([one.rmst_differences for one in each]),
        risk_differences=differences([one.risk_differences for one in each]),
        warnings=[],
    )


def _curve(each: Sequence[curves.Curve], tabulated: int, options: EffectOptions) -> curves.Curve:
    """At every time that any imputation has, up to the first that ends."""
    times, z = np.unique(np.concatenate([one.time for one in each])), normal_quantile(options.level)
    times = times[times <= min(one.time[-1] for one in each)]

    def steps(start: float, values: Sequence[Sequence[float | None]]) -> Floats:
        places = (np.searchsorted(one.time, times, "right") for one in each)
        return np.array([np.array([start, *row], np.float64)[at] for row, at in zip(values, places, strict=True)])

    def counts(values: Sequence[Sequence[float] | None]) -> list[float]:
        totals = steps(0.0, [np.cumsum(row or []).tolist() for row in values])
        return list(np.diff(totals.mean(axis=0), prepend=0.0).tolist())

    def reading(found: Sequence[curves.Reading | None], most: float) -> curves.Reading | None:
        if not (rows := [[one.estimate, one.se] for one in found if one]):
            return None
        value, se = (float(figure) for figure in pointwise(*np.array(rows).T))
        return curves.Reading(value, se, max(value - z * se, 0.0), min(value + z * se, most))

    bands = [one.survival for one in each]
    estimate, se = pointwise(steps(1.0, [one.estimate for one in bands]), steps(0.0, [one.se for one in bands]))
    survival = band(estimate, se, *interval(estimate, se, z, "log"))
    return curves.Curve(
        group=each[0].group,
        n=float(np.mean([one.n or 0.0 for one in each])),
        events=float(np.mean([one.events for one in each])),
        median=median(times, survival),
        risk_table=np.array([one.risk_table[:tabulated] for one in each], np.float64).mean(axis=0).tolist(),
        time=times.tolist(),
        at_risk=np.mean([np.take(one.at_risk, np.searchsorted(one.time, times)) for one in each], axis=0).tolist(),
        survival=survival,
        incidence={},
        n_event=counts([one.n_event for one in each]),
        n_censored=counts([one.n_censored for one in each]),
        rmst=reading([one.rmst for one in each], options.rmst or 0.0),
        risk=reading([one.risk for one in each], 1.0),
    )


def _outcome(scope: Scope, options: EffectOptions) -> Model:
    """The treatment is never imputed."""
    nodes = Expansion(split_formula(options.formula)[1]).variables.values()
    treatment = (str(node) for node in nodes if not node.calls("strata", "cluster"))
    formula = " + ".join([only_clusters(options.formula), *treatment])
    return parse_model(ModelSpec(formula, None, options.where), scope.dictionary)


_WEIGHTING = "adjust", "estimand", "stabilise", "trim", "max_weight"
IMPUTABLE = Imputable[EffectOptions, EffectResult](
    takes=("formula", "where", "pooled", "ties", "curves", "rmst", "level", *_WEIGHTING),
    outcome=_outcome,
    sides=lambda options: [split_formula(options.formula)[1], parse_adjustment(options.adjust)],
    pool=pool,
)
