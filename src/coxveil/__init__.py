"""Survival analysis across hospitals that cannot share patient rows. Start from `Federation`."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported when first used, so that `import coxveil` and the command line start at once.
if TYPE_CHECKING:
    from coxveil.analyst.analyses.plan import rehearse_plan as rehearse_plan
    from coxveil.analyst.api.accounting import account as account
    from coxveil.analyst.api.federation import Federation as Federation
    from coxveil.analyst.api.rehearsal import rehearse_synthetic as rehearse_synthetic
    from coxveil.analyst.plan.document import Plan as Plan
    from coxveil.analyst.simulate import Scenario as Scenario
    from coxveil.analyst.views.accounting import Accounting as Accounting
    from coxveil.analyst.views.base import AnalysisWarning as AnalysisWarning
    from coxveil.analyst.views.base import Result as Result
    from coxveil.analyst.views.contrasts import Contrasts as Contrasts
    from coxveil.analyst.views.counts import PatientCounts as PatientCounts
    from coxveil.analyst.views.cox import CoxFit as CoxFit
    from coxveil.analyst.views.curves import SurvivalCurves as SurvivalCurves
    from coxveil.analyst.views.description import CohortTable as CohortTable
    from coxveil.analyst.views.effect import TreatmentEffect as TreatmentEffect
    from coxveil.analyst.views.glm import GlmFit as GlmFit
    from coxveil.analyst.views.loading import load as load
    from coxveil.analyst.views.plan import PlanResults as PlanResults
    from coxveil.analyst.views.posterior import Posterior as Posterior
    from coxveil.analyst.views.rehearsal import Rehearsed as Rehearsed
    from coxveil.analyst.views.selection import Selection as Selection
    from coxveil.analyst.views.sweep import Sweep as Sweep
    from coxveil.analyst.views.synthesis import SyntheticCohort as SyntheticCohort
    from coxveil.analyst.views.validation import Validation as Validation
    from coxveil_core.analyses.select.bounds import pac_sample_size as pac_sample_size
    from coxveil_core.analyses.select.exponential import exponential_mechanism as exponential_mechanism
    from coxveil_core.errors import CoxveilError as CoxveilError
else:
    _HOMES = {
        "Accounting": "coxveil.analyst.views.accounting",
        "AnalysisWarning": "coxveil.analyst.views.base",
        "CohortTable": "coxveil.analyst.views.description",
        "Contrasts": "coxveil.analyst.views.contrasts",
        "CoxFit": "coxveil.analyst.views.cox",
        "CoxveilError": "coxveil_core.errors",
        "Federation": "coxveil.analyst.api.federation",
        "GlmFit": "coxveil.analyst.views.glm",
        "PatientCounts": "coxveil.analyst.views.counts",
        "Plan": "coxveil.analyst.plan.document",
        "PlanResults": "coxveil.analyst.views.plan",
        "Posterior": "coxveil.analyst.views.posterior",
        "Rehearsed": "coxveil.analyst.views.rehearsal",
        "Result": "coxveil.analyst.views.base",
        "Scenario": "coxveil.analyst.simulate",
        "Selection": "coxveil.analyst.views.selection",
        "SurvivalCurves": "coxveil.analyst.views.curves",
        "Sweep": "coxveil.analyst.views.sweep",
        "SyntheticCohort": "coxveil.analyst.views.synthesis",
        "TreatmentEffect": "coxveil.analyst.views.effect",
        "Validation": "coxveil.analyst.views.validation",
        "account": "coxveil.analyst.api.accounting",
        "exponential_mechanism": "coxveil_core.analyses.select.exponential",
        "load": "coxveil.analyst.views.loading",
        "pac_sample_size": "coxveil_core.analyses.select.bounds",
        "rehearse_plan": "coxveil.analyst.analyses.plan",
        "rehearse_synthetic": "coxveil.analyst.api.rehearsal",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'coxveil' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
