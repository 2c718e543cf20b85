"""The shell command of any analysis, built from its declaration."""

from importlib import import_module
from typing import Any

import click

from coxveil.analyst.catalogue import commands_of
from coxveil.analyst.command import Command
from coxveil.analyst.commands.flags import parameter_of
from coxveil.analyst.commands.options import Sites, output_options, site_options
from coxveil.analyst.commands.output import Output
from coxveil_core.analyses.registry import Family
from coxveil_core.errors import InputError


def shell_command(family: Family) -> click.Command:
    """A family with several methods is a group, in which `select_cut_point` is `coxveil select cut-point`."""
    commands = commands_of(family)
    if not commands[0].is_step:
        own: click.Command = getattr(import_module(f"{__package__}.{family.command}"), family.command)
        return own
    if len(commands) == 1:
        return _built(commands[0])
    return click.Group(family.command, [_built(command) for command in commands], help=family.summary)


def words_of(command: Command[Any]) -> str:
    """What follows `coxveil` in a shell."""
    return command.name.replace("_", " ", 1).replace("_", "-")


def parameters_of(command: Command[Any]) -> list[click.Parameter]:
    required = {name for name, parameter in command.parameters.items() if parameter.default is parameter.empty}
    required -= set(command.optional_in_shell)
    return [
        parameter_of(each, command.explain(each), required=each.argument in required)
        for each in command.parameters_declared
    ]


def _built(command: Command[Any]) -> click.Command:
    def run(sites: Sites, output: Output, **flags: Any) -> None:
        given = {name: value for name, value in flags.items() if value is not None}
        if command.private is not None:
            require_sound_spending(given, sites, output)
        output = command.output_in_shell(given, sites, output)
        with command.in_shell(given, sites, output).open() as federation:
            output.emit(command.method(federation, **given))

    words = words_of(command)
    blocks = [command.description]
    blocks += [
        f"{each.option.metavar or each.argument.upper()}: {command.explain(each)}"
        for each in command.parameters_declared
        if each.option.positional
    ]
    if command.usage:
        blocks.append("\n".join(["\b", *(f"  coxveil {words} {example}" for example in command.usage)]))
    declare = click.command(words.split()[-1], params=parameters_of(command), help="\n\n".join(blocks))
    return declare(site_options(output_options(*command.files)(run)))


def require_sound_spending(given: dict[str, Any], sites: Sites, output: Output) -> None:
    flags = {"--delta": given.get("delta"), "--honest-sites": sites.honest_sites, "--rehearse": given.get("rehearse")}
    for flag, value in flags.items():
        if value is not None and "epsilon" not in given:
            raise InputError(f"{flag} needs --epsilon. Add that for a private result, or leave {flag} out.")
    if "rehearse" in given:
        if sites.local is None:
            raise InputError("--rehearse runs on rows that you hold, and asks no site. Give them with --local.")
        for flag in output.files.keys() & {"--survival", "--draws", "--rows"}:
            raise InputError(f"A rehearsal has many results, so it cannot write {flag}. Leave that out.")
