"""The waits of a job: for the parties' versions, the key holders, the sites' reservations, and each round's sum."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Container, Iterable
from typing import cast

import numpy as np
from msgspec import structs

from coxveil_core.arrays import Floats
from coxveil_core.crypto.checking import same_sum
from coxveil_core.crypto.identity import digest
from coxveil_core.crypto.scheme import SchemeName
from coxveil_core.engine.outcome import Checks
from coxveil_core.errors import JobError, RefusalError
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.driving import Agreement
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.partials import Fusion, require_sound
from coxveil_core.wire.party import Party
from coxveil_core.wire.protocol import MARK, PROTOCOL, mismatch
from coxveil_core.wire.records import Entry, Release, Standing, read_record
from coxveil_core.wire.rosters import roster_of
from coxveil_core.wire.transport import HOLDERS, SITES
from coxveil_core.wire.verification import Opened, unseal_from

_SECONDS_PER_CIPHERTEXT = 0.02


class Phase(ABC):
    round = 0
    _selecting = False
    patience = 0.0
    """Seconds to wait beyond the usual before asking again, since a repeat makes every site send its part again."""

    def __init__(self, party: Party, job: Signed[m.Job]) -> None:
        self.party, self.roster, self.job = party, roster_of(job.message, party.study), job
        self.verifier = self.roster.verifier or ""
        self.causes: dict[str, str] = {}
        """Why a party is late, where it has said."""
        self._refusing_holders: dict[str, str] = {}

    @property
    def due(self) -> float | None:
        """When the phase may end without any message, on the monotonic clock."""
        return None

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
        if sender.name not in self.roster.cards:
            return  # a site that the job leaves out
        if isinstance(message, m.Held):
            self.causes[sender.name] = message.cause
        elif not isinstance(message, m.Refused):
            self.take(signed)
        elif message.round == self.round:
            if sender.role == "site":
                raise JobError(f"The site {sender.name} refused the job. {message.cause}")
            if (sender.name, message.reason) == (self.verifier, "verification"):
                raise JobError(f"The verifier {sender.name} refused to go on. {message.cause}")
            if (sender.name, message.reason) == (self.roster.selector, "fusion") and self._selecting:
                raise JobError(f"The selector {sender.name} refused to draw. {message.cause}")
            self.causes[sender.name] = self._refusing_holders[sender.name] = message.cause
            if len(self.roster.holders) - len(self._refusing_holders) < self.roster.threshold:
                raise JobError(f"The key holders {', '.join(self._refusing_holders)} refused. {message.cause}")

    def waiting_for(self, names: list[str]) -> str:
        """`names` were `missing`. To ask again could find none, since a wait may run out at any moment."""
        role = "site" if self.roster.cards[names[0]].role == "site" else "key holder"
        role = "verifier" if names == [self.verifier] else role
        listed = ", ".join(names[:20]) + (f" and {len(names) - 20} more" if len(names) > 20 else "")
        causes = "".join(f" {name}: {self.causes[name]}" for name in names[:20] if name in self.causes)
        return f"the {role}{'s' * (len(names) > 1)} {listed}.{causes}"

    def _to_sites(self, sites: list[str], message: m.Message) -> None:
        self.party.offer_all([SITES] if len(sites) == len(self.party.roster.sites) else sites, message)


class VersionPhase(Phase):
    """Every site and t key holders must speak this protocol. Other holders may lag, as they may be offline."""

    def __init__(self, party: Party, job: Signed[m.Job]) -> None:
        super().__init__(party, job)
        self.needs_selector = False
        self._protocols: dict[str, int] = {}

    def ask(self) -> None:
        ping = m.Ping(self.job.message.id, MARK)
        self.party.offer(HOLDERS, ping)
        self._to_sites(_without(self.roster.sites, self._protocols), ping)

    def take(self, signed: Signed[m.Message]) -> None:
        if not isinstance(signed.message, m.Presence):
            return
        self._protocols[signed.sender.name] = signed.message.protocol
        others = {name: protocol for name, protocol in self._protocols.items() if protocol != PROTOCOL}
        too_few = len(_without(self.roster.holders, others)) < self.roster.threshold
        causes = [
            mismatch("site" if name in self.roster.sites else "key holder", name, protocol)
            for name, protocol in sorted(others.items())
            if name in self.roster.sites or too_few or name in self._selectors()
        ]
        if causes:
            raise JobError(" ".join(causes))

    def missing(self) -> list[str]:
        alike = {name for name, protocol in self._protocols.items() if protocol == PROTOCOL}
        lacking = _without(self.roster.holders, alike)
        if len(self.roster.holders) - len(lacking) < self.roster.threshold:
            return lacking
        return _without(self.roster.sites, alike) or _without(self._selectors(), alike)

    def _selectors(self) -> list[str]:
        return [self.roster.selector or ""] if self.needs_selector else []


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
        self._reserve = m.Reserve(job.data, keys.attestations, keys.key, PROTOCOL)
        self._replies: dict[str, Signed[m.Message]] = {}

    @property
    def agreement(self) -> Agreement:
        return Agreement.of([cast(m.Reserved, signed.message) for signed in self._replies.values()])

    @property
    def reservations(self) -> tuple[bytes, ...]:
        return tuple(signed.data for signed in self._replies.values())

    def ask(self) -> None:
        self._to_sites(self.missing(), self._reserve)

    def take(self, signed: Signed[m.Message]) -> None:
        if isinstance(signed.message, m.Reserved):
            self._replies[signed.sender.name] = signed

    def missing(self) -> list[str]:
        return _without(self.roster.sites, self._replies)


class RoundPhase(Phase):
    def __init__(self, party: Party, job: Signed[m.Job], request: m.Request, key: bytes) -> None:
        """`key` is the joint key's digest."""
        super().__init__(party, job)
        self.round, self._request = request.round, request
        self.terms = m.Terms.of(request, party.study.fingerprint, len(self.roster.sites), job.digest, key)
        require_sound(self.terms, self.roster)
        self.patience = _SECONDS_PER_CIPHERTEXT * self.terms.shape.ciphertexts * len(self.roster.sites)
        self._selecting = isinstance(request.query.mechanism, Selection)
        self._fusion = Fusion(party.identity, self.roster, self.terms, party.absent)
        self._winner: m.Winner | None = None
        self._verified: Floats | None = None
        self.receipts: dict[str, str] = {}
        self.standings: list[Standing] = []

    @property
    def due(self) -> float | None:
        return self._fusion.due

    def countersign(self, countersignature: bytes) -> None:
        self._request = structs.replace(self._request, countersignature=countersignature)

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
            if not isinstance(entry.event, Release) or entry.event.request != self.terms.digest.hex():
                raise RefusalError("receipt", f"The receipt of {sender.name} is not for this round.")
            if self.receipts.setdefault(sender.name, message.receipt) is message.receipt:
                self.standings.append(structs.replace(Standing.of(entry), site=sender.name))
        elif isinstance(message, m.Partial) and message.terms.round == self.round and not self._selecting:
            self._fusion.add(sender.name, message)
        elif isinstance(message, m.Winner) and message.terms == self.terms and sender.name == self.terms.recipient:
            self._winner = message
        elif isinstance(message, m.Followed) and (sender.name, message.round) == (self.verifier, self.round):
            self._verified = unseal_from(self.party.identity, message.job_id, self.round, message.sealed, Opened).total

    def missing(self) -> list[str]:
        if silent := _without(self.roster.sites, self.receipts):
            return silent
        if self._selecting and self._winner is None:
            return [self.terms.recipient]
        holders = [] if self._selecting else self._fusion.awaited()
        return holders or ([self.verifier] if self.verifier and self._verified is None else [])

    def total(self) -> Floats:
        total = np.array([self._winner.index] if self._winner else self._fusion.open(), np.float64)
        if self._verified is None:
            return total
        if not same_sum(total, self._verified, approximate=self.terms.shape.scheme == "ckks"):
            raise JobError(
                f"The verifier {self.verifier} opened another sum than the aggregator in round {self.round}."
            )
        return self._verified  # a search would magnify even the difference between two CKKS openings

    def checks(self) -> Checks:
        return (self._winner.checks or Checks()) if self._winner else self._fusion.checks()


def _without(names: Iterable[str], answered: Container[str]) -> list[str]:
    return [name for name in names if name not in answered]
