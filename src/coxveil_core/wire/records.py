"""What parties sign to keep: ledger entries, which double as receipts, and key holders' decryption logs.

A signed record is one line of JSON, so an auditor can read the very bytes that were signed.
"""

import math
from typing import Annotated, Any, ClassVar, TypeVar

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType

from coxveil_core.crypto.identity import Identity, digest, signed_by
from coxveil_core.errors import RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.allotment import StepSpending
from coxveil_core.kernel.mechanisms import Charged, Mechanism, cost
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
        if not isinstance(mechanism, Charged):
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


class Trust(Struct, frozen=True, order=True, forbid_unknown_fields=True, omit_defaults=True):
    """The assumption behind a price: of a round's `sites`, this many keep their noise secret.

    `sites` is 0 for spending that version 0.1.0 handed on without saying which studies it came from.
    """

    sites: Annotated[int, Meta(ge=0)]
    honest_sites: Annotated[int, Meta(ge=1)]
    absent_sites: Annotated[int, Meta(ge=0)] = 0
    """How many more the study had, which the job's roster left out."""

    def is_peer_of(self, other: "Trust") -> bool:
        """Whether any one policy gives both the same count of honest sites."""
        return (self.sites, self.absent_sites) == (other.sites, other.absent_sites)


class _Event(Struct, frozen=True, tag_field="kind", forbid_unknown_fields=True):
    pass


class Creation(_Event, frozen=True, tag="creation"):
    """The first entry of a ledger. `carried` is the last entry that the site signed under its previous identity."""

    carried: str = ""
    trust: tuple[Trust, ...] = ()
    studies: dict[str, Rho] = {}
    """What each study has spent, by its id."""


class Release(_Event, frozen=True, tag="release", kw_only=True):
    """One contribution left the site. `job_totals`, `analyst_rho` and `study_rho` are sums that include it.

    `units` and `trust` list every unit of privacy and every assumption in the ledger so far, so that one receipt
    can restore them. They and the keys are empty in entries by the first release of Coxveil.
    """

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
    analyst_key: str = ""
    selector: str = ""
    """That of the study, if the site trusts it."""
    selector_key: str = ""
    units: tuple[str, ...] = ()
    trust: tuple[Trust, ...] = ()
    job_digest: str = ""
    """That of the signed job which the site admitted."""
    steps: dict[str, StepSpending] = {}
    """What each step of a plan has spent so far."""
    study_rho: Rho | None = None
    verifier: str | UnsetType = UNSET
    """The key holder who countersigned the request."""
    absent_sites: Annotated[int, Meta(ge=0)] = 0
    """Those of the study that the job's roster left out. `sites` and `honest_sites` count only the roster."""

    @property
    def priced_at(self) -> Trust:
        return Trust(self.sites, self.honest_sites, self.absent_sites)


class Repricing(_Event, frozen=True, tag="repricing"):
    """The policy trusts fewer sites. Each pair is an earlier assumption, and the count that replaces its own."""

    lowered: tuple[tuple[Trust, Annotated[int, Meta(ge=1)]], ...]


class Voiding(_Event, frozen=True, tag="voiding"):
    """The operator declares that the ε spent does not hold for a patient. It counts as an unprotected release."""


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
    trust: tuple[Trust, ...] = ()
    studies: dict[str, Rho] = {}


class Question(_Event, frozen=True, tag="question", kw_only=True):
    """The site took a job on, or `held` it for approval. `signed` is the analyst's envelope, and `options` its JSON."""

    study: str
    study_name: str
    job: str
    analyst: str
    analysis: str
    options: str
    columns: tuple[str, ...]
    rho: Rho | None
    held: bool
    job_digest: str
    signer: Card
    signed: bytes


class Decision(_Event, frozen=True, tag="decision", kw_only=True):
    """A person at the site approved or denied a job that was held."""

    study: str
    job: str
    analyst: str
    approved: bool
    person: str
    reason: str


class PolicyChange(_Event, frozen=True, tag="policy"):
    """The policy from here on, without its data source and layout."""

    policy: dict[str, Any]


class Reload(_Event, frozen=True, tag="reload"):
    """The operator had the site read its data again. Whether the rows differ is a fact about them, and is not said."""


Note = Question | Decision | PolicyChange | Reload
"""Events that spend nothing."""
Event = Creation | Release | Repricing | Voiding | Screening | Retirement | Recovery | Note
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


def policy_changes(before: dict[str, Any], after: dict[str, Any], prefix: str = "") -> list[str]:
    """One line for each setting that differs between two recorded policies."""
    lines = []
    for key in before | after:
        old, new = before.get(key), after.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            lines += policy_changes(old, new, f"{prefix}{key}.")
        elif old != new:
            lines.append(f"{prefix}{key}: {_setting(old)} → {_setting(new)}")
    return lines


def _setting(value: object) -> str:
    return "not set" if value is None else msgspec.json.encode(value).decode().removesuffix(".0")


def is_entry_of(card: Card, line: str) -> bool:
    try:
        read_record(line, Entry, card)
    except RefusalError:
        return False
    return True
