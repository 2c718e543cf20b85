"""`coxveil budget`"""

import json as json_text
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coxveil.cli.home_options import home_options
from coxveil.cli.options import json_option, study_option
from coxveil.results.listing import Field, Listing
from coxveil_core.privacy import zcdp

if TYPE_CHECKING:
    from coxveil.enrolment.home import Home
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
    budgets = _own(home) if home.identity.role == "site" else _asked(home, study)
    rows = [_figures(site, found) for site, found in budgets.items()]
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


def _asked(home: "Home", study: str | Path | None) -> "dict[str, Budget | None]":
    from contextlib import closing

    with closing(home.analyst(study)) as analyst:
        return analyst.budget()


def _own(home: "Home") -> "dict[str, Budget | None]":
    from coxveil.cli.ledger import bookings_of

    with bookings_of(home) as bookings:
        return {home.identity.name: bookings.budget(None, "")}


def _figures(site: str, budget: "Budget | None") -> dict[str, Any]:
    if budget is None:
        return {"site": site, "online": False}
    standing = budget.standing
    return {
        "site": site,
        "online": True,
        "dataset": standing.dataset,
        "queries": standing.queries,
        "unprotected_releases": standing.unprotected_releases,
        "unprotected_left": budget.unprotected_left,
        "epsilon_spent": standing.totals.epsilon(standing.delta),
        "epsilon_budget": standing.epsilon_budget,
        "epsilon_left": zcdp.affordable_epsilon(budget.rho_left, standing.delta),
        "delta": standing.delta,
        "rho_spent": standing.rho_spent,
        "rho_reserved": budget.rho_reserved,
        "rho_left": budget.rho_left,
    }
