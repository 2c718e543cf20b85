"""The two samplers as jobs: what each needs from the sites."""

from coxveil_core import limits
from coxveil_core.analyses.analysis import Analysis, Plan, Scope
from coxveil_core.analyses.cox.newton import MAX_EVALUATIONS
from coxveil_core.analyses.cox.site import Site
from coxveil_core.analyses.cox.stratified import DERIVATIVES
from coxveil_core.analyses.cox.survey import SURVEY
from coxveil_core.analyses.private_cox.fit import ROUNDS
from coxveil_core.analyses.private_cox.options import require_private_terms
from coxveil_core.analyses.private_cox.rows import Rows
from coxveil_core.analyses.private_cox.sizing import MOST_INTERVALS
from coxveil_core.analyses.private_cox.statistics import STATISTICS
from coxveil_core.analyses.sample.differences import CELL_SCORE, DIFFERENCES
from coxveil_core.analyses.sample.options import (
    MAX_STEPS,
    PrivateSampleOptions,
    SampleOptions,
    checked_model,
    model_of,
    require_count,
)
from coxveil_core.analyses.sample.partial import RATIOS, cox_options, sample_partial
from coxveil_core.analyses.sample.private import LAST_NEWTON_SHARES, NEWTON_SHARES, sample_privately
from coxveil_core.analyses.sample.result import SampleResult
from coxveil_core.analyses.sample.tuning import USUAL_STEPS, WARMUP_SHARE
from coxveil_core.errors import InputError

MAX_SIGMA = 100


def _plan(scope: Scope, options: SampleOptions) -> Plan:
    model = checked_model(scope, options)
    require_count("warm-up steps", options.warmup, 0, MAX_STEPS)
    if not 0 <= options.sigma <= MAX_SIGMA:
        raise InputError(f"σ must be from 0 to {MAX_SIGMA}, not {options.sigma}. Chains slow down sharply above 3.")
    # Any round may be asked for twice, the second time with more room.
    return Plan(model.columns, 2 * (2 + MAX_EVALUATIONS + options.warmup + options.steps))


def _private_plan(scope: Scope, options: PrivateSampleOptions) -> Plan:
    model = checked_model(scope, options)
    sites, intervals = (1, 1) if options.baseline == "constant" else (len(scope.sites), MOST_INTERVALS)
    require_private_terms(model, sites)
    # A request holds two points for each chain, and a fifth of it is left for the anchor.
    most = limits.PARAMETER_BYTES // (20 * (len(model.terms) + sites * len(model.strata) * intervals))
    if options.chains > most:
        raise InputError(
            f"With so many baselines a round has room for {most} chains. Ask for no more, or for a constant baseline."
        )
    steps = options.steps or USUAL_STEPS[1]
    return Plan(model.columns, ROUNDS + len(NEWTON_SHARES + LAST_NEWTON_SHARES) + int(WARMUP_SHARE * steps) + steps)


SAMPLE: Analysis[SampleOptions, Site, SampleResult] = Analysis(
    name="sample",
    private=False,
    options=SampleOptions,
    result=SampleResult,
    plan=_plan,
    prepare=lambda table, scope, options, site: Site(table, scope, cox_options(options), site),
    statistics=(SURVEY, DERIVATIVES, RATIOS),
    drive=sample_partial,
    census=lambda site: site.census,
)
PRIVATE_SAMPLE: Analysis[PrivateSampleOptions, Rows, SampleResult] = Analysis(
    name="private-sample",
    private=True,
    options=PrivateSampleOptions,
    result=SampleResult,
    plan=_private_plan,
    prepare=lambda table, scope, options, site: Rows.of(model_of(scope, options).design(table), site),
    statistics=(*STATISTICS, CELL_SCORE, DIFFERENCES),
    drive=sample_privately,
)
