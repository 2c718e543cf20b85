"""The exact validation: what it needs from the sites, and which statistics each of its steps may ask for."""

from dataclasses import dataclass, replace
from typing import Any

from coxveil_core.analyses.cox.analysis import COX, FITTING
from coxveil_core.analyses.cox.site_model import model_of
from coxveil_core.analyses.cox.statistics import inventory, pairs
from coxveil_core.analyses.validate import checks, risk_groups, statistics
from coxveil_core.analyses.validate.adoption import AFTER_A_FIT
from coxveil_core.analyses.validate.driver import FIT_STEP, RESAMPLED_STEP, drive, site_steps
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.result import ValidationResult
from coxveil_core.analyses.validate.statistics import Cohort
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.bootstrap import require_replicates
from coxveil_core.engine.folds import fold_step
from coxveil_core.engine.knots import with_knots
from coxveil_core.errors import InputError
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.statistic import Needs, Scope, SiteHalf, Statistic, Step
from coxveil_core.numerics.newton import MAX_EVALUATIONS
from coxveil_core.study.model import Model
from coxveil_core.study.table import Table
from coxveil_core.study.time_grid import TimeGrid

MAX_SITES = 100
_SEARCH_ROUNDS = 2 * (MAX_EVALUATIONS + 12)
"""One search and the rounds around it. Any round may be asked for twice, the second time with more room."""
_COHORT: tuple[Statistic[Any, Any], ...] = inventory.SURVEY, statistics.FOLLOW_UP, statistics.GROUP_RISKS
_BASELINE: tuple[Statistic[Any, Any], ...] = statistics.SCORE_MOMENTS, statistics.HAZARDS
_MEASURES: tuple[Statistic[Any, Any], ...] = pairs.PAIRS, statistics.SLOPE, statistics.ACCURACY


@dataclass(frozen=True)
class _Split:
    """One site's patients if `alone`, and otherwise everyone else."""

    options: ValidateOptions
    site: int
    alone: bool


def _needs(scope: Scope, options: ValidateOptions) -> Needs:
    model = checks.checked_model(scope, options)
    _check_resampling(scope, model, options)
    # A bootstrap's replicates are tested on the cohort itself.
    own = replace(_part_needs(scope, options), rounds=_SEARCH_ROUNDS * (2 + options.bootstrap))
    slots = statistics.follow_up_layout(TimeGrid(model.time), options.times).length + FLAGS if options.times else 0
    return replace(own, slots=slots, steps=_steps(scope, model, options))


def _check_resampling(scope: Scope, model: Model, options: ValidateOptions) -> None:
    fitting = [name for name in ("pooled", "ridge", "bootstrap", "folds") if getattr(options, name)]
    if fitting and not checks.is_fitted(model, options):
        raise InputError(
            f"The model is given, so nothing is fitted and {fitting[0]} does not apply. Leave that out, or give only "
            "the formula."
        )
    if options.bootstrap and options.folds:
        raise InputError("Correct for optimism by either bootstrap or folds, not both.")
    if options.bootstrap:
        require_replicates(options.bootstrap)
    if options.by_site and not 2 <= len(scope.sites) <= MAX_SITES:
        raise InputError(f"Validation by site takes from 2 to {MAX_SITES} sites, not {len(scope.sites)}.")


def _steps(scope: Scope, model: Model, options: ValidateOptions) -> dict[str, Step]:
    fitted = checks.is_fitted(model, options)
    steps = {FIT_STEP: Step(_FIT, options)} if fitted else {}
    if options.times:
        steps[risk_groups.CURVES_STEP] = risk_groups.curves_step(model, options)
    if options.times and options.groups > 1 and not options.risk_cuts:
        steps[risk_groups.QUANTILES_STEP] = Step(_QUANTILES, options)
    if options.bootstrap:
        steps[RESAMPLED_STEP] = Step(_RESAMPLED, options, replicates=options.bootstrap)
    if options.folds:
        steps[RESAMPLED_STEP] = fold_step(_RESAMPLED, options, options.folds)
    for site in range(len(scope.sites)) if options.by_site else ():
        others, alone = site_steps(site)
        steps[alone] = Step(_ONE_SITE, _Split(options, site, alone=True))
        if fitted or (options.times and not options.baseline):
            steps[others] = Step(_OTHER_SITES, _Split(options, site, alone=False))
    return steps


def _part_needs(scope: Scope, options: ValidateOptions) -> Needs:
    columns = model_of(scope, options.cox).columns
    return Needs(columns, 2 * _SEARCH_ROUNDS, pooled=bool(options.times) or options.pooled)


def _fit_needs(scope: Scope, options: ValidateOptions) -> Needs:
    return COX.needs(scope, options.cox)


def _half(name: str, *listed: Statistic[Any, Any]) -> SiteHalf[ValidateOptions, Cohort]:
    return SiteHalf(
        name=name,
        private=False,
        options=ValidateOptions,
        needs=_part_needs,
        prepare=VALIDATE.prepare,
        statistics=listed,
        census=lambda site: site.census,
    )


def _split_cohort(table: Table, scope: Scope, split: _Split, site: int) -> Cohort:
    """A site that sits out adds zeros, and is screened on the rows that it has."""
    if (site == split.site) == split.alone:
        return Cohort(table, scope, split.options, site)
    nobody = Cohort(table.take(slice(0)), scope, split.options, site)
    nobody.census = nobody.model.design(table).census()
    return nobody


def _split_half(name: str, *listed: Statistic[Any, Any]) -> SiteHalf[_Split, Cohort]:
    return SiteHalf(
        name=name,
        private=False,
        options=_Split,
        needs=lambda scope, split: replace(_part_needs(scope, split.options), exposes=(scope.sites[split.site],)),
        prepare=_split_cohort,
        statistics=listed,
        census=lambda site: site.census,
    )


_VALIDATE: Analysis[ValidateOptions, Cohort, ValidationResult] = Analysis(
    name="validate",
    private=False,
    options=ValidateOptions,
    result=ValidationResult,
    needs=_needs,
    prepare=Cohort,
    statistics=(*_COHORT, *_BASELINE, *_MEASURES),
    drive=drive,
    sequel=AFTER_A_FIT,
    census=lambda site: site.census,
)
VALIDATE = with_knots(_VALIDATE, checks.formulas, stated=checks.stated_knots)

_FIT = replace(_half("fit", *FITTING), needs=_fit_needs)
_RESAMPLED = _half("replicate", *FITTING, *_BASELINE, *_MEASURES)
_QUANTILES = replace(
    _half("score quantiles", statistics.SCORE_COUNTS),
    needs=lambda scope, options: replace(_part_needs(scope, options), rounds=2, quantiles=True),
)
_ONE_SITE = _split_half("one site", statistics.SCORE_MOMENTS, *_MEASURES)
_OTHER_SITES = _split_half("other sites", *FITTING, *_BASELINE)
