"""What parties sign to keep: ledger entries, which double as receipts, and key holders' decryption logs.

A signed record is one line of JSON, so an auditor can read the very bytes that were signed.
"""

import math
from typing import Annotated, ClassVar, TypeVar

import msgspec
from msgspec import Meta, Struct

from coxveil_core.crypto.identity import Identity, digest, signed_by
from coxveil_core.errors import RefusalError
from coxveil_core.privacy import zcdp
from coxveil_core.privacy.mechanisms import Mechanism, Protected, cost
from coxveil_core.study.study import Card

Count = Annotated[int, Meta(ge=0, le=2**62)]
Rho = Annotated[float, Meta(ge=0, le=1e30)]
Delta = Annotated[float, Meta(gt=0, lt=1)]


class Record(Struct, frozen=True, forbid_unknown_fields=True):
    purpose: ClassVar[str]


class Totals(Struct, frozen=True, forbid_unknown_fields=True):
    """`rho_alone` is the spending if every other site reveals its noise, and None once that has no bound."""

    queries: Count = 0
    unprotected: Count = 0
    rho: Rho = 0.0
    rho_alone: Rho | None = 0.0

    @classmethod
    def of_release(cls, mechanism: Mechanism, honest_sites: int) -> "Totals":
        if not isinstance(mechanism, Protected):
            return cls(queries=1, unprotected=1)
        alone = cost(mechanism, 1)
        return cls(1, 0, cost(mechanism, honest_sites), alone if math.isfinite(alone) else None)

    def plus(self, other: "Totals") -> "Totals":
        alone = None if self.rho_alone is None or other.rho_alone is None else zcdp.add(self.rho_alone, other.rho_alone)
        queries, unprotected = self.queries + other.queries, self.unprotected + other.unprotected
        return Totals(queries, unprotected, zcdp.add(self.rho, other.rho), alone)

    def at_least(self, other: "Totals") -> "Totals":
        alone = None if self.rho_alone is None or other.rho_alone is None else max(self.rho_alone, other.rho_alone)
        queries, unprotected = max(self.queries, other.queries), max(self.unprotected, other.unprotected)
        return Totals(queries, unprotected, max(self.rho, other.rho), alone)

    def covers(self, other: "Totals") -> bool:
        return self.at_least(other) == self

    def epsilon(self, delta: float) -> float | None:
        """None means no guarantee."""
        return None if self.unprotected else zcdp.epsilon_of(self.rho, delta)

    def epsilon_alone(self, delta: float) -> float | None:
        return None if self.unprotected or self.rho_alone is None else zcdp.epsilon_of(self.rho_alone, delta)


class _Event(Struct, frozen=True, tag_field="kind", forbid_unknown_fields=True):
    pass


class Creation(_Event, frozen=True, tag="creation"):
    """The first entry of a ledger. `carried` is the last entry that the site signed under its previous identity."""

    carried: str = ""


class Release(_Event, frozen=True, tag="release", kw_only=True):
    """One contribution left the site. `job_totals` and `analyst_rho` are running sums that include it."""

    study: str
    fingerprint: str
    job: str
    analyst: str
    analysis: str
    round: int
    request: str
    contribution: str
    statistic: str
    mechanism: Mechanism
    sites: Annotated[int, Meta(ge=1)]
    honest_sites: Annotated[int, Meta(ge=1)]
    charge: Totals
    job_totals: Totals
    analyst_rho: Rho


class Screening(_Event, frozen=True, tag="screening"):
    """An unprotected round failed on the rows, as for too small a cohort. That is an exact fact, so it voids ε too."""

    study: str
    job: str
    analyst: str


class Retirement(_Event, frozen=True, tag="retirement"):
    """The spending went on to the ledger of a new identity, whose signing key is `heir`. This one serves no more."""

    heir: str = ""


class Recovery(_Event, frozen=True, tag="recovery"):
    """Entries were lost. The ledger goes on from these receipts of its own, which key holders had kept."""

    receipts: tuple[str, ...]


Event = Creation | Release | Screening | Retirement | Recovery
SCREENING_CHARGE = Totals(unprotected=1)


class Entry(Record, frozen=True, kw_only=True):
    purpose: ClassVar[str] = "ledger-entry"
    format: int = 1
    site: str
    dataset: str
    sequence: Count
    previous: str
    time: float
    event: Event
    totals: Totals
    epsilon: float | None
    epsilon_alone: float | None
    epsilon_budget: float
    delta: Delta


class Decryption(Record, frozen=True, kw_only=True):
    """A key holder helped to open one sum. `receipts` gives the sequence and digest of each site's entry."""

    purpose: ClassVar[str] = "decryption"
    format: int = 1
    holder: str
    sequence: Count
    previous: str
    time: float
    study: str
    job: str
    round: int
    request: str
    recipient: str
    receipts: dict[str, tuple[int, str]]


class Standing(Struct, frozen=True):
    """A site's spending as of ledger entry `sequence`."""

    site: str
    dataset: str
    sequence: Count
    totals: Totals
    epsilon_budget: float
    delta: Delta

    @classmethod
    def of(cls, entry: Entry) -> "Standing":
        return cls(entry.site, entry.dataset, entry.sequence, entry.totals, entry.epsilon_budget, entry.delta)

    @property
    def queries(self) -> int:
        return self.totals.queries

    @property
    def unprotected_releases(self) -> int:
        return self.totals.unprotected

    @property
    def rho_spent(self) -> float:
        return self.totals.rho

    @property
    def epsilon_spent(self) -> float:
        """Infinite once there is an unprotected release."""
        epsilon = self.totals.epsilon(self.delta)
        return math.inf if epsilon is None else epsilon


class _Line(Struct, forbid_unknown_fields=True):
    record: msgspec.Raw
    signature: Annotated[str, Meta(pattern=r"\A[0-9a-f]{128}\Z")]


R = TypeVar("R", bound=Record)


def sign_record(identity: Identity, record: Record) -> str:
    body = msgspec.json.encode(record)
    return msgspec.json.encode(_Line(msgspec.Raw(body), identity.sign(digest(record.purpose, body)).hex())).decode()


def read_record(line: str, kind: type[R], signer: Card | None) -> tuple[R, str]:
    """The record and its digest. Pass no `signer` only for a line that was checked before it was stored."""
    try:
        signed = msgspec.json.decode(line, type=_Line)
        record = msgspec.json.decode(signed.record, type=kind)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise RefusalError("receipt", f"A signed record is malformed: {error}") from error
    hashed = digest(kind.purpose, bytes(signed.record))
    if signer is not None and not signed_by(signer, hashed, bytes.fromhex(signed.signature)):
        raise RefusalError("signature", f"A record does not bear the signature of {signer.name}.")
    return record, hashed.hex()


def is_entry_of(card: Card, line: str) -> bool:
    try:
        read_record(line, Entry, card)
    except RefusalError:
        return False
    return True
