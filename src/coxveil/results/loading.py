"""From an outcome, or a saved one, to its result class."""

import os
from importlib import import_module
from pathlib import Path

import msgspec

from coxveil.results.base import Result
from coxveil_core.analyses.outcome import Outcome
from coxveil_core.errors import InputError

FORMAT = 1
_CLASSES = {
    "cox": "cox:CoxFit",
    "private-cox": "cox:CoxFit",
    "km": "curves:SurvivalCurves",
    "private-km": "curves:SurvivalCurves",
    "count": "counts:PatientCounts",
    "private-count": "counts:PatientCounts",
    "randomized-count": "counts:PatientCounts",
    "describe": "description:CohortTable",
    "private-describe": "description:CohortTable",
    "select": "selection:Selection",
    "sample": "posterior:Posterior",
    "private-sample": "posterior:Posterior",
    "sweep": "sweep:Sweep",
}


class _Versioned(msgspec.Struct):
    format: int


def result_of(outcome: Outcome) -> Result:
    if outcome.analysis not in _CLASSES:
        raise InputError(f"This version knows no analysis named {outcome.analysis[:80]!r}. Upgrade Coxveil.")
    module, name = _CLASSES[outcome.analysis].split(":")
    result: Result = getattr(import_module(f"{__package__}.{module}"), name)(outcome)
    return result


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `save` or `--save` wrote."""
    try:
        content = Path(path).expanduser().read_bytes()
        if (version := msgspec.json.decode(content, type=_Versioned).format) > FORMAT:
            raise InputError(f"{path} has format {version}, and this version reads format {FORMAT}. Upgrade Coxveil.")
        return result_of(msgspec.json.decode(content, type=Outcome))
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a saved result that this version can read ({error}). Give a file that --save wrote, "
            "not the output of --json. If a newer Coxveil wrote it, upgrade."
        ) from error
