"""A finished job, as the analyst receives and stores it."""

from typing import Any

from msgspec import Struct


class Privacy(Struct, frozen=True):
    """The guarantee of the ρ that the job fixed beforehand. `rho_spent` is the part that its rounds used."""

    epsilon: float
    delta: float
    rho: float
    rho_spent: float
    honest_sites: int
    epsilon_alone: float | None
    """The ε that holds if every other site reveals its noise, or None if there is no such bound."""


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
