"""The site's policy and ledger as they are now. Work on entries that have not changed is not repeated."""

import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass

from coxveil.operator.audit.ledgers import Replay
from coxveil.operator.console.history import History
from coxveil.party.home import Home
from coxveil_core.errors import CoxveilError, InputError
from coxveil_core.study.study import Study
from coxveil_site.bookings import Bookings
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Policy, load_policy


@dataclass(frozen=True)
class OpenSite:
    policy: Policy
    ledger: Ledger
    bookings: Bookings


class SiteFiles:
    def __init__(self, home: Home) -> None:
        self.home = home
        self._lock = threading.RLock()
        self._earlier: Ledger | None = None
        self._lines: list[str] = []
        self._history, self._replay = History(), Replay(home.identity.card)

    def warm_up(self) -> None:
        """A fault is left for the pages to explain."""
        with suppress(CoxveilError), self.opened() as site:
            site.ledger.prices()
            self.read(site)

    def policy(self) -> Policy:
        try:
            return load_policy(self.home.policy_path)
        except (CoxveilError, OSError) as error:
            # The cause may quote the file, which names the data's source.
            raise InputError(
                "The policy file is missing or faulty, so the site releases nothing. `coxveil doctor` says why."
            ) from error

    def studies(self) -> list[Study]:
        return [membership.study for membership in self.home.memberships()]

    @contextmanager
    def opened(self) -> Iterator[OpenSite]:
        """For one page at a time. The file is closed in between, so that an operator can restore it."""
        policy, home = self.policy(), self.home
        with self._lock:
            ledger = Ledger.open(home.ledger_path, home.identity, policy.dataset, exclusive=False)
            if self._earlier is not None:
                ledger.resume(self._earlier)
            self._earlier = ledger
            with closing(ledger):
                yield OpenSite(policy, ledger, Bookings(ledger, policy))

    def read(self, site: OpenSite) -> tuple[History, Replay]:
        """Use them only while `site` is open. Every line is compared, so that an edit of an old one shows."""
        lines, known = list(site.ledger.lines()), len(self._lines)
        if lines[:known] != self._lines:
            self._history, self._replay, known = History(), Replay(self.home.identity.card), 0
        if fresh := lines[known:]:
            self._history.read(fresh)
            self._replay.read(fresh)
        self._lines = lines
        return self._history, self._replay
