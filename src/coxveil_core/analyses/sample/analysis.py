"""The two samplers as jobs: what each needs from the sites."""

from coxveil_core import limits
from coxveil_core.analyses.cox.private.analysis import needs_of
from coxveil_core.analyses.cox.private.options import require_private_terms
from coxveil_core.analyses.cox.private.sizing import MOST_INTERVALS
from coxveil_core.analyses.cox.private.spells import Spells
from coxveil_core.analyses.cox.private.statistics import STATISTICS
from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.analyses.cox.statistics.derivatives import DERIVATIVES
from coxveil_core.analyses.cox.statistics.inventory import SURVEY
from coxveil_core.analyses.sample.differences import CELL_SCORE, DIFFERENCES
from coxveil_core.analyses.sample.options import (
    MAX_STEPS,
    PrivateSampleOptions,
    SampleOptions,
    checked_model,
    model_of,
    require_count,
)
from coxveil_core.analyses.sample.partial import cox_options, sample_partial
from coxveil_core.analyses.sample.private import LAST_NEWTON_SHARES, NEWTON_SHARES, sample_privately
from coxveil_core.analyses.sample.ratios import RATIOS
from coxveil_core.analyses.sample.result import SampleResult
from coxveil_core.analyses.sample.tuning import USUAL_STEPS, WARMUP_SHARE
from coxveil_core.engine.analysis import Analysis
from coxveil_core.errors import InputError
from coxveil_core.kernel.promised_noise import NoisyNeeds, adds_one_of
from coxveil_core.kernel.statistic import Needs, Scope
from coxveil_core.numerics.newton import MAX_EVALUATIONS

MAX_SIGMA = 100


def _needs(scope: Scope, options: SampleOptions) -> Needs:
    model = checked_model(scope, options)
    require_count("warm-up steps", options.warmup, 0, MAX_STEPS)
    if not 0 <= options.sigma <= MAX_SIGMA:
        raise InputError(f"σ must be from 0 to {MAX_SIGMA}, not {options.sigma}. Chains slow down sharply above 3.")
    # Any round may be asked for twice, the second time with more room.
    rounds = 2 * (2 + MAX_EVALUATIONS + options.warmup + options.steps)
    if not options.sigma:
        return Needs(model.columns, rounds)
    return NoisyNeeds(
        model.columns,
        rounds,
        accepts=adds_one_of([0, options.sigma], len(scope.sites)),
        noiseless={SURVEY.name: 2, DERIVATIVES.name: 2 * (1 + MAX_EVALUATIONS)},
    )


def _private_needs(scope: Scope, options: PrivateSampleOptions) -> Needs:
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
    fit = needs_of(model)
    return Needs(fit.columns, fit.rounds + len(NEWTON_SHARES + LAST_NEWTON_SHARES) + int(WARMUP_SHARE * steps) + steps)


SAMPLE: Analysis[SampleOptions, SiteModel, SampleResult] = Analysis(
    name="sample",
    private=False,
    options=SampleOptions,
    result=SampleResult,
    needs=_needs,
    prepare=lambda table, scope, options, site: SiteModel(table, scope, cox_options(options), site),
    statistics=(SURVEY, DERIVATIVES, RATIOS),
    drive=sample_partial,
    census=lambda site: site.census,
)
PRIVATE_SAMPLE: Analysis[PrivateSampleOptions, Spells, SampleResult] = Analysis(
    name="private-sample",
    private=True,
    options=PrivateSampleOptions,
    result=SampleResult,
    needs=_private_needs,
    prepare=lambda table, scope, options, site: Spells.of(model_of(scope, options).design(table), site),
    statistics=(*STATISTICS, CELL_SCORE, DIFFERENCES),
    drive=sample_privately,
)
