"""The exact Cox analysis: what it needs from the sites, and its statistics."""

from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import structs

from coxveil_core import limits
from coxveil_core.analyses.cox import heterogeneity
from coxveil_core.analyses.cox.driver import drive
from coxveil_core.analyses.cox.fine_gray import check_fine_gray
from coxveil_core.analyses.cox.imputed import IMPUTABLE
from coxveil_core.analyses.cox.nested import nested_columns, nested_step
from coxveil_core.analyses.cox.options import GRID_TRANSFORMS, CoxOptions
from coxveil_core.analyses.cox.periods import check_periods
from coxveil_core.analyses.cox.prediction import check_predictions
from coxveil_core.analyses.cox.result import CoxResult
from coxveil_core.analyses.cox.site_model import SiteModel, model_of, uses_grid
from coxveil_core.analyses.cox.statistics import curves, derivatives, inventory, pairs, residuals, risk_set_sums, trend
from coxveil_core.analyses.cox.statistics.baselines import (
    BASELINE_LENGTHS,
    BASELINES,
    baseline_sites,
    keeps_each_time,
    point_layout,
)
from coxveil_core.analyses.cox.statistics.own_fit import OWN_FIT, own_fit_layout
from coxveil_core.analyses.cox.statistics.selection import DEVIANCES, WEIGHTED_MOMENTS
from coxveil_core.analyses.cox.subgroups import subgroups_of
from coxveil_core.analyses.imputation.analysis import with_imputation
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.bootstrap import require_replicates
from coxveil_core.engine.knots import with_knots
from coxveil_core.engine.lasso.options import check_lasso
from coxveil_core.engine.lasso.steps import lasso_steps
from coxveil_core.engine.sums import WIDEST
from coxveil_core.errors import InputError
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.statistic import Needs, Scope, SiteHalf, Statistic, Step
from coxveil_core.numerics.derivatives import derivatives_layout
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.numerics.newton import MAX_EVALUATIONS
from coxveil_core.study.model import Model
from coxveil_core.study.periods import PeriodModel
from coxveil_core.study.response import split_formula
from coxveil_core.study.time_grid import TimeGrid

MAX_NESTED = 50
_OTHER_ROUNDS = 12
"""The opening rounds, and those of robust errors and predictions."""
_GRID_CELLS = limits.SLOTS * 3 // 4
"""Leaves room for the rest of the first round."""
_WITH_LASSO = "ties", "pooled", "fine_gray", "concordance", "baseline", "baseline_site", "times"


def needs(scope: Scope, options: CoxOptions) -> Needs:
    model = model_of(scope, options)
    normal_quantile(options.level)
    if not 0 <= options.ridge <= 1e100:
        raise InputError(f"The ridge penalty must be zero or a positive number, not {options.ridge}.")
    if options.zph and not model.terms:
        raise InputError("A model with no terms has no proportional hazards to test.")
    check_lasso(options, model, _WITH_LASSO)
    if options.pooled and isinstance(options.lasso, str):
        raise InputError("A pooled fit cannot cross-validate. Choose λ without pooled, and give that number to lasso.")
    if options.fine_gray:
        check_fine_gray(model, options)
    if isinstance(model, PeriodModel):
        check_periods(model, options)
    _check_nested(scope, model, options)
    check_predictions(scope, model, options)
    if uses_grid(options):
        _check_grid(model, options)
    if options.bootstrap:
        _check_bootstrap(model, options)
    _check_parts(scope, model, options)
    exposes = baseline_sites(scope.sites, options) if options.baseline_site is None else (options.baseline_site,)
    own = _needs(scope, options, _OTHER_ROUNDS + MAX_EVALUATIONS)
    slots, width = _largest_round(scope, model, options)
    return replace(own, exposes=exposes, slots=slots + FLAGS, width=width, steps=_steps(scope, model, options))


def _needs(scope: Scope, options: CoxOptions, rounds: int) -> Needs:
    # Any round may be asked for twice, the second time with more room.
    return Needs(model_of(scope, options).columns, 2 * rounds, pooled=uses_grid(options) or keeps_each_time(options))


def _steps(scope: Scope, model: Model, options: CoxOptions) -> dict[str, Step]:
    """A statistic can be asked only in a step that lists it, so a job opens no more than its options call for."""
    steps = {nested_step(index): Step(_NESTED, options) for index in range(len(options.nested))}
    if options.concordance:
        steps["concordance"] = Step(_CONCORDANCE, options)
    if options.zph:
        steps["proportional hazards"] = Step(_PROPORTIONAL_HAZARDS, options)
    if options.bootstrap:
        steps["bootstrap"] = Step(_REPLICATE, options, replicates=options.bootstrap)
    if options.heterogeneity:
        steps["heterogeneity"] = Step(_OWN_FIT, structs.replace(_bare(options, options.where), pooled=False))
    if options.baseline:
        steps["baseline"] = Step(_BASELINE, options)
    subgroups = subgroups_of(model, options, scope.dictionary)
    return steps | lasso_steps(_LASSO, options) | subgroups.steps(_SUBGROUP, partial(_bare, options), options.where)


def _bare(options: CoxOptions, where: str | None) -> CoxOptions:
    """The same model with nothing more asked of it."""
    bare = CoxOptions(options.formula, options.weights, where, options.ties, options.robust, options.pooled)
    return structs.replace(bare, periods=options.periods, fine_gray=options.fine_gray)


def _largest_round(scope: Scope, model: Model, options: CoxOptions) -> tuple[int, int]:
    """Its values and primes. A pooled round also grows with the event times, which only the rows can tell."""
    terms = len(model.terms)
    rounds = [(inventory.survey_layout(model, options).length, 1), (derivatives_layout(terms).length, WIDEST)]
    if options.robust or options.fine_gray or model.clustered or model.has_weights:
        rounds.append((residuals.residuals_layout(terms).length, 3))
    if options.zph:
        rounds.append((trend.trend_layout(terms).length, 3))
    if options.baseline_site is not None:
        rounds.append((curves.curves_layout(len(options.profiles) * len(options.times)).length, WIDEST))
    if sites := baseline_sites(scope.sites, options):
        rounds.append((len(sites) * len(set(options.times)) * point_layout(terms).length, WIDEST))
    if options.heterogeneity:
        rounds.append((own_fit_layout(len(scope.sites), terms).length, heterogeneity.WIDTH))
    return max(rounds, key=lambda one: one[0] * one[1])


def _check_parts(scope: Scope, model: Model, options: CoxOptions) -> None:
    if (options.subgroups or options.heterogeneity) and not model.terms:
        raise InputError("A model with no terms has nothing to compare between subgroups or sites.")
    if (options.subgroups or options.heterogeneity) and options.ridge:
        raise InputError("A penalty would shrink small subgroups and sites most. Leave out the ridge penalty.")
    if options.heterogeneity and len(scope.sites) < 2:
        raise InputError("Heterogeneity is between sites, and the study has only one.")


def _check_bootstrap(model: Model, options: CoxOptions) -> None:
    require_replicates(options.bootstrap)
    if not model.terms:
        raise InputError("A model with no terms has nothing to bootstrap.")
    if model.cluster_column is not None:
        raise InputError("The bootstrap draws patients, and would break up clusters of them. Use the robust errors.")


def _check_nested(scope: Scope, model: Model, options: CoxOptions) -> None:
    if len(options.nested) > MAX_NESTED:
        raise InputError(f"One fit may test at most {MAX_NESTED} nested models.")
    if options.nested and options.ridge:
        raise InputError("A likelihood-ratio test does not hold for a penalised fit. Leave out the ridge penalty.")
    for formula in options.nested:
        nested_columns(model, formula, scope.dictionary)


def _check_grid(model: Model, options: CoxOptions) -> None:
    points = TimeGrid(model.time).points
    copies = max(len(model.strata) if options.pooled else 1, 3 if options.zph in GRID_TRANSFORMS else 1)
    if points * copies > _GRID_CELLS:
        raise InputError(
            f"The study's time grid has {points:,} points, and this fit can use {_GRID_CELLS // copies:,}. Use fewer "
            "strata, or a coarser `resolution` in the study file with `round_up: true`."
        )


def _half(name: str, rounds: int, *statistics: Statistic[SiteModel, Any]) -> SiteHalf[CoxOptions, SiteModel]:
    return SiteHalf(
        name=name,
        private=False,
        options=CoxOptions,
        needs=lambda scope, options: _needs(scope, options, rounds),
        prepare=COX.prepare,
        statistics=statistics,
        census=lambda site: site.census,
    )


_SEARCH = derivatives.DERIVATIVES, derivatives.BENDS, risk_set_sums.RISK_SETS
FITTING: tuple[Statistic[Any, Any], ...] = (
    inventory.SURVEY,
    inventory.OPENING,
    inventory.TOTALS,
    inventory.REACH,
    inventory.MOMENTS,
    risk_set_sums.SIZES,
    *_SEARCH,
)
"""All that `Fitting` may ask for."""

_FIT: Analysis[CoxOptions, SiteModel, CoxResult] = Analysis(
    name="cox",
    private=False,
    options=CoxOptions,
    result=CoxResult,
    needs=needs,
    prepare=SiteModel,
    statistics=(*FITTING, residuals.RESIDUALS, curves.CURVE_LENGTHS, curves.CURVES),
    drive=drive,
    census=lambda site: site.census,
)
_COMPLETE_CASES = with_knots(_FIT, lambda options: ([split_formula(options.formula)[1]], options.where), drive)
COX = with_imputation(_COMPLETE_CASES, IMPUTABLE)

_NESTED = _half("nested", MAX_EVALUATIONS + 1, *_SEARCH)
_CONCORDANCE = _half("concordance", 1, pairs.PAIRS)
_PROPORTIONAL_HAZARDS = _half("proportional hazards", 2, trend.EVENT_TIMES, trend.GRID_COUNTS, trend.TREND)
_BASELINE = _half("baseline", 2, BASELINE_LENGTHS, BASELINES)
_REPLICATE = _half("replicate", _OTHER_ROUNDS + MAX_EVALUATIONS, *FITTING)
_LASSO = _half("lasso", _OTHER_ROUNDS, *FITTING, WEIGHTED_MOMENTS, DEVIANCES)
_SUBGROUP = _half("subgroup", _OTHER_ROUNDS + MAX_EVALUATIONS, *FITTING, residuals.RESIDUALS)
_OWN_FIT = replace(
    _half("own fit", 1, OWN_FIT),
    needs=lambda scope, options: replace(_needs(scope, options, 1), exposes=scope.sites),
)
