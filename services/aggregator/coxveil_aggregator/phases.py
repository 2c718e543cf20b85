"""The three waits of a job: for the key holders, for the sites' reservations, and for each round's sum."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec import structs

from coxveil_aggregator.store import Agreement
from coxveil_core.arrays import Floats
from coxveil_core.crypto.identity import digest
from coxveil_core.crypto.scheme import SchemeName
from coxveil_core.errors import JobError, RefusalError
from coxveil_core.privacy.mechanisms import Selection
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.partials import Fusion, require_sound
from coxveil_core.wire.party import Party
from coxveil_core.wire.records import Entry, Release, Standing, read_record
from coxveil_core.wire.transport import HOLDERS, SITES


class Phase(ABC):
    round = 0

    def __init__(self, party: Party, job: Signed[m.Job]) -> None:
        self.party, self.roster, self.job = party, party.roster, job
        self.causes: dict[str, str] = {}
        """Why a party is late, where it has said."""
        self._refusing_holders: dict[str, str] = {}

    @abstractmethod
    def ask(self) -> None:
        """Send the question, or send it again to whoever needs it."""

    @abstractmethod
    def take(self, signed: Signed[m.Message]) -> None: ...

    @abstractmethod
    def missing(self) -> list[str]:
        """Who is still needed. Empty once the phase is over."""

    def hear(self, signed: Signed[m.Message]) -> None:
        """Raises `JobError` once a refusal has made the job impossible."""
        message, sender = signed.message, signed.sender
        if isinstance(message, m.Held):
            self.causes[sender.name] = message.cause
        elif not isinstance(message, m.Refused):
            self.take(signed)
        elif message.round == self.round:
            if sender.role == "site":
                raise JobError(f"The site {sender.name} refused the job. {message.cause}")
            self.causes[sender.name] = self._refusing_holders[sender.name] = message.cause
            if len(self.roster.holders) - len(self._refusing_holders) < self.roster.threshold:
                raise JobError(f"The key holders {', '.join(self._refusing_holders)} refused. {message.cause}")

    def waiting_for(self) -> str:
        names = self.missing()
        role = "site" if self.roster.cards[names[0]].role == "site" else "key holder"
        listed = ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
        causes = "".join(f" {name}: {self.causes[name]}" for name in names[:20] if name in self.causes)
        return f"the {role}{'s' * (len(names) > 1)} {listed}.{causes}"

    def _to_sites(self, sites: list[str], message: m.Message) -> None:
        self.party.offer_all([SITES] if len(sites) == len(self.roster.sites) else sites, message)


class KeyPhase(Phase):
    def __init__(self, party: Party, job: Signed[m.Job], scheme: SchemeName) -> None:
        super().__init__(party, job)
        self._scheme = scheme
        self.needs_selector = False
        self._attestations: dict[bytes, dict[str, bytes]] = defaultdict(dict)

    @property
    def key(self) -> bytes:
        return max(self._attestations, key=lambda key: len(self._attestations[key]), default=b"")

    @property
    def attestations(self) -> tuple[bytes, ...]:
        return tuple(self._attestations[self.key].values())

    def ask(self) -> None:
        self.party.offer(HOLDERS, m.Open(self.job.message.id, self._scheme))

    def take(self, signed: Signed[m.Message]) -> None:
        if isinstance(ready := signed.message, m.Ready):
            attestation = envelope.verify(ready.attestation, self.party.study, m.Attestation)
            if attestation.message == m.Attestation(self._scheme, digest("joint-key", ready.key)):
                self._attestations[ready.key][attestation.sender.name] = ready.attestation

    def missing(self) -> list[str]:
        agreeing = self._attestations.get(self.key, {})
        if len(agreeing) < self.roster.threshold:
            return _without(self.roster.holders, agreeing)
        return _without([self.roster.selector or ""] if self.needs_selector else [], agreeing)


class ReservePhase(Phase):
    def __init__(self, party: Party, job: Signed[m.Job], keys: KeyPhase) -> None:
        super().__init__(party, job)
        self._reserve = m.Reserve(job.data, keys.attestations, keys.key)
        self._replies: dict[str, m.Reserved] = {}

    @property
    def agreement(self) -> Agreement:
        replies = self._replies.values()
        return Agreement(min(one.honest_sites for one in replies), all(one.accepts_selector for one in replies))

    def ask(self) -> None:
        self._to_sites(self.missing(), self._reserve)

    def take(self, signed: Signed[m.Message]) -> None:
        if isinstance(signed.message, m.Reserved):
            self._replies[signed.sender.name] = signed.message

    def missing(self) -> list[str]:
        return _without(self.roster.sites, self._replies)


class RoundPhase(Phase):
    def __init__(self, party: Party, job: Signed[m.Job], request: m.Request, key: bytes) -> None:
        """`key` is the joint key's digest."""
        super().__init__(party, job)
        self.round, self._request = request.round, request
        self._terms = m.Terms.of(request, party.study.fingerprint, len(self.roster.sites), job.digest, key)
        require_sound(self._terms, self.roster)
        self._selecting = isinstance(request.query.mechanism, Selection)
        self._fusion = Fusion(party.identity, self.roster, self._terms)
        self._winner: int | None = None
        self.receipts: dict[str, str] = {}
        self.standings: list[Standing] = []

    def ask(self) -> None:
        silent = _without(self.roster.sites, self.receipts)
        if not silent:
            self.party.offer(HOLDERS, m.Remind(self._request.job_id, self.round))
        # With every receipt in and no sum, a holder has lost its running total and needs all the contributions again.
        self._to_sites(silent or list(self.roster.sites), self._request)

    def take(self, signed: Signed[m.Message]) -> None:
        message, sender = signed.message, signed.sender
        if isinstance(message, m.Contributed) and message.round == self.round:
            entry, _ = read_record(message.receipt, Entry, sender)
            if not isinstance(entry.event, Release) or entry.event.request != self._terms.digest.hex():
                raise RefusalError("receipt", f"The receipt of {sender.name} is not for this round.")
            if self.receipts.setdefault(sender.name, message.receipt) is message.receipt:
                self.standings.append(structs.replace(Standing.of(entry), site=sender.name))
        elif isinstance(message, m.Partial) and message.terms.round == self.round and not self._selecting:
            self._fusion.add(sender.name, message)
        elif isinstance(message, m.Winner) and message.terms == self._terms and sender.name == self._terms.recipient:
            self._winner = message.index

    def missing(self) -> list[str]:
        if silent := _without(self.roster.sites, self.receipts):
            return silent
        if self._selecting:
            return [self._terms.recipient] if self._winner is None else []
        return [] if self._fusion.complete else _without(self.roster.holders, self._fusion.agreeing)

    def total(self) -> Floats:
        return np.array([self._winner] if self._selecting else self._fusion.open(), np.float64)


def _without(names: Iterable[str], answered: Iterable[str]) -> list[str]:
    return sorted(set(names) - set(answered))
