"""`coxveil party`: what one party does for itself."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import get_args

import click

from coxveil.analyst.views.listing import printable
from coxveil.operator.enrolment import amendments, approval, summary
from coxveil.operator.enrolment.policy_template import policy_text
from coxveil.party import certificates
from coxveil.party.documents import Invitation
from coxveil.party.files import write_public
from coxveil.party.home import Home
from coxveil.party.options import home_options
from coxveil_core.errors import InputError
from coxveil_core.study.documents import load_yaml
from coxveil_core.study.study import Role


@click.group()
def party() -> None:
    """Create an identity, and approve or leave studies."""


@party.command()
@click.argument("name")
@click.option("--role", type=click.Choice(get_args(Role)), required=True)
@click.option("--data", type=click.Path(path_type=Path), help="A site's patient file, as its service will see it.")
@click.option("--dataset", help="The name under which a site keeps its budget.  [default: NAME]")
@home_options
def init(home: Home, name: str, role: Role, data: Path | None, dataset: str | None) -> None:
    """Create a party's secret keys, and the public card to send to a coordinator."""
    if role != "site" and (data or dataset):
        raise click.UsageError("--data and --dataset are for a site.")
    home.create(name, role)
    click.echo(f"Created the {role} {name}. Send {home.card_path} to the coordinator, and no other file.")
    if role == "site":
        if not home.policy_path.exists():
            write_public(home.policy_path, policy_text(dataset or name, data.absolute() if data else Path("data.csv")))
        click.echo(f"Then edit {home.policy_path}, which admits no analyst yet, and run `coxveil ledger init`.")


@party.command()
@click.argument(
    "invitation_path", metavar="[INVITATION]", type=click.Path(dir_okay=False, path_type=Path), required=False
)
@click.option("--fingerprint", help="The study's fingerprint, as the other parties confirm it. A renewal needs none.")
@click.option("--accept-site-change", is_flag=True, help="Approve although the set of sites changes.")
@home_options
def approve(home: Home, invitation_path: Path | None, fingerprint: str | None, accept_site_change: bool) -> None:
    """Join a study, or accept its amendment, renewal or closing.

    With no file, it takes the amendment that came through the broker. Without --fingerprint it shows what would change.
    """
    if invitation_path is None:
        _approve_sent(home, fingerprint, accept_site_change)
        return
    invitation = load_yaml(invitation_path, Invitation)
    study, previous = invitation.study, approval.previous_membership(home, invitation)
    click.echo(f"{summary.describe(study)}\n{'Broker':<13}{printable(invitation.broker)}\n")
    if previous is not None:
        for change in summary.changes(previous.study, study):
            click.echo(f"This revision {change}.")
        if previous.invitation.authority != invitation.authority:
            click.echo("This invitation comes from another certificate authority.")
        if approval.sites_differ(previous.study, study) and accept_site_change:
            click.echo(f"Warning: {approval.SUBTRACTION_WARNING}", err=True)
    for warning in amendments.site_warnings(home, invitation):
        click.echo(f"Warning: {printable(warning)}", err=True)
    approval.approve(home, invitation, fingerprint, accept_site_change=accept_site_change)
    click.echo(f"Approved. {_next_step(home, ending=study.roster.closed)}".rstrip())


@party.command(name="amendments")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@home_options
def list_amendments(home: Home, as_json: bool) -> None:
    """Show the amendments that the coordinator has sent, and collect renewed certificates."""
    _collect(home)
    waiting = amendments.waiting(home)
    if as_json:
        click.echo(json.dumps({"amendments": [asdict(amendment) for amendment in waiting]}))
    else:
        click.echo("\n\n".join(map(_described, waiting)) or "No amendment is waiting.")


@party.command()
@home_options
def reload(home: Home) -> None:
    """Have the running site read its data again. If the data is faulty, the old rows go on serving.

    What it says of a fault may quote patient data, so read it before passing it on.
    """
    from coxveil.operator.serving.reload_requests import ReloadRequests

    home.require_role("site")
    ReloadRequests(home).ask()
    click.echo("Reloaded. New jobs read the new rows, and open jobs keep the old ones. The budget is not renewed.")


@party.command()
@click.option("--study", help="The study's name or id, if the party has several.")
@click.confirmation_option(prompt="The study stops until it is amended, and a key holder's keys are erased. Leave?")
@home_options
def leave(home: Home, study: str | None) -> None:
    """Stop taking part in a study. Ledgers and logs are kept."""
    name = printable(approval.leave(home, study).study.name)
    click.echo(f"Left {name}. {_next_step(home, ending=True)}".rstrip())
    click.echo(f"Ask the coordinator to run `coxveil study amend --remove {home.identity.name}`.")


@party.command()
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@home_options
def show(home: Home, as_json: bool) -> None:
    """Show the party, and the studies that it has approved."""
    card, memberships = home.identity.card, home.memberships()
    standings = [
        {
            "status": membership.status,
            "broker": membership.invitation.broker,
            "certificate_expiry": certificates.validity(membership.invitation.certificate)[1].isoformat(),
        }
        for membership in memberships
    ]
    pairs = list(zip(memberships, standings, strict=True))
    if as_json:
        studies = [summary.study_facts(membership.study) | standing for membership, standing in pairs]
        click.echo(
            json.dumps({"name": card.name, "role": card.role, "signing_key": card.signing_key, "studies": studies})
        )
        return
    click.echo(f"{card.name}, {card.role}{'' if memberships else ', in no study yet'}")
    click.echo(f"Signing key  {card.signing_key}")
    for membership, standing in pairs:
        click.echo(f"\n{summary.describe(membership.study)}")
        click.echo(
            "Membership   {status}, through {broker}; certificate until {certificate_expiry:.10}".format(**standing)
        )


def _collect(home: Home) -> None:
    for fault in amendments.collect(home):
        click.echo(f"Warning: {printable(fault)}", err=True)


def _described(amendment: amendments.Amendment) -> str:
    state = "is approved, and waits for the other parties" if amendment.approved else "waits for your approval"
    lines = [f"Revision {amendment.revision} of {amendment.study} {state}.", *amendment.changes]
    lines += [*(f"Warning: {warning}" for warning in amendment.warnings), f"Fingerprint  {amendment.fingerprint}"]
    return "\n".join(map(printable, lines))


def _approve_sent(home: Home, fingerprint: str | None, accept_site_change: bool) -> None:
    _collect(home)
    if fingerprint is None:
        if not (waiting := amendments.waiting(home)):
            raise click.UsageError("No amendment is waiting. To join a study, name its invitation file.")
        click.echo("\n\n".join(map(_described, waiting)))
        raise InputError(approval.CONFIRM_FINGERPRINT)
    amendment = amendments.approve(home, fingerprint, accept_site_change=accept_site_change)
    membership = home.membership(amendment.study_id)
    if not home.upcoming(membership):
        click.echo(f"Approved. {_next_step(home, ending=not membership.active)}".rstrip())
        return
    click.echo(_described(amendment))
    if home.identity.role == "analyst":
        home.analyst(amendment.study_id).close()  # an analyst has no service to tell the aggregator, so this does


def _next_step(home: Home, *, ending: bool) -> str:
    role = home.identity.role
    if role == "keyholder" and ending:
        return "Delete any backups of the key store."
    return "" if role == "analyst" else f"A running `coxveil serve {role}` takes it up without a restart."
