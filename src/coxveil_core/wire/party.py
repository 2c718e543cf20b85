"""What the three services have in common: they open signed messages, count refusals and answer pings."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.messages import Budget, Message, Ping, Presence, Refused
from coxveil_core.wire.transport import Send, TransportError

log = logging.getLogger("coxveil")


class Party:
    def __init__(self, identity: Identity, study: Study, send: Send) -> None:
        if study.roster.cards.get(identity.name) != identity.card:
            raise InputError(f"The study {study.name} does not list this {identity.role}, {identity.name}.")
        self.identity, self.study, self.roster, self.name = identity, study, study.roster, identity.name
        self.refusals: Counter[str] = Counter()
        self._send = send
        self._handlers: dict[type[Message], Callable[[Signed[Any]], None]] = {Ping: self._on_ping}

    @property
    def trouble(self) -> str:
        """Why the party cannot serve a job now, or nothing."""
        return ""

    @property
    def ready(self) -> bool:
        return not self.trouble

    def handle(self, data: bytes) -> None:
        try:
            signed = envelope.verify(data, self.study, Message)
            handler = self._handlers.get(type(signed.message))
            if handler is None:
                raise RefusalError("role", f"A {self.identity.role} takes no {type(signed.message).__name__}.")
            handler(signed)
        except RefusalError as refusal:
            self.count(refusal)
            raise

    def tick(self) -> None:
        pass

    def close(self) -> None:
        pass

    def sign(self, message: Message) -> bytes:
        return envelope.sign(self.identity, self.study, message)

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
        return Presence(nonce, analyst, time.time(), self.trouble[:4000], self._budget(analyst))

    def _budget(self, analyst: str) -> Budget | None:
        return None

    def _on_ping(self, ping: Signed[Ping]) -> None:
        self.send(self.roster.aggregator, self.presence(ping.message.nonce, ping.message.analyst))

    def count(self, refusal: RefusalError) -> None:
        self.refusals[refusal.reason] += 1
        # Whether a cohort or cell is too small comes from patient data, so a policy's exact cause is not logged.
        cause = "" if refusal.reason == "policy" else f": {refusal}"
        log.warning("%s refused a message (%s)%s", self.name, refusal.reason, cause)
