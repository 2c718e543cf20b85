"""The exact Cox analysis: what it needs from the sites, and its statistics."""

from coxveil_core import limits
from coxveil_core.analyses.analysis import Analysis, Plan, Scope
from coxveil_core.analyses.cox import concordance, pooled, prediction, robust, stratified, survey, zph
from coxveil_core.analyses.cox.driver import drive
from coxveil_core.analyses.cox.nested import nested_columns
from coxveil_core.analyses.cox.newton import MAX_EVALUATIONS
from coxveil_core.analyses.cox.options import GRID_TRANSFORMS, CoxOptions
from coxveil_core.analyses.cox.result import CoxResult
from coxveil_core.analyses.cox.site import Site, model_of, uses_grid
from coxveil_core.analyses.inference import normal_quantile
from coxveil_core.analyses.time_grid import TimeGrid
from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.model import Model

MAX_NESTED = 50
MAX_PROFILES = 200
MAX_TIMES = 10_000
_OTHER_ROUNDS = 12
"""The opening rounds, and those of every option but nested models."""
_GRID_CELLS = limits.SLOTS * 3 // 4
"""Leaves room for the rest of the first round."""


def plan(scope: Scope, options: CoxOptions) -> Plan:
    model = model_of(scope, options)
    normal_quantile(options.level)
    if not 0 <= options.ridge <= 1e100:
        raise InputError(f"The ridge penalty must be zero or a positive number, not {options.ridge}.")
    if options.zph and not model.terms:
        raise InputError("A model with no terms has no proportional hazards to test.")
    _check_nested(scope, model, options)
    _check_predictions(scope, model, options)
    if uses_grid(options):
        _check_grid(model, options)
    # Any round may be asked for twice, the second time with more room.
    rounds = 2 * (_OTHER_ROUNDS + MAX_EVALUATIONS * (1 + len(options.nested)))
    exposes = () if options.baseline_site is None else (options.baseline_site,)
    return Plan(model.columns, rounds, pooled=uses_grid(options), exposes=exposes)


def _check_nested(scope: Scope, model: Model, options: CoxOptions) -> None:
    if len(options.nested) > MAX_NESTED:
        raise InputError(f"One fit may test at most {MAX_NESTED} nested models.")
    if options.nested and options.ridge:
        raise InputError("A likelihood-ratio test does not hold for a penalised fit. Leave out the ridge penalty.")
    for formula in options.nested:
        nested_columns(model, formula, scope.dictionary)


def _check_predictions(scope: Scope, model: Model, options: CoxOptions) -> None:
    site = options.baseline_site
    if not options.profiles:
        if site is not None or options.times:
            raise InputError("A baseline site and prediction times are for predicted survival. Add a profile.")
        return
    if options.pooled == (site is not None):
        raise InputError("Predicted survival needs one baseline: either pool the fit, or name a baseline site.")
    if site is not None and site not in scope.sites:
        raise InputError(f"There is no site named {quoted(site)}. Choose from {listed(scope.sites)}.")
    if len(options.profiles) > MAX_PROFILES or len(options.times) > MAX_TIMES:
        raise InputError(f"One fit may predict for at most {MAX_PROFILES} profiles at {MAX_TIMES:,} times.")
    if not all(0 <= time <= model.time.max for time in options.times):
        raise InputError(f"Prediction times must lie between 0 and the study's horizon, {model.time.max:g}.")
    for profile in options.profiles:
        model.encode(profile)


def _check_grid(model: Model, options: CoxOptions) -> None:
    points = TimeGrid(model.time).points
    copies = max(len(model.strata) if options.pooled else 1, 3 if options.zph in GRID_TRANSFORMS else 1)
    if points * copies > _GRID_CELLS:
        raise InputError(
            f"The study's time grid has {points:,} points, and this fit can use {_GRID_CELLS // copies:,}. Use fewer "
            "strata, or a coarser `resolution` in the study file with `round_up: true`."
        )


COX: Analysis[CoxOptions, Site, CoxResult] = Analysis(
    name="cox",
    private=False,
    options=CoxOptions,
    result=CoxResult,
    plan=plan,
    prepare=Site,
    statistics=(
        survey.SURVEY,
        survey.TOTALS,
        survey.REACH,
        survey.MOMENTS,
        stratified.DERIVATIVES,
        pooled.SIZES,
        pooled.RISK_SETS,
        robust.RESIDUALS,
        concordance.PAIRS,
        zph.EVENT_TIMES,
        zph.GRID_COUNTS,
        zph.TREND,
        prediction.CURVE_LENGTHS,
        prediction.CURVES,
    ),
    drive=drive,
    census=lambda site: site.census,
)
