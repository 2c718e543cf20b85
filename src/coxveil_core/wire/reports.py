"""What the aggregator tells an analyst, inside a sealed `Report`."""

from typing import Literal

from msgspec import Struct

from coxveil_core.crypto.identity import digest
from coxveil_core.engine.outcome import Checks

State = Literal["waiting", "running", "done", "failed", "cancelled"]
FINAL: tuple[State, ...] = ("done", "failed", "cancelled")


class JobSummary(Struct, frozen=True):
    id: str
    analysis: str
    state: State
    issued: float
    expires: float
    rounds: int


class Assurance(Struct, frozen=True):
    """The aggregator's own `checks`, and the verifier's signed `endorsement` of the result with this `salt`."""

    checks: Checks = Checks()
    endorsement: bytes = b""
    salt: bytes = b""


class JobNews(Struct, frozen=True, tag=True):
    """`note` is the latest progress, or the cause of a failure. `result` is JSON, and `job` the signed job."""

    summary: JobSummary
    note: str
    job: bytes = b""
    result: bytes = b""
    receipts: tuple[str, ...] = ()
    finished: float = 0.0
    assurance: Assurance | None = None


class JobList(Struct, frozen=True, tag=True):
    jobs: tuple[JobSummary, ...]


class Declined(Struct, frozen=True, tag=True):
    cause: str


class Relayed(Struct, frozen=True, tag=True):
    """A party's own signed `Presence` or `Verdict`, so that the aggregator cannot misstate a budget."""

    presence: bytes


Content = JobNews | JobList | Declined | Relayed


def report_context(fingerprint: str, nonce: str) -> bytes:
    return digest("report", fingerprint.encode(), nonce.encode())
