"""Noticing that the other parties have moved to another revision of the study, or have not yet moved to this one."""

import time

from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Card, Roster
from coxveil_core.wire import envelope
from coxveil_core.wire.messages import Ping

PING_SECONDS = 10.0
SILENCE_SECONDS = 3.5 * PING_SECONDS
"""Both are multiplied by the roster's pace."""
OTHER_REVISION = "It runs another revision of the study"
COMPARE = "Compare the fingerprints that `coxveil party show` prints, and approve the latest revision."


class RevisionWatch:
    """A site's or key holder's. It goes by the aggregator, who pings everyone."""

    def __init__(self, roster: Roster) -> None:
        self._aggregator, self._revision = roster.cards[roster.aggregator], roster.revision
        self._agreed_at, self._pace = time.monotonic(), roster.pace
        self._proven = self._suspected = False

    def __call__(self) -> str:
        # A revision that replaces the aggregator cannot be proven, and anyone can cause a suspicion.
        if self._proven or (self._suspected and time.monotonic() - self._agreed_at > SILENCE_SECONDS * self._pace):
            return f"{OTHER_REVISION} ({self._revision}) than the aggregator. {COMPARE}"
        return ""

    def hear(self, sender: Card) -> None:
        if sender == self._aggregator:
            self._agreed_at, self._proven, self._suspected = time.monotonic(), False, False

    def hear_foreign(self, data: bytes) -> tuple[Ping, str] | None:
        """Takes a message with another fingerprint. If it is the aggregator's ping, returns it and the fingerprint."""
        self._suspected = True
        try:
            ping = envelope.verify_earlier(data, self._aggregator, Ping)
        except RefusalError:
            return None
        self._proven = True
        return ping
