"""An exact effect: the weights, then all that follows from them in lockstep, and last any bootstrap."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from msgspec import structs

from coxveil_core.analyses.curves.result import Curves, Reading
from coxveil_core.analyses.curves.result import Difference as CurveDifference
from coxveil_core.analyses.effect import cautions
from coxveil_core.analyses.effect.comparison import Comparison, comparison_of
from coxveil_core.analyses.effect.e_value import e_value
from coxveil_core.analyses.effect.estimation import Estimation
from coxveil_core.analyses.effect.hazard_ratio import HazardRatio
from coxveil_core.analyses.effect.inventory import propensity_counts
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.replicates import Replicates
from coxveil_core.analyses.effect.result import Difference, EffectResult
from coxveil_core.engine import subgroups
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import run_step
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError, NotEvaluableError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.numerics import percentiles
from coxveil_core.numerics.inference import coefficients
from coxveil_core.study.time_grid import TimeGrid

CURVES_STEP = "curves"


def drive(sums: Sums, options: EffectOptions) -> EffectResult:
    if not options.subgroups:
        return _overall(sums, options)
    comparison = comparison_of(options, sums.scope.dictionary)
    plan = subgroups_of(comparison, sums.scope)
    drivers: list[Callable[[Sums], Any]] = [
        partial(_overall, options=options),
        lambda branch: plan.run(branch, [comparison.term], options.level, _subgroup),
    ]
    overall, tables = together(sums, drivers)
    result: EffectResult = overall
    return structs.replace(result, subgroups=tables, warnings=[*result.warnings, *subgroups.cautions(tables)])


def subgroups_of(comparison: Comparison, scope: Scope) -> subgroups.Subgroups:
    options = comparison.options
    return subgroups.Subgroups(options.subgroups, options.cuts, scope.dictionary, exposure=comparison.treatment.names)


def _subgroup(sums: Sums, options: EffectOptions) -> subgroups.SubgroupFit:
    """It has its own propensity model, since weights from the whole cohort need not balance a part of it."""
    estimation = Estimation(sums, options)
    drivers: list[Callable[[Sums], Any]] = [estimation.hazard_ratio, estimation.moments]
    ratio, moments = _weighted(sums, drivers)
    return subgroups.SubgroupFit(
        int(moments.kept.sum()), int(moments.events.sum()), ratio.best.limits(), ratio.variance
    )


def _overall(sums: Sums, options: EffectOptions) -> EffectResult:
    estimation = Estimation(sums, options)
    comparison, warnings = estimation.comparison, list[str]()
    sums.report("Comparing the weighted arms")
    drivers: list[Callable[[Sums], Any]] = [
        estimation.hazard_ratio,
        estimation.moments,
        lambda branch: propensity_counts(branch, estimation.weighting),
        lambda branch: _curves(branch, estimation, warnings),
    ]
    ratio, moments, propensities, curves = _weighted(sums, drivers)
    risk, mean = differences_at_time(curves, options)
    bootstrap = Replicates(estimation, ratio, moments).run(sums, (risk, mean)) if options.bootstrap else None

    (row,) = coefficients([comparison.term], ratio.best.estimate, ratio.variance, options.level)
    arms, balance = moments.arms(comparison.labels, propensities), moments.balance(comparison.confounders.names)
    interval, event_share = bootstrap.terms[0] if bootstrap else row, moments.events.sum() / moments.kept.sum()
    sound = ratio.best.converged and not len(ratio.best.runaway)
    return EffectResult(
        coefficients=[row],
        estimand=options.estimand,
        n=float(moments.kept.sum()),
        events=float(moments.events.sum()),
        arms=arms,
        propensity=estimation.propensity,
        balance=balance,
        pooled=options.pooled,
        level=options.level,
        warnings=[
            *_of_fit(estimation, ratio),
            *cautions.of_balance(balance),
            *cautions.of_weights(arms),
            *(f"In the propensity model: {warning}" for warning in estimation.propensity.warnings),
            *warnings,
            *(percentiles.cautions(bootstrap) if bootstrap else ()),
        ],
        e_value=e_value(ratio.best.estimate[0], interval.ci_low, interval.ci_high, float(event_share))
        if sound
        else None,
        curves=curves,
        risk_difference=risk,
        rmst_difference=mean,
        bootstrap=bootstrap,
        max_weight=options.max_weight,
        left_out=estimation.inventory.left_out,
        rounded_up_to=TimeGrid(comparison.outcome.time).rounds_up_to if options.pooled else None,
    )


def _weighted(sums: Sums, drivers: list[Callable[[Sums], Any]]) -> list[Any]:
    try:
        return together(sums, drivers)
    except NotEvaluableError as error:
        raise AnalysisError(
            "The arms hardly overlap: some weights are in the millions, because the propensity model finds a "
            "patient's own arm all but impossible. Look for outlying confounders, trim, or use overlap weights."
        ) from error


def _curves(sums: Sums, estimation: Estimation, warnings: list[str]) -> Curves | None:
    """Unless the differences at a time need them, the rest stands without them."""
    if not estimation.options.curves:
        return None
    try:
        found: Curves = run_step(sums, CURVES_STEP, numbers=estimation.weighting.numbers)
        if len(found.curves) < 2:
            raise AnalysisError("In one arm, no row lasts from one point of the time grid to the next.")
    except AnalysisError as error:
        if estimation.options.rmst is not None:
            raise
        warnings.append(f"There are no curves. {error}")
        return None
    names = dict(zip((curve.group for curve in found.curves), estimation.comparison.labels, strict=True))
    for warning in (one for one in found.warnings if "log-rank" not in one):
        for group, label in names.items():
            warning = warning.replace(group, label)
        warnings.append(warning)
    warnings += cautions.of_causes(estimation.comparison.outcome)
    curves = [structs.replace(curve, group=names[curve.group]) for curve in found.curves]
    risks, means = (
        [structs.replace(one, group=names[one.group], reference=names[one.reference]) for one in differences]
        for differences in (found.risk_differences, found.rmst_differences)
    )
    return structs.replace(
        found, curves=curves, risk_differences=risks, rmst_differences=means, left_out=None, warnings=[]
    )


def differences_at_time(curves: Curves | None, options: EffectOptions) -> tuple[Difference | None, Difference | None]:
    if curves is None or options.rmst is None:
        return None, None
    time, (control, treated) = options.rmst, curves.curves
    assert control.risk and treated.risk and control.rmst and treated.rmst

    def difference(found: CurveDifference, first: Reading, second: Reading) -> Difference:
        figures = {name: getattr(found, name) for name in ("estimate", "se", "ci_low", "ci_high", "p")}
        return Difference(time=time, control=first.estimate, treated=second.estimate, **figures)

    return (
        difference(curves.risk_differences[0], control.risk, treated.risk),
        difference(curves.rmst_differences[0], control.rmst, treated.rmst),
    )


def _of_fit(estimation: Estimation, ratio: HazardRatio) -> Iterator[str]:
    holders = estimation.holders
    if len(ratio.best.runaway):
        yield (
            "The hazard ratio may be zero or infinite, as when one arm has no events. Its last value is shown, and "
            "its interval and p-value mean nothing."
        )
    elif not ratio.best.converged:
        yield "The weighted fit did not converge. Its last value is shown."
    if not holders.both:
        yield "No site holds both arms, so the effect cannot be told apart from any other difference between the sites."
    elif holders.both < holders.either and not estimation.options.pooled:
        yield (
            f"Only {holders.both} of {holders.either} sites hold both arms. The others count in the weights, the "
            "balance and the curves, but add nothing to a hazard ratio by site. To use them, add --pooled."
        )
