"""`coxveil approvals`"""

import json as json_text
from typing import TYPE_CHECKING, Any

import click

from coxveil.cli.home_options import home_options
from coxveil.cli.jobs import in_utc
from coxveil.cli.ledger import bookings_of
from coxveil.cli.options import json_option
from coxveil.results.listing import printable

if TYPE_CHECKING:
    from coxveil.enrolment.home import Home
    from coxveil_core.study.study import Study
    from coxveil_site.bookings import Booking


@click.group()
def approvals() -> None:
    """Decide on the jobs that a site holds under `approval: true`. This works beside the running site."""


@approvals.command("list")
@json_option
@home_options
def list_held(home: "Home", json: bool) -> None:
    """Show each waiting job as its analyst signed it."""
    studies = {membership.study.fingerprint: membership.study for membership in home.memberships()}
    with bookings_of(home) as bookings:
        held = [
            _described(job, studies[job.fingerprint]) for job in bookings.in_state("held") if job.fingerprint in studies
        ]
    if json:
        click.echo(json_text.dumps({"jobs": held}))
        return
    for job in held:
        cost = "UNPROTECTED: it voids the guarantee" if job["rho"] is None else f"ε = {job['epsilon']:.4g}"
        click.echo(f"{job['job']}  {job['analysis']}  {cost}")
        details = {
            "analyst": f"{job['analyst']}, in the study {job['study']}",
            "columns": ", ".join(job["columns"]),
            "options": json_text.dumps(job["options"], ensure_ascii=False),
            "deadline": in_utc(job["expires"]),
        }
        for label, text in details.items():
            click.echo(printable(f"  {label + ':':<10}{text}"))
    if not held:
        click.echo("No job is waiting.")


@approvals.command()
@click.argument("job")
@home_options
def approve(job: str, home: "Home") -> None:
    """Let a job run. The rest of the policy still applies."""
    with bookings_of(home) as bookings:
        bookings.decide(job, approve=True)
    click.echo(f"Approved {job}.")


@approvals.command()
@click.argument("job")
@home_options
def deny(job: str, home: "Home") -> None:
    """Refuse a job."""
    with bookings_of(home) as bookings:
        bookings.decide(job, approve=False)
    click.echo(f"Denied {job}.")


def _described(booking: "Booking", study: "Study") -> dict[str, Any]:
    import msgspec

    from coxveil_core.privacy import zcdp
    from coxveil_core.wire import envelope
    from coxveil_core.wire.jobs import task_of
    from coxveil_core.wire.messages import Job

    job = envelope.verify(booking.signed, study, Job).message
    task = task_of(job, study)
    return {
        "job": job.id,
        "study": study.name,
        "analyst": booking.analyst,
        "analysis": job.analysis,
        "options": msgspec.to_builtins(task.options),
        "columns": sorted(task.plan.columns),
        "rho": job.rho,
        # At the usual δ and not the job's, or an analyst could make any ρ look small.
        "epsilon": None if job.rho is None else zcdp.stated_epsilon(job.rho, zcdp.DEFAULT_DELTA),
        "delta": zcdp.DEFAULT_DELTA,
        "expires": job.expires,
    }
