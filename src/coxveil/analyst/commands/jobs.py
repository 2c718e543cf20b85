"""`coxveil jobs`"""

import time
from contextlib import closing
from typing import TYPE_CHECKING

import click

from coxveil.analyst.commands.options import EVERY_FILE, json_option, output_options, study_option
from coxveil.analyst.commands.output import Output, say
from coxveil.analyst.views.listing import Field, Listing
from coxveil.party.options import home_options

if TYPE_CHECKING:
    from coxveil.party.home import Home


def in_utc(seconds: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime(seconds))


@click.group()
def jobs() -> None:
    """List, follow and cancel your jobs, and fetch their results."""


@jobs.command("list")
@study_option
@json_option
@home_options
def list_jobs(home: "Home", study: str | None, json: bool) -> None:
    """List your latest jobs, newest first."""
    import msgspec

    with closing(home.analyst(study)) as analyst:
        found = analyst.jobs()
    if json:
        click.echo(msgspec.json.encode({"jobs": found}).decode())
        return
    fields = [Field(key) for key in ("job", "analysis", "state", "submitted", "rounds")]
    rows = [(job.id, job.analysis, job.state, in_utc(job.issued), job.rounds) for job in found]
    click.echo(Listing("", fields, rows, index=4).text() if rows else "You have submitted no job in this study.")


@jobs.command()
@click.argument("job")
@study_option
@output_options(*EVERY_FILE)
@home_options
def fetch(job: str, home: "Home", study: str | None, output: Output) -> None:
    """Follow a job to its end, and show its result. Ctrl-C leaves the job running."""
    from coxveil.analyst.views.loading import result_of

    with closing(home.analyst(study)) as analyst:
        output.emit(result_of(analyst.follow(job, say)))


jobs.add_command(fetch, "follow")


@jobs.command()
@click.argument("job")
@study_option
@home_options
def cancel(job: str, home: "Home", study: str | None) -> None:
    """Stop a job. The sites free what it had reserved and not yet spent."""
    with closing(home.analyst(study)) as analyst:
        click.echo(f"Job {job} is {analyst.cancel(job).state}.")
