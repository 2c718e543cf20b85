"""Private Cox regression as a job: what it needs from the sites, and what it tells the analyst."""

from dataclasses import replace

from msgspec import structs

from coxveil_core.analyses.cox.cautions import of_profiles
from coxveil_core.analyses.cox.nested import nested_columns
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private import keeping
from coxveil_core.analyses.cox.private.checks import TREND_SHARE, check_proportional_hazards, compare
from coxveil_core.analyses.cox.private.fit import ROUNDS, Fit, fit_privately, has_ids
from coxveil_core.analyses.cox.private.options import keeps_baseline, private_model
from coxveil_core.analyses.cox.private.result import PrivateCoxResult
from coxveil_core.analyses.cox.private.spells import Spells
from coxveil_core.analyses.cox.private.statistics import STATISTICS, TREND
from coxveil_core.analyses.cox.private.tallies import TALLIES
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.known import outcome_of
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.statistic import Needs, Scope, SiteHalf, Step
from coxveil_core.numerics.estimating import swamped_warning
from coxveil_core.numerics.inference import coefficients
from coxveil_core.study.captions import captions_of
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.table import Table

_TREND_STEP, _BASELINE_STEP = "proportional hazards", "baseline"
ROWS_AS_PATIENTS = (
    "The study has no id column, so each start–stop row was protected as a patient. A patient with k rows has only "
    "the guarantee of k²ρ. Add a column of type id to protect patients whole."
)


def needs_of(model: Model) -> Needs:
    _ = model.time.max  # refuses times for which the study implies no horizon, before any job is sent
    return Needs(model.columns, ROUNDS)


def _needs(scope: Scope, options: CoxOptions) -> Needs:
    model = private_model(scope, options)
    for formula in options.nested:
        nested_columns(model, formula, scope.dictionary)
    steps = {_TREND_STEP: Step(TREND_TEST, options)} if options.zph else {}
    if keeps_baseline(options):
        steps[_BASELINE_STEP] = Step(_BASELINE, options)
    return replace(needs_of(model), steps=steps)


def _one_round(scope: Scope, options: CoxOptions) -> Needs:
    return Needs(private_model(scope, options).columns, rounds=1)


def _prepare(table: Table, scope: Scope, options: CoxOptions, site: int) -> Spells:
    return Spells.of(parse_model(ModelSpec(options.formula, where=options.where), scope.dictionary).design(table), site)


def _drive(sums: Sums, options: CoxOptions) -> PrivateCoxResult:
    model = private_model(sums.scope, options)
    others = TREND_SHARE * bool(options.zph) + keeping.BASELINE_SHARE * keeps_baseline(options)
    fit = fit_privately(sums, model, sums.rho * (1 - others), pooled=options.pooled)
    result = _summarise(sums, model, fit, options.level)
    if keeps_baseline(options):
        sums.report("Measuring the baseline hazard")
        step = enter(sums, _BASELINE_STEP, rho=sums.rho_left - sums.rho * TREND_SHARE * bool(options.zph))
        kept, dictionary = keeping.keep_baselines(step, model, fit, options), sums.scope.dictionary
        warnings = [*result.warnings, *keeping.vagueness(kept), *of_profiles(options.profiles, dictionary)]
        curves = keeping.predictions(kept, model, fit, options, dictionary)
        result = structs.replace(result, baselines=kept, predictions=curves, warnings=warnings)
    if options.zph:
        sums.report("Testing proportional hazards")
        check = check_proportional_hazards(enter(sums, _TREND_STEP), model, fit, options.zph)
        result = structs.replace(result, proportional_hazards=check)
    if sums.known is not None:
        n = sums.known.complete_cases(fit.patients, fit.counts_sd[0], model.columns)
        events = sums.known.events(outcome_of(options.formula), fit.events, fit.counts_sd[1], n)
        result = structs.replace(result, n=n, events=events)
    nested = [compare(model, fit, one, nested_columns(model, one, sums.scope.dictionary)) for one in options.nested]
    return structs.replace(result, comparisons=nested)


def _summarise(sums: Sums, model: Model, fit: Fit, level: float) -> PrivateCoxResult:
    return PrivateCoxResult(
        coefficients=coefficients(model.terms, fit.beta, fit.errors.whole, level),
        n=max(0, round(fit.patients)),
        events=max(0, round(fit.events)),
        warnings=_warnings(sums, model, fit),
        covariance=fit.errors.whole.tolist(),
        noise_share=fit.errors.noise_share.tolist(),
        pooled=fit.frame.pooled,
        level=level,
        captions=captions_of(model, sums.scope.dictionary),
    )


def _warnings(sums: Sums, model: Model, fit: Fit) -> list[str]:
    warnings = swamped_warning(list(model.terms), fit.errors.swamped)
    if fit.borrowed > 0.5 and not fit.errors.swamped.all():
        warnings.append(
            "At this ε the sites or strata have too few events for baselines of their own, so theirs were drawn "
            "together. Differences between them may confound the estimates."
        )
    if model.has_start and not has_ids(sums):
        warnings.append(ROWS_AS_PATIENTS)
    return warnings


# A step of its own, so that a plain fit signs the statistics and rounds that it always has.
TREND_TEST = SiteHalf(
    name="private-zph", private=True, options=CoxOptions, needs=_one_round, prepare=_prepare, statistics=(TREND,)
)
_BASELINE = replace(TREND_TEST, name="private-baseline", statistics=(TALLIES,))
PRIVATE_COX = Analysis(
    name="private-cox",
    private=True,
    options=CoxOptions,
    result=PrivateCoxResult,
    needs=_needs,
    prepare=_prepare,
    statistics=STATISTICS,
    drive=_drive,
)
