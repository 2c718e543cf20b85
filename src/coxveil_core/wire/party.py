"""What the three services have in common: they open signed messages, count refusals and answer pings."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.storage import StorageError
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.messages import Budget, Message, Piece, Ping, Presence, Refused
from coxveil_core.wire.pieces import Pieces, in_pieces
from coxveil_core.wire.protocol import MARK, PROTOCOL
from coxveil_core.wire.revisions import RevisionWatch
from coxveil_core.wire.transport import Send, TransportError

log = logging.getLogger("coxveil")
_STORAGE_FAULT = "Its ledger or store cannot be used. Its operator must run `coxveil doctor`, and check the disk."
_STORAGE_FAULT_SECONDS = 20.0  # longer than the aggregator waits before asking again


class Party:
    def __init__(self, identity: Identity, study: Study, send: Send) -> None:
        if study.roster.cards.get(identity.name) != identity.card:
            raise InputError(f"The study {study.name} does not list this {identity.role}, {identity.name}.")
        self.identity, self.study, self.roster, self.name = identity, study, study.roster, identity.name
        self.refusals: Counter[str] = Counter()
        self.revoked: frozenset[str] = frozenset()
        """The names in the roster whose keys the coordinator has revoked."""
        self.absent: set[str] = set()
        """Key holders that kept this party waiting for a partial decryption, and have been silent since."""
        self._revision = RevisionWatch(self.roster)
        self._storage_failed_at = -_STORAGE_FAULT_SECONDS
        self.watches: list[Callable[[], str]] = [] if identity.role == "aggregator" else [self._revision]
        """Each says why the party cannot serve a job now, or nothing. Causes go before their effects."""
        self.watches.append(self.revocation_trouble)
        self._transport, self._pieces = send, Pieces()
        self._handlers: dict[type[Message], Callable[[Signed[Any]], None]] = {Ping: self._on_ping}

    @property
    def trouble(self) -> str:
        """Why the party cannot serve a job now, or nothing."""
        failed_lately = time.monotonic() - self._storage_failed_at < _STORAGE_FAULT_SECONDS
        try:
            return next(filter(None, (watch() for watch in self.watches)), _STORAGE_FAULT if failed_lately else "")
        except StorageError:
            return _STORAGE_FAULT

    @property
    def ready(self) -> bool:
        return not self.trouble

    def revocation_trouble(self) -> str:
        """Whoever holds a revoked service's home may learn the joint key, so nothing more is sent under that key."""
        if services := sorted(self.revoked.difference(self.roster.names("analyst"))):
            return (
                f"The coordinator has revoked {', '.join(services)}. "
                "No job runs until every party has approved that amendment: see `coxveil party amendments`."
            )
        return ""

    def handle(self, data: bytes) -> None:
        try:
            signed = self._open(data)
            if isinstance(signed.message, Piece):
                if (whole := self._pieces.add(cast(Signed[Piece], signed))) is None:
                    return
                signed = self._open(whole)  # no handler takes a piece, so pieces do not nest
            handler = self._handlers.get(type(signed.message))
            if handler is None:
                raise RefusalError("role", f"A {self.identity.role} takes no {type(signed.message).__name__}.")
            handler(signed)
        except RefusalError as refusal:
            self.count(refusal)
            raise
        except StorageError:
            self._storage_failed_at = time.monotonic()
            raise

    def _open(self, data: bytes) -> Signed[Message]:
        try:
            signed = envelope.verify(data, self.study, Message)
        except RefusalError as refusal:
            if (
                refusal.reason == "study"
                and self._revision in self.watches
                and (foreign := self._revision.hear_foreign(data))
            ):
                self._answer_foreign_ping(*foreign)
            raise
        if signed.sender.name in self.revoked:
            raise RefusalError("revoked", f"The coordinator has revoked {signed.sender.name}.")
        self._revision.hear(signed.sender)
        self.absent.discard(signed.sender.name)
        return signed

    def _answer_foreign_ping(self, ping: Ping, fingerprint: str) -> None:
        """The only message ever signed under a fingerprint that the party has not approved. It says just that."""
        protocol = PROTOCOL if ping.analyst == MARK else 1
        presence = Presence(ping.nonce, ping.analyst, time.time(), self._revision(), protocol=protocol)
        with suppress(TransportError):
            self._send(self.roster.aggregator, envelope.sign_under(self.identity, fingerprint, presence))

    def tick(self) -> None:
        pass

    def close(self) -> None:
        pass

    def sign(self, message: Message) -> bytes:
        return envelope.sign(self.identity, self.study, message)

    def _send(self, address: str, data: bytes) -> None:
        for piece in in_pieces(data, self.sign):
            self._transport(address, piece)

    def send(self, address: str, message: Message) -> None:
        self._send(address, self.sign(message))

    def offer(self, address: str, message: Message) -> None:
        """Send a message that will be repeated, or asked for again, if it is lost."""
        self.offer_all([address], message)

    def offer_all(self, addresses: list[str], message: Message) -> None:
        data = self.sign(message)
        with suppress(TransportError):
            for address in addresses:
                self._send(address, data)

    def refuse(self, job_id: str, round_: int, refusal: RefusalError) -> None:
        """Decline a well-signed message, and tell the aggregator why."""
        self.count(refusal)
        self.send(self.roster.aggregator, Refused(job_id, round_, refusal.reason, str(refusal)[:4000]))

    def presence(self, nonce: str, analyst: str) -> Presence:
        if analyst == MARK:
            return Presence(nonce, analyst, time.time(), "", protocol=PROTOCOL)
        try:
            return Presence(nonce, analyst, time.time(), self.trouble[:4000], self._budget(analyst))
        except StorageError:
            return Presence(nonce, analyst, time.time(), _STORAGE_FAULT)

    def _budget(self, analyst: str) -> Budget | None:
        return None

    def _on_ping(self, ping: Signed[Ping]) -> None:
        self._pieces.prune()
        self.send(self.roster.aggregator, self.presence(ping.message.nonce, ping.message.analyst))

    def count(self, refusal: RefusalError) -> None:
        self.refusals[refusal.reason] += 1
        # Whether a cohort or cell is too small comes from patient data, so a policy's exact cause is not logged.
        cause = "" if refusal.reason == "policy" else f": {refusal}"
        log.warning("%s refused a message (%s)%s", self.name, refusal.reason, cause)
