"""A finished job, as the analyst receives and stores it."""

from typing import Any

from msgspec import Struct

from coxveil_core.study.dictionary import Column
from coxveil_core.study.study import Card


class Privacy(Struct, frozen=True):
    """The guarantee of the ρ that the job fixed beforehand. `rho_spent` is the part that its rounds used."""

    epsilon: float
    delta: float
    rho: float
    rho_spent: float
    honest_sites: int
    epsilon_alone: float | None
    """The ε that holds if every other site reveals its noise, or None if there is no such bound."""


class Checks(Struct, frozen=True, forbid_unknown_fields=True):
    """How many rounds' decryptions more than t key holders vouched for, and who was outvoted in any."""

    rounds: int = 0
    faulty: tuple[str, ...] = ()

    def plus(self, other: "Checks") -> "Checks":
        return Checks(self.rounds + other.rounds, tuple(sorted({*self.faulty, *other.faulty})))

    def doubted_by(self, other: "Checks") -> "Checks":
        """The more cautious of two parties' accounts of the same rounds."""
        return Checks(min(self.rounds, other.rounds), self.plus(other).faulty)


class SiteReceipt(Struct, frozen=True):
    """A site's last ledger entry of the job. `signed` is that entry as the site signed it, in base64."""

    site: str
    dataset: str
    sequence: int
    digest: str
    queries: int
    unprotected_releases: int
    epsilon_spent: float | None
    """Of the whole data set, across all jobs. None once an unprotected release has voided the guarantee."""
    epsilon_budget: float
    delta: float
    signed: str


class Outcome(Struct, frozen=True, kw_only=True):
    """`options` and `result` are the analysis's own structs as plain JSON values. No `privacy` means no guarantee."""

    format: int = 1
    job: str
    study: str
    fingerprint: str
    sites: tuple[str, ...]
    analysis: str
    options: dict[str, Any]
    result: dict[str, Any]
    rounds: int
    privacy: Privacy | None
    receipts: tuple[SiteReceipt, ...]
    finished: float
    holders: tuple[str, ...] = ()
    threshold: int = 0
    embedded: bool = False
    """Whether all parties ran in the analyst's own process, on fresh ledgers."""
    version: str = ""
    selector: str = ""
    """The key holder whom the job allowed to see summed scores, if the sites' policies did too."""
    scheme: str = ""
    """The encryption that the job ran on, where that is known."""
    by_row: bool = False
    """Whether the sites protected single rows, having no id column that tells whose each is."""
    signed_job: str = ""
    """A plan's job as its analyst signed it, in base64. The receipts hold its digest."""
    signers: tuple[Card, ...] = ()
    """With it, the public keys of the analyst, the sites and any verifier."""
    columns: dict[str, Column] = {}
    """What the study says of the columns that the job read. A model needs them to code new patients."""
    rehearsed: bool = False
    """Whether it was run in the clear, on the analyst's own rows, and not by any site."""
    runs: "tuple[Run, ...]" = ()
    """Repeated rehearsals, in place of one result."""
    references: "tuple[Outcome, ...]" = ()
    """The exact results that the runs are compared with."""
    absent_sites: tuple[str, ...] = ()
    """Those of the study that the job's roster left out."""
    verifier: str = ""
    """The key holder who countersigned every request and this result."""
    checked_decryptions: Checks | None = None
    """By the aggregator's word, and by that of any verifier too. None if that was not recorded."""
    endorsement: str = ""
    """For a verified plan, the verifier's signature with its salt, in base64."""


class Run(Struct, frozen=True):
    """`epsilon` is the one asked for. `reference` is the place of the exact result on the same rows, if any."""

    epsilon: float
    outcome: Outcome
    reference: int | None
