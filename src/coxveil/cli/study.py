"""`coxveil study`: what the coordinator does."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from coxveil.cli.home_options import FOLDER
from coxveil.cli.study_draft import draft
from coxveil.enrolment import approval, summary
from coxveil.enrolment.coordinator import CERTIFICATE_DAYS, Coordinator
from coxveil.enrolment.documents import Application, read_study
from coxveil_core.study.loading import load_study
from coxveil_core.study.study import Study

_FILE = click.Path(dir_okay=False, path_type=Path)

_coordinator = click.option(
    "--coordinator",
    type=FOLDER,
    default="coordinator",
    envvar="COXVEIL_COORDINATOR",
    show_default=True,
    show_envvar=True,
    callback=lambda _context, _parameter, path: Coordinator(path),
    help="The coordinator's folder.",
)
_study = click.option("--study", "name", help="The study's name or id, if the folder has several.")
_add = click.option("--add", type=_FILE, multiple=True, metavar="CARD", help="Admit the party with this card.yaml.")
_broker = click.option("--broker", metavar="HOST[:PORT]", help="Where parties reach the broker.")
_broker_names = click.option(
    "--broker-name", "broker_names", multiple=True, help="Another host name or address for the broker's certificate."
)
_days = click.option(
    "--days",
    type=click.IntRange(1, 3650),
    help=f"How long certificates last.  [default: as last time, at first {CERTIFICATE_DAYS}]",
)


@click.group()
def study() -> None:
    """Draft, assemble, amend and close studies."""


study.add_command(draft)


@study.command()
@click.argument("draft_path", metavar="DRAFT", type=_FILE)
@click.argument("cards", metavar="CARD...", type=_FILE, nargs=-1, required=True)
@_broker
@_broker_names
@click.option("--threshold", type=int, default=2, show_default=True, help="How many key holders open a sum.")
@click.option("--selector", help="The key holder who draws private selections.")
@_days
@_coordinator
def assemble(coordinator: Coordinator, draft_path: Path, cards: Sequence[Path], **options: Any) -> None:
    """Make a study, its invitations and the broker's files from a data dictionary and the parties' cards."""
    assembled = coordinator.assemble(load_study(draft_path), [Application.read(card) for card in cards], **options)
    click.echo(summary.describe(assembled))
    _next_steps(coordinator, [assembled])


@study.command()
@click.argument("path", metavar="[FILE]", type=_FILE, required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@_study
@_coordinator
def show(coordinator: Coordinator, name: str | None, path: Path | None, as_json: bool) -> None:
    """Show the parties and fingerprint of a study file, an invitation, or the coordinator's study."""
    shown = read_study(path) if path else coordinator.record(name).study
    click.echo(json.dumps(summary.study_facts(shown)) if as_json else summary.describe(shown))


@study.command()
@_add
@click.option("--remove", multiple=True, metavar="NAME", help="Remove this party, who may return later.")
@click.option("--threshold", type=int, help="How many key holders open a sum.")
@click.option("--selector", help="The key holder who draws private selections.")
@click.option("--no-selector", is_flag=True, help="Do without a selector.")
@click.option("--columns", type=_FILE, metavar="DRAFT", help="Take the data dictionary from this file.")
@_study
@_coordinator
def amend(threshold: int | None, selector: str | None, no_selector: bool, columns: Path | None, **options: Any) -> None:
    """Make the study's next revision, for every party to approve."""
    if selector and no_selector:
        raise click.UsageError("Give --selector or --no-selector, not both.")
    if threshold is not None:
        options["threshold"] = threshold
    if selector or no_selector:
        options["selector"] = selector
    _amend(draft=load_study(columns) if columns else None, **options)


@study.command()
@click.argument("party")
@_add
@_study
@_coordinator
def revoke(party: str, **options: Any) -> None:
    """Remove a party whose keys must never be admitted again.

    If the study cannot do without it, --add its successor.
    """
    _amend(remove=[party], revoke=True, **options)


@study.command()
@_study
@_coordinator
def rotate(**options: Any) -> None:
    """Have the key holders erase the joint key and make another."""
    _amend(rotate=True, **options)


@study.command()
@click.confirmation_option(prompt="A closed study's keys are destroyed, and it cannot be reopened. Close it?")
@_study
@_coordinator
def close(**options: Any) -> None:
    """End the study. Each key holder destroys its keys on approving this, and ledgers and logs are kept."""
    _amend(closed=True, **options)


@study.command()
@_broker
@_broker_names
@_days
@_coordinator
def renew(coordinator: Coordinator, **options: Any) -> None:
    """Issue new certificates to the broker and the parties of every open study. Fingerprints stay the same."""
    renewed = coordinator.renew(**options)
    click.echo(f"Certificates now last {coordinator.settings.days} days.")
    _next_steps(coordinator, renewed)


def _amend(coordinator: Coordinator, name: str | None, add: Sequence[Path] = (), **changes: Any) -> None:
    old = coordinator.record(name).study
    new = coordinator.amend(name, add=[Application.read(card) for card in add], **changes)
    click.echo(f"{summary.describe(new)}\n")
    for change in summary.changes(old, new):
        click.echo(f"This revision {change}.")
    if approval.sites_differ(old, new):
        click.echo(f"Warning: {approval.SUBTRACTION_WARNING}", err=True)
    _next_steps(coordinator, [new])


def _next_steps(coordinator: Coordinator, studies: Sequence[Study]) -> None:
    click.echo(f"\nGive the broker {coordinator.broker_folder}. If it is running, run the apply.sh there.")
    for each in studies:
        click.echo(f"Send each party its file from {coordinator.invitations(each)}, for `coxveil party approve`.")
