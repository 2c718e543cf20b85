"""Survival analysis across hospitals that cannot share patient rows. Start from `Federation`."""

from importlib import import_module
from typing import TYPE_CHECKING

# Each name is imported when first used, so that `import coxveil` and the command line start at once.
if TYPE_CHECKING:
    from coxveil.api.federation import Federation as Federation
    from coxveil.results.base import AnalysisWarning as AnalysisWarning
    from coxveil.results.base import Result as Result
    from coxveil.results.cox import CoxFit as CoxFit
    from coxveil.results.loading import load as load
    from coxveil_core.errors import CoxveilError as CoxveilError
else:
    _HOMES = {
        "AnalysisWarning": "coxveil.results.base",
        "CoxFit": "coxveil.results.cox",
        "CoxveilError": "coxveil_core.errors",
        "Federation": "coxveil.api.federation",
        "Result": "coxveil.results.base",
        "load": "coxveil.results.loading",
    }
    __all__ = sorted(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'coxveil' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__() -> list[str]:
        return __all__
