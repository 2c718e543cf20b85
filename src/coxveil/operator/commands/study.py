"""`coxveil study`: what the coordinator does."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from coxveil.operator.commands.study_draft import draft
from coxveil.operator.enrolment import approval, delivery, summary
from coxveil.operator.enrolment.coordinator import CERTIFICATE_DAYS, Coordinator
from coxveil.party.address import parse_nodes
from coxveil.party.documents import Application, read_any_study, read_study
from coxveil.party.options import FOLDER
from coxveil_core.errors import CoxveilError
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
_broker = click.option(
    "--broker", metavar="HOST[:PORT],...", help="Where parties reach the broker, or each of its nodes."
)
_broker_names = click.option(
    "--broker-name", "broker_names", multiple=True, help="Another host name or address for the broker's certificate."
)
listen_port_option = click.option(
    "--listen-port",
    type=click.IntRange(1, 65535),
    help="The port that RabbitMQ opens, if something forwards to it.  [default: that of --broker, or 5671 below 1024]",
)
_days = click.option(
    "--days",
    type=click.IntRange(1, 3650),
    help=f"How long certificates last.  [default: as last time, at first {CERTIFICATE_DAYS}]",
)
_apply_with = click.option(
    "--apply-with",
    metavar="COMMAND",
    help="A shell command that gives the running broker the folder $COXVEIL_BROKER_FOLDER and runs its apply.sh. "
    "It is remembered, and run whenever a change is sent.",
)
_send = click.option(
    "--send/--no-send",
    default=None,
    help="Send the change to the parties through the broker.  [default: if --apply-with was ever given]",
)


_verifier = click.option("--verifier", help="The key holder who checks every request and result, and so sees the sums.")


@click.group()
def study() -> None:
    """Draft, assemble, amend and close studies."""


study.add_command(draft)


@study.command()
@click.argument("draft_path", metavar="DRAFT", type=_FILE)
@click.argument("cards", metavar="CARD...", type=_FILE, nargs=-1, required=True)
@_broker
@_broker_names
@listen_port_option
@click.option("--threshold", type=int, default=2, show_default=True, help="How many key holders open a sum.")
@click.option("--selector", help="The key holder who draws private selections.")
@_verifier
@_days
@_apply_with
@_coordinator
def assemble(
    coordinator: Coordinator, draft_path: Path, cards: Sequence[Path], apply_with: str | None, **options: Any
) -> None:
    """Make a study, its invitations and the broker's files from a data dictionary and the parties' cards."""
    applications = [Application.read(card) for card in cards]
    assembled = coordinator.assemble(read_any_study(draft_path), applications, **options)
    if apply_with is not None:
        coordinator.remember_command(apply_with)
    click.echo(summary.describe(assembled))
    if not assembled.roster.verifier:
        click.echo(
            "\nNo verifier checks the aggregator's requests and results. "
            "To have a key holder do so, run `coxveil study amend --verifier NAME`."
        )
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
@_verifier
@click.option("--no-verifier", is_flag=True, help="Do without a verifier.")
@click.option("--columns", type=_FILE, metavar="DRAFT", help="Take the data dictionary from this file.")
@_send
@_apply_with
@_study
@_coordinator
def amend(threshold: int | None, columns: Path | None, **options: Any) -> None:
    """Make the study's next revision, for every party to approve."""
    for duty in ("selector", "verifier"):
        holder, nobody = options.pop(duty), options.pop(f"no_{duty}")
        if holder and nobody:
            raise click.UsageError(f"Give --{duty} or --no-{duty}, not both.")
        if holder or nobody:
            options[duty] = holder
    if threshold is not None:
        options["threshold"] = threshold
    _amend(draft=read_any_study(columns) if columns else None, **options)


@study.command()
@click.argument("party")
@_add
@_send
@_apply_with
@_study
@_coordinator
def revoke(party: str, **options: Any) -> None:
    """Remove a party whose keys must never be admitted again.

    If the study cannot do without it, --add its successor.
    """
    _amend(remove=[party], revoke=True, **options)


@study.command()
@_send
@_apply_with
@_study
@_coordinator
def rotate(**options: Any) -> None:
    """Have the key holders erase the joint key and make another."""
    _amend(rotate=True, **options)


@study.command()
@click.confirmation_option(prompt="A closed study's keys are destroyed, and it cannot be reopened. Close it?")
@_send
@_study
@_coordinator
def close(**options: Any) -> None:
    """End the study. Each key holder destroys its keys on approving this, and ledgers and logs are kept."""
    _amend(closed=True, **options)


@study.command()
@_broker
@_broker_names
@listen_port_option
@_days
@_send
@_apply_with
@_coordinator
def renew(coordinator: Coordinator, send: bool | None, apply_with: str | None, **options: Any) -> None:
    """Issue new certificates to the broker and the parties of every open study. Fingerprints stay the same."""
    moves = options["broker"] and not coordinator.uses_broker(options["broker"])
    if moves and send:
        raise click.UsageError("The parties do not listen at the new broker yet. Leave out --send, and send the files.")
    renewed = coordinator.renew(**options)
    click.echo(f"Certificates now last {coordinator.settings.days} days.")
    if _sends(coordinator, send, apply_with) and not moves:
        _deliver(coordinator, renewed)
        click.echo("Services take up theirs at once. Each analyst runs `coxveil party amendments` to collect its own.")
    else:
        _next_steps(coordinator, renewed)


@study.command(name="send")
@_apply_with
@_study
@_coordinator
def send_again(coordinator: Coordinator, name: str | None, apply_with: str | None) -> None:
    """Send the latest revision to the parties through the broker, as after a failure. Twice is harmless."""
    _sends(coordinator, True, apply_with)
    _deliver(coordinator, [coordinator.record(name).study])


@study.command()
@_study
@_coordinator
def settle(coordinator: Coordinator, name: str | None) -> None:
    """Lock removed parties out of the broker, once the study has moved on without them."""
    coordinator.settle(name)
    click.echo("The broker is up to date." if delivery.update_broker(coordinator) else _by_hand(coordinator))


def _amend(
    coordinator: Coordinator,
    name: str | None,
    send: bool | None,
    apply_with: str | None = None,
    add: Sequence[Path] = (),
    **changes: Any,
) -> None:
    old, send = coordinator.record(name).study, _sends(coordinator, send, apply_with)
    new = coordinator.amend(name, add=[Application.read(card) for card in add], linger=send, **changes)
    click.echo(f"{summary.describe(new)}\n")
    for change in summary.changes(old, new):
        click.echo(f"This revision {change}.")
    if approval.sites_differ(old, new):
        click.echo(f"Warning: {approval.SUBTRACTION_WARNING}", err=True)
    if not send:
        _next_steps(coordinator, [new])
        return
    for card in new.roster.parties:
        if card not in old.roster.parties:
            click.echo(f"Send {card.name} the file {coordinator.invitations(new) / f'{card.name}.yaml'}.")
    _deliver(coordinator, [new])
    click.echo("Tell each party the fingerprint by another route, for `coxveil party approve --fingerprint`.")
    if new.roster.closed or any(former.lingers for former in coordinator.record(new.roster.id).former):
        click.echo("Once all have approved, run `coxveil study settle` to lock out those who are no longer parties.")


def _sends(coordinator: Coordinator, send: bool | None, apply_with: str | None) -> bool:
    if apply_with is not None:
        coordinator.remember_command(apply_with)
    return bool(coordinator.settings.apply_with) if send is None else send


def _deliver(coordinator: Coordinator, studies: Sequence[Study]) -> None:
    if not (coordinator.settings.apply_with or any(each.roster.closed for each in studies)):
        click.echo(_by_hand(coordinator))
    try:
        delivery.deliver(coordinator, studies)
    except CoxveilError as error:
        raise click.ClickException(f"{error} The change is saved: run `coxveil study send` to try again.") from error
    click.echo("Sent to the parties through the broker.")


def _by_hand(coordinator: Coordinator) -> str:
    return f"Give the broker {coordinator.broker_folder}. If it is running, run the apply.sh there."


def _next_steps(coordinator: Coordinator, studies: Sequence[Study]) -> None:
    click.echo(f"\n{_by_hand(coordinator)}")
    settings = coordinator.settings
    if any(node.port != settings.listen_port for node in parse_nodes(settings.broker)):
        click.echo(f"It listens on port {settings.listen_port}, so forward {settings.broker} to that.")
    for each in studies:
        click.echo(f"Send each party its file from {coordinator.invitations(each)}, for `coxveil party approve`.")
