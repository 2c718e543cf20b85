"""The private effect of a treatment as a job: its steps, and what they need from the sites."""

from coxveil_core.analyses.cox.private.options import require_private_terms
from coxveil_core.analyses.effect.comparison import comparison_of
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.private.curves import WEIGHTED_CURVES, curve_options
from coxveil_core.analyses.effect.private.driver import CURVES_STEP, OWN_ROUNDS, PROPENSITY_STEP, drive
from coxveil_core.analyses.effect.private.statistics import STATISTICS, Arms
from coxveil_core.analyses.effect.private.weights import share_column
from coxveil_core.analyses.effect.result import EffectResult
from coxveil_core.analyses.effect.weights import propensity_options, treated_column
from coxveil_core.analyses.glm.private.analysis import PRIVATE_GLM
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.options import wrong_mode
from coxveil_core.kernel.statistic import Needs, Scope, Step


def _needs(scope: Scope, options: EffectOptions) -> Needs:
    comparison = comparison_of(options, scope.dictionary)
    if comparison.outcome.clustered:
        raise wrong_mode(["cluster()"], private=True)
    require_private_terms(comparison.outcome, 1 if options.pooled else len(scope.sites))
    steps = {
        PROPENSITY_STEP: Step(PRIVATE_GLM, propensity_options(comparison), (treated_column(comparison),)),
        CURVES_STEP: Step(WEIGHTED_CURVES, curve_options(comparison), (share_column(comparison),)),
    }
    return Needs(comparison.columns, OWN_ROUNDS, steps=steps)


PRIVATE_EFFECT = Analysis(
    name="private-effect",
    private=True,
    options=EffectOptions,
    result=EffectResult,
    needs=_needs,
    prepare=Arms.of,
    statistics=STATISTICS,
    drive=drive,
)
