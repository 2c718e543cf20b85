"""The `coxveil` command. A subcommand's module is imported only when it runs, which keeps `--help` quick."""

import io
import sys
from importlib import import_module
from typing import Any

import click

from coxveil_core.errors import CoxveilError

_SECTIONS = {
    "Analyse": {
        "demo": "Fit the lymphoma example under encryption.",
        "fit": "Fit a Cox model, exactly or privately.",
        "km": "Estimate Kaplan-Meier or Aalen-Johansen curves.",
        "describe": "Tabulate the cohort.",
        "count": "Count patients, or draw a histogram.",
        "select": "Choose privately among candidates.",
        "sample": "Sample the posterior of the hazard ratios.",
        "jobs": "List, follow and cancel jobs, and fetch results.",
        "show": "Print or export saved results.",
    },
    "Plan": {
        "rehearse": "See what a private fit would give, spending nothing.",
        "account": "Compare privacy accountants.",
        "sweep": "Repeat the published noisy-likelihood experiment.",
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
        "ledger": "Create or recover a site's ledger.",
        "audit": "Export and verify ledgers and decryption logs.",
    },
}
_COMMANDS = [name for section in _SECTIONS.values() for name in section]


class _Commands(click.Group):
    """The command `name` is the attribute `name` of the module `name` in this package."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return _COMMANDS

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return getattr(import_module(f"{__name__}.{cmd_name}"), cmd_name) if cmd_name in _COMMANDS else None

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _SECTIONS.items():
            with formatter.section(title):
                formatter.write_dl(list(section.items()))

    def main(self, *arguments: Any, **options: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(errors="backslashreplace")  # not every terminal's encoding has an ε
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


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(package_name="coxveil")
def main() -> None:
    """Survival analysis across hospitals that cannot share patient rows."""
