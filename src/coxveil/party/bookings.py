"""A site's policy and bookings, as a command at the site reads them."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from coxveil.party.home import Home
    from coxveil_site.approvals import Approvals
    from coxveil_site.bookings import Bookings
    from coxveil_site.ledger import Ledger
    from coxveil_site.policy import Policy


def policy_of(home: "Home") -> "Policy":
    from coxveil_site.policy import load_policy

    home.require_role("site")
    return load_policy(home.policy_path)


@contextmanager
def bookings_of(home: "Home") -> Iterator["Bookings"]:
    """A site's jobs and budget, beside its running service."""
    from coxveil_site.bookings import Bookings

    with _opened(home) as (ledger, policy):
        yield Bookings(ledger, policy)


@contextmanager
def approvals_of(home: "Home") -> Iterator["Approvals"]:
    from coxveil_site.approvals import Approvals

    with _opened(home) as (ledger, policy):
        yield Approvals(ledger, policy)


@contextmanager
def _opened(home: "Home") -> Iterator["tuple[Ledger, Policy]"]:
    from coxveil_site.ledger import Ledger

    policy = policy_of(home)
    with closing(Ledger.open(home.ledger_path, home.identity, policy.dataset, exclusive=False)) as opened:
        yield opened, policy
