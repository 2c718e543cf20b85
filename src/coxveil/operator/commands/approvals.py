"""`coxveil approvals`"""

import getpass
import json as json_text
import os
from typing import TYPE_CHECKING, Any

import click

from coxveil.analyst.commands.jobs import in_utc
from coxveil.analyst.commands.options import json_option
from coxveil.analyst.views.explanation import labelled
from coxveil.party.bookings import approvals_of, policy_of
from coxveil.party.options import home_options

if TYPE_CHECKING:
    from coxveil.party.home import Home
    from coxveil_site.approvals import Waiting


@click.group()
def approvals() -> None:
    """Decide on the jobs that a site holds under `approval: true`. This works beside the running site."""


@approvals.command("list")
@json_option
@home_options
def list_held(home: "Home", json: bool) -> None:
    """Show each waiting job as its analyst signed it."""
    with approvals_of(home) as desk:
        held = desk.waiting(membership.study for membership in home.memberships())
    if json:
        delta = policy_of(home).budget.delta
        click.echo(json_text.dumps({"jobs": [_as_json(job, delta) for job in held]}))
        return
    for job in held:
        cost = "UNPROTECTED: it voids the guarantee" if job.voids else f"ε = {job.explanation.epsilon:.4g}"
        click.echo(f"{job.job}  {job.analysis}  {cost}")
        lines = [("Analyst", f"{job.analyst}, in the study {job.study}"), *job.explanation.lines()]
        lines += [("Then", _afterwards(job)), ("Deadline", in_utc(job.expires))]
        click.echo(labelled(lines, indent="  "))
    if not held:
        click.echo("No job is waiting.")


_person_option = click.option("--by", metavar="NAME", help="Who decides.  [default: your login name]")


@approvals.command()
@click.argument("job")
@_person_option
@click.option("--reason", default="", metavar="TEXT", help="For the audit.")
@home_options
def approve(job: str, by: str | None, reason: str, home: "Home") -> None:
    """Let a job run. The rest of the policy still applies."""
    with approvals_of(home) as desk:
        desk.decide(job, approve=True, person=by or _login(), reason=reason)
    click.echo(f"Approved {job}.")


@approvals.command()
@click.argument("job")
@_person_option
@click.option("--reason", default="No reason was given.", metavar="TEXT", help="For the analyst and the audit.")
@home_options
def deny(job: str, by: str | None, reason: str, home: "Home") -> None:
    """Refuse a job."""
    with approvals_of(home) as desk:
        desk.decide(job, approve=False, person=by or _login(), reason=reason)
    click.echo(f"Denied {job}.")


def _login() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # a container's user may have no name
        return f"user {os.getuid()}"


def _afterwards(job: "Waiting") -> str:
    if job.objection:
        return f"The site would refuse it even if approved. {job.objection}"
    if job.epsilon_after is None:
        return "The data set would have no guarantee."
    return f"Spending would reach ε = {job.epsilon_after:.4g}, with room for a job of ε = {job.epsilon_left:g}."


def _as_json(job: "Waiting", delta: float) -> dict[str, Any]:
    import msgspec

    words = job.explanation
    return {**msgspec.to_builtins(job), "columns": words.reads, "epsilon": words.epsilon, "delta": delta}
