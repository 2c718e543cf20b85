"""The reference page of options. Write it with `python -m coxveil.analyst.reference > docs/options.md`."""

import sys
from collections.abc import Iterator
from typing import Any

import click

from coxveil.analyst.catalogue import commands
from coxveil.analyst.command import Command, Spending
from coxveil.analyst.commands.analysis import parameters_of, words_of
from coxveil_core.engine.options import declared

_HEAD = """# Options

Every analysis's arguments in Python, and the same on the command line. `coxveil COMMAND --help` adds the flags for
sites and output files. An option that is marked for one mode is refused in the other.

This page is written by `python -m coxveil.analyst.reference > docs/options.md`.

Every analysis with a private mode takes these:
"""
_TABLE = ("| Argument | In a shell | Meaning |", "|---|---|---|")


def page() -> str:
    lines = [_HEAD, *_TABLE]
    for each in declared(Spending):
        lines.append(f"| `{each.argument}` | `--{each.argument} {each.option.metavar}` | {each.option.help} |")
    for command in commands().values():
        lines += ["", f"## `{words_of(command)}`", "", *_TABLE, *_rows(command)]
    return "\n".join(lines) + "\n"


def _rows(command: Command[Any]) -> Iterator[str]:
    for each, parameter in zip(command.parameters_declared, parameters_of(command), strict=True):
        if each.argument in command.arguments:
            yield f"| `{each.argument}` | `{_spelling(parameter)}` | {command.explain(each)} |"


def _spelling(parameter: click.Parameter) -> str:
    if isinstance(parameter, click.Argument):
        return parameter.metavar or parameter.human_readable_name
    choices = "\\|".join(parameter.type.choices) if isinstance(parameter.type, click.Choice) else None
    return " ".join(filter(None, ["/".join([*parameter.opts, *parameter.secondary_opts]), parameter.metavar, choices]))


if __name__ == "__main__":
    sys.stdout.buffer.write(page().encode())
