"""The commands of the registered analyses."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

from coxveil.analyst.command import Command
from coxveil_core.analyses.registry import FAMILIES, Family
from coxveil_core.errors import InputError


def commands_of(family: Family) -> Sequence[Command[Any]]:
    found: Sequence[Command[Any]] = import_module(f"{__package__}.analyses.{family.folder}").COMMANDS
    return found


def commands() -> dict[str, Command[Any]]:
    """Those that can be a step, by the name of the Python method, which a step also goes by."""
    return {command.name: command for family in FAMILIES for command in commands_of(family) if command.is_step}


def command_for(analysis: str) -> Command[Any]:
    """A command that can show the results of the analysis which a job names."""
    for family in FAMILIES:
        if analysis in family.analyses:
            return commands_of(family)[0]
    raise InputError(f"This version knows no analysis named {analysis[:80]!r}. Upgrade Coxveil.")
