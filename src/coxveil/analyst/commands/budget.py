"""`coxveil budget`"""

import json as json_text
from contextlib import closing
from typing import TYPE_CHECKING

import click

from coxveil.analyst.commands.options import json_option, study_option
from coxveil.analyst.views.listing import Field, Listing
from coxveil.party.options import home_options

if TYPE_CHECKING:
    from coxveil.party.home import Home
    from coxveil_core.wire.messages import Budget

_NOTE = (
    "'ε left' is the largest single job that the site would accept now. Budgets add up in ρ, so it is more than "
    "the budget's ε less the ε spent. One unprotected release voids a site's guarantee."
)


@click.command()
@study_option
@json_option
@home_options
def budget(home: "Home", study: str | None, json: bool) -> None:
    """Show what each site has spent and has left, by the site's own signed word.

    At a site, this reads the site's ledger.
    """
    from coxveil.analyst.views.budget import budget_figures

    budgets = _own(home) if home.identity.role == "site" else _asked(home, study)
    rows = [budget_figures(site, found) for site, found in budgets.items()]
    if json:
        click.echo(json_text.dumps({"sites": rows}))
        return
    keys = ["site", "dataset", "queries", "epsilon_spent", "epsilon_budget", "epsilon_left", "rho_spent", "rho_left"]
    cells = [[row.get(key) for key in keys] for row in rows]
    for row, line in zip(rows, cells, strict=True):
        if row.get("epsilon_spent") is None:
            line[keys.index("epsilon_spent")] = "no guarantee" if row["online"] else "offline"
    fields = [Field(key, key.replace("epsilon", "ε").replace("rho", "ρ").replace("_", " ")) for key in keys]
    click.echo(Listing("", fields, cells, _NOTE, index=2).text())


def _asked(home: "Home", study: str | None) -> "dict[str, Budget | None]":
    with closing(home.analyst(study)) as analyst:
        return analyst.budget()


def _own(home: "Home") -> "dict[str, Budget | None]":
    from coxveil.party.bookings import bookings_of

    with bookings_of(home) as bookings:
        return {home.identity.name: bookings.budget(None, "")}
