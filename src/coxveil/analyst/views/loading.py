"""From an outcome, or a saved one, to its result class."""

import os

import msgspec

from coxveil.analyst.arguments import checked_path
from coxveil.analyst.catalogue import command_for
from coxveil.analyst.views.base import Result
from coxveil.analyst.views.rehearsal import Rehearsed
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import InputError

FORMAT = 1


class _Header(msgspec.Struct):
    format: int
    scheme: str | None = None


def result_of(outcome: Outcome) -> Result:
    return rehearsed_of(outcome) if outcome.runs else command_for(outcome.analysis).result(outcome)


def rehearsed_of(outcome: Outcome) -> Rehearsed:
    command = command_for(outcome.analysis)
    return command.rehearsed(outcome, result_of, command.estimates)


def load(path: str | os.PathLike[str]) -> Result:
    """Read a result that `save` or `--save` wrote."""
    try:
        content = checked_path("path", path).expanduser().read_bytes()
        header = msgspec.json.decode(content, type=_Header)
        if header.format > FORMAT:
            raise InputError(
                f"{path} has format {header.format}, and this version reads format {FORMAT}. Upgrade Coxveil."
            )
        outcome = msgspec.json.decode(content, type=Outcome)
        if header.scheme is None:  # saved before the scheme was recorded, when only the sweep ran on CKKS
            outcome = msgspec.structs.replace(outcome, scheme="ckks" if outcome.analysis == "sweep" else "bfv")
        return result_of(outcome)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(
            f"{path} is not a saved result that this version can read ({error}). Give a file that --save wrote, "
            "not the output of --json. If a newer Coxveil wrote it, upgrade."
        ) from error
