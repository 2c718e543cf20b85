"""Asking the key holders whether this ledger is the latest one, as it is not after a restore from a backup."""

import secrets
import time

from coxveil_core.wire.messages import Recall, Recalled, Voided
from coxveil_core.wire.party import Party
from coxveil_core.wire.records import Entry, read_record
from coxveil_core.wire.transport import HOLDERS
from coxveil_site.ledger import Ledger

_RETRY_SECONDS = 2.0
_RECHECK_SECONDS = 120.0


class Witnesses:
    """One study's key holders. A site releases nothing, in any study, until enough of each study's have answered."""

    def __init__(self, party: Party, ledger: Ledger) -> None:
        self._party, self._ledger = party, ledger
        self._nonce = secrets.token_hex(16)
        self._heard: set[str] = set()
        self._due, self._pause, self._pace = 0.0, _RETRY_SECONDS, party.roster.pace
        self._voiding = ledger.last_voiding()
        ledger.unconfirmed[party.roster.id] = party.study.name

    def tick(self, *, urgent: bool = False) -> None:
        if (voiding := self._ledger.last_voiding()) != self._voiding:
            self._voiding, self._due = voiding, 0.0
        confirmed = len(self._heard) >= self._party.roster.witnesses
        if time.monotonic() >= self._due or (urgent and not confirmed):
            self._party.send(HOLDERS, Recall(self._nonce))
            # Backing off keeps questions from piling up in the queue of a holder that is away.
            self._due, self._pause = (
                time.monotonic() + self._pause * self._pace,
                min(2 * self._pause, 5 * _RETRY_SECONDS),
            )
            if confirmed:
                self._due = time.monotonic() + _RECHECK_SECONDS * self._pace

    def hear(self, holder: str, recalled: Recalled) -> None:
        # The site's own signature proves a receipt, so one counts whoever shows it, and whenever.
        for receipt in recalled.receipts:
            self._ledger.compare(receipt)
        knows = any(read_record(receipt, Entry, None)[0].totals.unprotected for receipt in recalled.receipts)
        if self._voiding and not knows and not self._ledger.strays():
            self._party.send(holder, Voided(self._voiding))  # or losing the ledger would bring the guarantee back
        if recalled.nonce == self._nonce:
            self._heard.add(holder)
        if len(self._heard) >= self._party.roster.witnesses:
            self._ledger.unconfirmed.pop(self._party.roster.id, None)
            self._due = time.monotonic() + _RECHECK_SECONDS * self._pace
