"""The `coxveil` command. A subcommand's module is imported only when it runs, which keeps `--help` quick."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from coxveil_core.analyses.registry import FAMILIES
from coxveil_core.errors import CoxveilError

_SECTIONS = {
    "Analyse": {
        "demo": "Fit the lymphoma example under encryption.",
        **{family.command: family.summary for family in FAMILIES},
        "jobs": "List, follow and cancel jobs, and fetch results.",
        "show": "Print or export saved results.",
        "predict": "Predict for new patients from a saved model.",
        "contrast": "Estimate sums of a saved fit's coefficients.",
    },
    "Plan": {
        "rehearse": "See what a private fit would give, spending nothing.",
        "account": "Compare privacy accountants.",
        "budget": "Show what each site has spent and has left.",
    },
    "Operate": {
        "dev": "Create a whole development federation.",
        "party": "Create an identity, and approve or leave studies.",
        "study": "Draft, assemble, amend and close studies.",
        "check": "Validate a site's data file.",
        "serve": "Run a site, a key holder or the aggregator.",
        "doctor": "Check one party's set-up.",
        "status": "Show who is online.",
        "approvals": "Approve or deny the jobs that a site holds.",
        "console": "Serve a site's web pages for its privacy officer.",
        "ledger": "Create or recover a site's ledger.",
        "audit": "Export and verify ledgers and decryption logs.",
    },
}
_COMMANDS = [name for section in _SECTIONS.values() for name in section]
_OPERATOR_COMMANDS = set(_SECTIONS["Operate"]) - {"status"}


class _Commands(click.Group):
    """An analysis's command is built from its declaration. Any other is `name` in the module `name` of its side."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        for family in FAMILIES:
            if family.command == cmd_name:
                from coxveil.analyst.commands.analysis import shell_command

                return shell_command(family)
        side = "operator" if cmd_name in _OPERATOR_COMMANDS else "analyst"
        command: click.Command = getattr(import_module(f"coxveil.{side}.commands.{cmd_name}"), cmd_name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))

    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal's encoding has an ε
        # On Windows click expands `~` and `*` itself, which suits lists of files and ruins formulas.
        options.setdefault("windows_expand_args", bool({"audit", "study", "check", "show"}.intersection(sys.argv[1:2])))
        return super().main(*arguments, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except CoxveilError as error:
            raise click.ClickException(str(error)) from error
        except BrokenPipeError:
            sys.exit(1)
        except OSError as error:
            place = f"{error.filename}: " if error.filename else ""
            raise click.ClickException(f"{place}{error.strerror or error}") from error


def _print_interface(context: click.Context, _option: click.Parameter, asked: bool) -> None:
    if asked:
        from coxveil.analyst.commands.interface import interface

        commands = {name: main.get_command(context, name) for name in _COMMANDS if name not in _OPERATOR_COMMANDS}
        click.echo(interface({name: command for name, command in commands.items() if command}))
        context.exit()


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="coxveil")
@click.option("--interface", is_flag=True, hidden=True, expose_value=False, callback=_print_interface)
def main() -> None:
    """Survival analysis across hospitals that cannot share patient rows."""
