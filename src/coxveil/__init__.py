"""Survival analysis across hospitals that cannot share patient rows. Start from `Federation`."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported when first used, so that `import coxveil` and the command line start at once.
if TYPE_CHECKING:
    from coxveil.api.accounting import account as account
    from coxveil.api.federation import Federation as Federation
    from coxveil.api.rehearsal import rehearse_synthetic as rehearse_synthetic
    from coxveil.results.accounting import Accounting as Accounting
    from coxveil.results.base import AnalysisWarning as AnalysisWarning
    from coxveil.results.base import Result as Result
    from coxveil.results.counts import PatientCounts as PatientCounts
    from coxveil.results.cox import CoxFit as CoxFit
    from coxveil.results.curves import SurvivalCurves as SurvivalCurves
    from coxveil.results.description import CohortTable as CohortTable
    from coxveil.results.loading import load as load
    from coxveil.results.posterior import Posterior as Posterior
    from coxveil.results.rehearsal import Rehearsed as Rehearsed
    from coxveil.results.selection import Selection as Selection
    from coxveil.results.sweep import Sweep as Sweep
    from coxveil.simulate import Scenario as Scenario
    from coxveil_core.analyses.select.bounds import pac_sample_size as pac_sample_size
    from coxveil_core.analyses.select.exponential import exponential_mechanism as exponential_mechanism
    from coxveil_core.errors import CoxveilError as CoxveilError
else:
    _HOMES = {
        "Accounting": "coxveil.results.accounting",
        "AnalysisWarning": "coxveil.results.base",
        "CohortTable": "coxveil.results.description",
        "CoxFit": "coxveil.results.cox",
        "CoxveilError": "coxveil_core.errors",
        "Federation": "coxveil.api.federation",
        "PatientCounts": "coxveil.results.counts",
        "Posterior": "coxveil.results.posterior",
        "Rehearsed": "coxveil.results.rehearsal",
        "Result": "coxveil.results.base",
        "Scenario": "coxveil.simulate",
        "Selection": "coxveil.results.selection",
        "SurvivalCurves": "coxveil.results.curves",
        "Sweep": "coxveil.results.sweep",
        "account": "coxveil.api.accounting",
        "exponential_mechanism": "coxveil_core.analyses.select.exponential",
        "load": "coxveil.results.loading",
        "pac_sample_size": "coxveil_core.analyses.select.bounds",
        "rehearse_synthetic": "coxveil.api.rehearsal",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'coxveil' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
