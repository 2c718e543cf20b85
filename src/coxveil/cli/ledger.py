"""`coxveil ledger`"""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coxveil.cli.home_options import FOLDER, home_options

if TYPE_CHECKING:
    from coxveil.enrolment.home import Home
    from coxveil_core.wire.records import Standing
    from coxveil_site.bookings import Bookings
    from coxveil_site.policy import Policy


def policy_of(home: "Home") -> "Policy":
    from coxveil_site.policy import load_policy

    home.require_role("site")
    return load_policy(home.policy_path)


@contextmanager
def bookings_of(home: "Home") -> Iterator["Bookings"]:
    """A site's jobs and budget, beside its running service."""
    from coxveil_site.bookings import Bookings
    from coxveil_site.ledger import Ledger

    policy = policy_of(home)
    with closing(Ledger.open(home.ledger_path, home.identity, policy.dataset, exclusive=False)) as opened:
        yield Bookings(opened, policy)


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
    """Create or recover a site's ledger."""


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
    from coxveil.audit.carry import carry_ledger
    from coxveil.enrolment.home import Home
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
    from coxveil.audit.recall import recover_ledger

    recovered = recover_ledger(home, policy_of(home), exports, offline=offline)
    verdict = "Recovered" if recovered.was_behind else "No receipt seen so far is missing from the ledger"
    click.echo(f"{verdict}: {_spending(recovered.standing)}.")
    if recovered.was_behind and recovered.retired:
        raise click.ClickException(
            "This ledger had been carried over without that spending, so the new identity's ε is too low. "
            "Stop that site, and tell its privacy officer."
        )


def _spending(standing: "Standing") -> str:
    epsilon = "no guarantee" if standing.unprotected_releases else f"ε = {standing.epsilon_spent:.4g} spent"
    return f"{standing.queries:,} queries, {epsilon}"
