"""The exact effect of a treatment: its steps, and what they need from the sites."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from msgspec import structs

from coxveil_core import limits
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.statistics.derivatives import DERIVATIVES
from coxveil_core.analyses.cox.statistics.residuals import RESIDUALS
from coxveil_core.analyses.curves.analysis import KM
from coxveil_core.analyses.curves.options import CurveModel, CurveOptions
from coxveil_core.analyses.effect import statistics
from coxveil_core.analyses.effect.comparison import Comparison, comparison_of, parse_adjustment
from coxveil_core.analyses.effect.driver import CURVES_STEP, drive, subgroups_of
from coxveil_core.analyses.effect.estimation import PROPENSITY_STEP
from coxveil_core.analyses.effect.hazard_ratio import COX_STEP, RISK_SETS_STEP
from coxveil_core.analyses.effect.holders import holder_steps
from coxveil_core.analyses.effect.imputed import IMPUTABLE
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.replicates import BOOTSTRAP_STEP
from coxveil_core.analyses.effect.result import EffectResult
from coxveil_core.analyses.effect.statistics import SiteArms, opens_risk_sets, survey_layout
from coxveil_core.analyses.effect.weights import WEIGHT, propensity_options, treated_column, weight_column
from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.imputation.analysis import with_imputation
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.bootstrap import require_replicates
from coxveil_core.engine.knots import with_knots
from coxveil_core.errors import InputError
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.statistic import Needs, Scope, SiteHalf, Statistic, Step
from coxveil_core.numerics.newton import MAX_EVALUATIONS
from coxveil_core.study.time_grid import TimeGrid

_OWN_ROUNDS = 4


def needs(scope: Scope, options: EffectOptions) -> Needs:
    comparison = comparison_of(options, scope.dictionary)
    if (slots := survey_layout(comparison).length + FLAGS) > limits.SLOTS * 3 // 4:
        raise InputError(
            f"The study's time grid has {TimeGrid(comparison.outcome.time).points:,} points, too many to pool. Use "
            "fewer strata, or a coarser `resolution` in the study file with `round_up: true`."
        )
    steps = _steps(comparison)
    if options.curves:
        _check_curves(steps[CURVES_STEP], scope)
    bare = structs.replace(options, curves=False, rmst=None, bootstrap=0, subgroups=(), cuts={})
    if options.subgroups or options.cuts:
        plan = subgroups_of(comparison, scope)
        steps |= plan.steps(_EFFECT, lambda where: structs.replace(bare, where=where), options.where)
    return replace(_needs(_OWN_ROUNDS)(scope, options), slots=slots, steps=steps)


def _needs(rounds: int) -> Callable[[Scope, EffectOptions], Needs]:
    # Any round may be asked for twice, the second time with more room.
    return lambda scope, options: Needs(
        comparison_of(options, scope.dictionary).columns, 2 * rounds, pooled=opens_risk_sets(options), may_expose=True
    )


def _steps(comparison: Comparison) -> dict[str, Step]:
    """A statistic can be asked only in a step that lists it, so a job opens no more than its options call for."""
    options, weights = comparison.options, (weight_column(comparison),)
    cox = CoxOptions(comparison.formula(), WEIGHT, ties=options.ties, robust=True, pooled=options.pooled)
    steps = {
        **holder_steps(comparison),
        PROPENSITY_STEP: Step(GLM, propensity_options(comparison), (treated_column(comparison),)),
        COX_STEP: Step(_COX, cox, weights),
    }
    if opens_risk_sets(options):
        steps[RISK_SETS_STEP] = Step(_half("risk sets", 3, statistics.RISK_SETS), options)
    if options.curves:
        model = CurveModel(comparison.formula(strata=False), WEIGHT)
        steps[CURVES_STEP] = Step(
            KM, CurveOptions(model=model, level=options.level, rmst=options.rmst, robust=True), weights
        )
    if options.bootstrap:
        steps[BOOTSTRAP_STEP] = _bootstrap(comparison)
    return steps


def _bootstrap(comparison: Comparison) -> Step:
    options = comparison.options
    require_replicates(options.bootstrap)
    if comparison.outcome.cluster_column is not None:
        raise InputError("The bootstrap draws patients, and would break up clusters of them. Use the robust errors.")
    asked: list[Statistic[SiteArms, Any]] = [statistics.PROPENSITY_DERIVATIVES]
    asked += [statistics.UNITS] * options.stabilise + [statistics.LOG_RATIO] * (not options.pooled)
    asked += [statistics.RISK_SETS] * opens_risk_sets(options)
    return Step(
        _half("replicate", 2 * MAX_EVALUATIONS + _OWN_ROUNDS + 1, *asked), options, replicates=options.bootstrap
    )


def _check_curves(step: Step, scope: Scope) -> None:
    try:
        KM.needs(step.scope(scope), step.options)
    except InputError as error:
        raise InputError(f"{error} Or do without the curves, with --no-curves.") from error


def _half(name: str, rounds: int, *asked: Statistic[SiteArms, Any]) -> SiteHalf[EffectOptions, SiteArms]:
    return SiteHalf(
        name=name,
        private=False,
        options=EffectOptions,
        needs=_needs(rounds),
        prepare=SiteArms,
        statistics=asked,
        census=SiteArms.census,
    )


_COX = replace(COX, statistics=(DERIVATIVES, RESIDUALS))

_EFFECT: Analysis[EffectOptions, SiteArms, EffectResult] = Analysis(
    name="effect",
    private=False,
    options=EffectOptions,
    result=EffectResult,
    needs=needs,
    prepare=SiteArms,
    statistics=(statistics.SURVEY, statistics.MOMENTS, statistics.PROPENSITIES),
    drive=drive,
    census=SiteArms.census,
)
_SPLINED = with_knots(_EFFECT, lambda options: ([parse_adjustment(options.adjust)], options.where))
EFFECT = with_imputation(_SPLINED, IMPUTABLE)
