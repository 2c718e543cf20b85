"""A private effect: the weights, the weighted tables, and the hazard ratio with a correction for the weights' noise."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.private.analysis import ROWS_AS_PATIENTS
from coxveil_core.analyses.effect import cautions
from coxveil_core.analyses.effect.comparison import Comparison, comparison_of
from coxveil_core.analyses.effect.driver import differences_at_time
from coxveil_core.analyses.effect.e_value import e_value
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.private import balance, hazard_ratio
from coxveil_core.analyses.effect.private.arms import (
    TIME_LOOKS,
    Sizes,
    count_arms,
    expected_totals,
    locate_events,
    taper,
    weigh_arms,
)
from coxveil_core.analyses.effect.private.curves import LifeTables
from coxveil_core.analyses.effect.private.hazard_ratio import WorkingModel
from coxveil_core.analyses.effect.private.propensity import Correction, Geometry, correct, measure_gradient
from coxveil_core.analyses.effect.private.sharing import agreed_sizes, recalled_times, savings
from coxveil_core.analyses.effect.private.weights import Tapered
from coxveil_core.analyses.effect.result import Arm, EffectResult
from coxveil_core.analyses.glm.private.analysis import fit_and_summarise
from coxveil_core.arrays import Floats
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.hints import indicators
from coxveil_core.numerics.inference import coefficients
from coxveil_core.study.groups import has_ids

PROPENSITY_STEP, CURVES_STEP = "propensity", "curves"
OWN_ROUNDS = TIME_LOOKS + 11
"""If no two releases shared a round."""
_PARTS = {"counts": 2, "times": 3, "propensity": 23, "before": 3, "after": 3, "weights": 2, "table": 15, "groups": 7}
_PARTS |= {"score": 32, "squares": 2, "gradient": 3, "direction": 5}
_TABLE_FOR_RMST = 45
"""Parts of the budget, chosen on simulated cohorts. They bear on accuracy alone, never on privacy."""
_HEIRS = {"score": 0.75, "groups": 0.25}
"""Where the budget that a plan's other steps save goes: to the releases whose noise moves the hazard ratio most."""
_PROBES = 0.12, 0.28, 0.6
_CLEAR_OF_NOISE = 3
_SEPARATING_SPREAD = 2.2
"""Of the log odds of treatment. With it, a third of the patients have a propensity beyond 0.1 or 0.9."""
_SWAMPING_SHARE, _SWAMPING_ERROR = 0.7, 0.3
"""Noise swamps the effect if it is this share of the variance, and leaves this standard error."""


@dataclass(frozen=True)
class _Estimate:
    """The log hazard ratio. `noise` is the variance of its gap to the exact one."""

    beta: float
    sampling: float
    noise: float
    correction: Correction
    model: WorkingModel


def drive(sums: Sums, options: EffectOptions) -> EffectResult:
    comparison = comparison_of(options, sums.scope.dictionary)
    rho, recalled = _budget(sums.rho, options, savings(sums, comparison)), recalled_times(sums, comparison)
    sums.report("Fitting the propensity model")

    def survey(branch: Sums) -> Any:
        sizes = agreed_sizes(sums, comparison, count_arms(branch, rho["counts"]))
        return sizes, (recalled, 1) if recalled else locate_events(
            branch, sizes, comparison.outcome.time.max, rho["times"]
        )

    def fit_propensity(branch: Sums) -> Any:
        step = enter(branch, PROPENSITY_STEP, rho=rho["propensity"])
        return fit_and_summarise(step, sums.steps[PROPENSITY_STEP].options)

    (sizes, (times, most_events)), (fit, propensity) = together(sums, [survey, fit_propensity])
    geometry = Geometry.of(fit)
    tapered = taper(fit.beta, geometry.spread, sizes, options, sums.noise_sd(1, rho["score"]))

    sums.report("Comparing the weighted arms")
    measure = balance.Measure(geometry, indicators(comparison.confounders.ranges), sizes)
    totals = expected_totals(tapered, sizes, options, geometry.total)

    def life_tables(branch: Sums) -> LifeTables:
        step = enter(branch, CURVES_STEP, rho=rho["table"], numbers=tapered.numbers)
        events = float(totals @ (sizes.events / sizes.patients))
        return LifeTables.release(step, sums.steps[CURVES_STEP].options, times, events)

    releases: list[Callable[[Sums], Any]] = [
        lambda branch: measure.before(branch, fit.beta, rho["before"]),
        lambda branch: measure.after(branch, tapered, totals, options, rho["after"]),
        lambda branch: weigh_arms(
            branch, tapered, sizes, totals, geometry.spread, options, comparison.labels, rho["weights"]
        ),
        life_tables,
    ]
    before, after, weights, tables = together(sums, releases)
    rows = balance.table(comparison.confounders.names, before, after, weights, geometry, options)

    sums.report("Fitting the weighted model")
    found = _estimate(
        sums, comparison, WorkingModel.pooled(tables, tapered), geometry, weights.typical, most_events, rho
    )
    variance = found.sampling + found.noise
    (row,) = coefficients([comparison.term], np.array([found.beta]), np.array([[variance]]), options.level)
    # The curves have no correction, so the imbalance widens their sampling error as it would have the hazard ratio's.
    widening = 1 + (found.correction.shift**2 + found.correction.variance) / found.sampling
    curves = tables.curves(comparison.labels, weights.typical * widening, tapered.ceiling) if options.curves else None
    risk, mean = differences_at_time(curves, options) if curves and curves.rmst_differences else (None, None)
    n, events = sum(arm.n for arm in weights.arms), sum(arm.events for arm in weights.arms)
    return EffectResult(
        coefficients=[row],
        estimand=options.estimand,
        n=n,
        events=events,
        arms=weights.arms,
        propensity=structs.replace(propensity, response=comparison.labels[1], n=round(float(sizes.patients.sum()))),
        balance=rows,
        pooled=options.pooled,
        level=options.level,
        warnings=[
            *_of_signal(comparison, sizes, geometry, found),
            *_of_groups(found.model),
            *_of_ceiling(options, tapered, weights.arms),
            *cautions.of_balance(balance.clearly_unbalanced(rows)),
            *balance.of_noise(rows),
            *cautions.of_weights(weights.arms),
            *(f"In the propensity model: {warning}" for warning in propensity.warnings),
            *([*curves.warnings, *cautions.of_causes(comparison.outcome)] if curves else ()),
            *[ROWS_AS_PATIENTS] * (comparison.outcome.has_start and not has_ids(sums.scope.dictionary)),
        ],
        e_value=e_value(found.beta, row.ci_low, row.ci_high, events / n),
        curves=curves and structs.replace(curves, warnings=[]),
        risk_difference=risk,
        rmst_difference=mean,
        max_weight=options.max_weight if options.estimand == "overlap" else tapered.ceiling,
        noise_shares=[found.noise / variance],
    )


def _budget(rho: float, options: EffectOptions, saved: dict[str, float]) -> dict[str, float]:
    parts = _PARTS | ({} if options.rmst is None else {"table": _TABLE_FOR_RMST})
    budget = {name: rho * (1 - 1e-9) * part / sum(parts.values()) for name, part in parts.items()}
    for name, share in saved.items():
        freed = share * budget[name]
        budget[name] -= freed
        for heir, portion in _HEIRS.items():
            budget[heir] += portion * freed
    return budget


def _estimate(
    sums: Sums,
    comparison: Comparison,
    model: WorkingModel,
    geometry: Geometry,
    typical_weights: Floats,
    most_events: int,
    rho: dict[str, float],
) -> _Estimate:
    options, share = comparison.options, float(model.frame.centres[0, 0])
    typical = float(typical_weights @ [share, 1 - share])
    stretch = model.stretch(sums.noise_sd(1, rho["score"]), typical)
    model = model.by_group(
        sums, len(comparison.outcome.strata), options.pooled, most_events, stretch, typical, rho["groups"]
    )
    model, probes = model.bounded(stretch), list[hazard_ratio.Probe]()
    steepest = 0.25 if options.estimand == "overlap" else min(0.5, float(typical_weights.max()))

    def step(share: float, beside: Callable[[Sums], Any]) -> Any:
        nonlocal model
        drivers = [lambda branch: hazard_ratio.probe(branch, model, share * rho["score"]), beside]
        probe, other = together(sums, drivers)
        probes.append(probe)
        beta, noise = hazard_ratio.average(model, probes)
        model = replace(model, beta=beta)
        return other, noise

    first, second, last = _PROBES
    gradient, _ = step(first, lambda branch: measure_gradient(branch, geometry, model, steepest, rho["gradient"]))
    correction, _ = step(second, lambda branch: correct(branch, geometry, model, gradient, rho["direction"]))
    sampling, noise = step(last, lambda branch: hazard_ratio.sampling_variance(branch, model, typical, rho["squares"]))
    # An error in the information scales the noise too, and intervals must hold when it was overstated.
    caution = 1 + (model.events_sd / float(model.events.sum())) ** 2
    return _Estimate(model.beta + correction.shift, sampling, noise * caution + correction.variance, correction, model)


def _of_signal(comparison: Comparison, sizes: Sizes, geometry: Geometry, found: _Estimate) -> Iterator[str]:
    for label, patients in zip(comparison.labels, sizes.patients, strict=True):
        if patients < max(_CLEAR_OF_NOISE * sizes.sd, 2):
            yield (
                f"The patients with {label} are too few to tell from the noise, and there may be none. Then there is "
                "nothing to compare. Check the treatment and the filter, or use a larger ε."
            )
    if geometry.spread > _SEPARATING_SPREAD:
        yield (
            "The arms hardly overlap: the confounders nearly decide the treatment, so weighting cannot make the arms "
            "alike, and the effect and its interval may mean nothing. Look for a confounder that separates the arms."
        )
    variance = found.sampling + found.noise
    if found.noise > _SWAMPING_SHARE * variance and variance > _SWAMPING_ERROR**2:
        yield (
            "The noise swamps the signal: the hazard ratio says little. Use a larger ε, "
            "overlap weights, fewer confounders or more patients."
        )


def _of_groups(model: WorkingModel) -> Iterator[str]:
    overall = float(np.average(model.shares, weights=model.events))
    if model.information < 0.4 * model.events.sum() * overall * (1 - overall):
        yield (
            "Most sites or strata seem to hold one arm only, and those add nothing to a hazard ratio within them, so "
            "this one may mean nothing. For an external control arm, add --pooled."
        )
    elif model.borrowed > 0.8:
        yield (
            "At this ε the sites or strata have too few events to be told apart, so their baselines were drawn "
            "together. Differences between them may confound the hazard ratio."
        )


def _of_ceiling(options: EffectOptions, tapered: Tapered, arms: list[Arm]) -> Iterator[str]:
    if options.estimand != "overlap" and tapered.ceiling != options.max_weight:
        share = sum(arm.capped or 0 for arm in arms) / sum(arm.n for arm in arms)
        yield (
            f"For privacy the weights are capped at {tapered.ceiling:g}. Where either arm's weight would be larger, "
            f"which is so for about {share:.0%} of the patients, both arms count for less. So the effect leans towards "
            "patients who could be in either arm. A larger ε raises the cap, and overlap weights need none."
        )
