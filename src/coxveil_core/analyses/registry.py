"""The analyses that a job may name. Each is imported when first used."""

from importlib import import_module

from coxveil_core.analyses.analysis import AnyAnalysis
from coxveil_core.errors import InputError

_HOMES = {
    "cox": "cox.analysis:COX",
    "private-cox": "private_cox.analysis:PRIVATE_COX",
    "sweep": "sweep.analysis:SWEEP",
    "km": "curves.analysis:KM",
    "private-km": "private_curves.analysis:PRIVATE_KM",
    "sample": "sample.analysis:SAMPLE",
    "private-sample": "sample.analysis:PRIVATE_SAMPLE",
    "select": "select.analysis:SELECT",
    "count": "count.analysis:COUNT",
    "private-count": "count.analysis:PRIVATE_COUNT",
    "randomized-count": "count.analysis:RANDOMIZED_COUNT",
    "describe": "describe.analysis:DESCRIBE",
    "private-describe": "describe.analysis:PRIVATE_DESCRIBE",
}
NAMES = tuple(_HOMES)


def find(name: str) -> AnyAnalysis:
    if name not in _HOMES:
        raise InputError(f"There is no analysis named {name[:80]!r}. Choose from {', '.join(NAMES)}.")
    module, attribute = _HOMES[name].split(":")
    analysis: AnyAnalysis = getattr(import_module(f"{__package__}.{module}"), attribute)
    return analysis
