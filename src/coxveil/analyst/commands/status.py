"""`coxveil status`"""

import json as json_text
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import click

from coxveil.analyst.commands.options import json_option, study_option
from coxveil.analyst.views.listing import Field, Listing, printable
from coxveil.party.options import home_options
from coxveil_core import limits

if TYPE_CHECKING:
    from coxveil.analyst.client import PartyStatus
    from coxveil.party.home import Home


@click.command()
@study_option
@click.option(
    "--wait", type=click.FloatRange(0, 600), default=5.0, show_default=True, help="Seconds to wait for replies."
)
@json_option
@home_options
def status(home: "Home", study: str | None, wait: float, json: bool) -> None:
    """Show who is online. Exits with 1 unless a job could run now."""
    with closing(home.analyst(study)) as analyst:
        parties, roster = [_with_clock(party) for party in analyst.status(wait)], analyst.study.roster
    serving = {party.name for party in parties if party.online and not party.trouble}
    ready = {roster.aggregator, *roster.sites} <= serving and len(serving & set(roster.holders)) >= roster.threshold
    if json:
        keys = ("name", "role", "online", "trouble", "clock_offset")
        listed = [{key: getattr(party, key) for key in keys} for party in parties]
        click.echo(json_text.dumps({"ready": ready, "parties": listed}))
    else:
        # The aggregator relays every reply, so without it nothing is known of the others.
        silent = "offline" if parties[0].online else "unknown"
        states = [("not ready" if party.trouble else "online") if party.online else silent for party in parties]
        states[0] = states[0].replace("unknown", "offline")
        rows = [[party.name, party.role, state] for party, state in zip(parties, states, strict=True)]
        click.echo(Listing("", [Field("party"), Field("role"), Field("state")], rows, index=3).text())
        for party in parties:
            if party.trouble:
                click.echo(printable(f"{party.name}: {party.trouble}"))
        if not parties[0].online:
            click.echo(f"A running aggregator is silent too, unless it also has revision {roster.revision}.")
        needs = f"Jobs need the aggregator, every site and {roster.threshold} of {len(roster.holders)} key holders."
        if serving & set(roster.sites) and not serving >= set(roster.sites):
            needs += " A private job can go without some sites: see --min-roster."
        click.echo("Ready for jobs." if ready else f"Not ready. {needs}")
    raise click.exceptions.Exit(0 if ready else 1)


def _with_clock(party: "PartyStatus") -> "PartyStatus":
    """A party refuses a job that its own clock dates in the future, and cannot know of that beforehand."""
    behind = -(party.clock_offset or 0)
    if party.trouble or party.role == "aggregator" or behind < limits.CLOCK_SKEW_SECONDS:
        return party
    return replace(party, trouble=f"Its clock is {behind:.0f} s behind this machine's. Turn on NTP at both.")
