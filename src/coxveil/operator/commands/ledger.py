"""`coxveil ledger`"""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coxveil.party.bookings import policy_of
from coxveil.party.options import FOLDER, home_options

if TYPE_CHECKING:
    from coxveil.party.home import Home
    from coxveil_core.wire.records import Standing


exports_option = click.option(
    "--from",
    "exports",
    multiple=True,
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    metavar="FILE",
    help="Also take receipts from a key holder's audit export, as for a study that has closed.",
)
offline_option = click.option("--offline", is_flag=True, help="Ask no key holder, and use only the --from files.")


@click.group()
def ledger() -> None:
    """Create, recover or void a site's ledger."""


@ledger.command()
@click.option(
    "--carry",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    metavar="OLD_HOME",
    help="Start from the spending of this site's previous identity.",
)
@click.option("--carry-state", type=FOLDER, metavar="DIR", help="That identity's state.  [default: OLD_HOME/state]")
@exports_option
@offline_option
@click.option("--accept-gaps", is_flag=True, help="Carry over although some spending may be missing.")
@home_options
def init(
    home: "Home",
    carry: Path | None,
    carry_state: Path | None,
    exports: tuple[Path, ...],
    offline: bool,
    accept_gaps: bool,
) -> None:
    """Create the ledger of a new data set, once. For a lost ledger, use `recover`."""
    from coxveil.operator.audit.carry import carry_ledger
    from coxveil.party.home import Home
    from coxveil_site.ledger import Ledger

    policy = policy_of(home)
    if carry is not None:
        old = Home(carry, carry_state)
        carried = carry_ledger(old, home, policy, exports, offline=offline, accept_gaps=accept_gaps)
        for gap in carried.gaps:
            click.echo(f"Warning: {gap}", err=True)
        click.echo(f"Carried over: {_spending(carried.standing)}.")
    elif carry_state or exports or offline or accept_gaps:
        raise click.UsageError("--carry-state, --from, --offline and --accept-gaps need --carry.")
    else:
        Ledger.create(home.ledger_path, home.identity, policy.dataset).close()
    click.echo(f"Created {home.ledger_path} for the data set {policy.dataset}. Keep it on a disk that lasts.")


@ledger.command()
@exports_option
@offline_option
@home_options
def recover(home: "Home", exports: tuple[Path, ...], offline: bool) -> None:
    """Rebuild spending from the receipts that key holders kept. It never lowers a total."""
    from coxveil.operator.audit.recall import recover_ledger

    recovered = recover_ledger(home, policy_of(home), exports, offline=offline)
    verdict = "Recovered" if recovered.was_behind else "No receipt seen so far is missing from the ledger"
    click.echo(f"{verdict}: {_spending(recovered.standing)}.")
    if recovered.was_behind and recovered.retired:
        raise click.ClickException(
            "This ledger had been carried over without that spending, so the new identity's ε is too low. "
            "Stop that site, and tell its privacy officer."
        )


@ledger.command()
@click.confirmation_option(prompt="The data set will have no ε from now on, and that cannot be undone. Go on?")
@home_options
def void(home: "Home") -> None:
    """Record that the ε spent does not hold for a patient, as when earlier releases protected single rows."""
    from coxveil_core.wire.records import SCREENING_CHARGE, Voiding
    from coxveil_site.ledger import Ledger

    policy = policy_of(home)
    opened = Ledger.open(home.ledger_path, home.identity, policy.dataset, exclusive=False)
    with closing(opened), opened.db.transaction():
        if opened.retired:
            raise click.ClickException("This ledger was carried over to a new identity. Void that one's.")
        opened.append(Voiding(), opened.head()[0].totals.plus(SCREENING_CHARGE), policy.budget)
    click.echo(f"The data set {policy.dataset} now has no guarantee. Tell its privacy officer.")
    click.echo("A running site tells its key holders now. Start a stopped one, so that no recovery can undo this.")


def _spending(standing: "Standing") -> str:
    epsilon = "no guarantee" if standing.unprotected_releases else f"ε = {standing.epsilon_spent:.4g} spent"
    return f"{standing.queries:,} queries, {epsilon}"
