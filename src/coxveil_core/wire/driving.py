"""Running a job's driver the same way at the aggregator and at the verifier."""

from collections.abc import Callable, Collection
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.crypto.identity import digest
from coxveil_core.engine.analysis import encode_result
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.kernel.query import Query
from coxveil_core.study.study import Roster
from coxveil_core.wire.capacity import capacity
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.jobs import Task
from coxveil_core.wire.messages import Job, Request, Reserved


@dataclass(frozen=True)
class Agreement:
    """What the sites' policies settled when they reserved the job."""

    honest_sites: int
    has_selector: bool

    @classmethod
    def of(cls, replies: Collection[Reserved]) -> "Agreement":
        return cls(min(one.honest_sites for one in replies), all(one.accepts_selector for one in replies))


def seed_of(job: Signed[Job]) -> bytes:
    """It follows from the signed job, so that the aggregator cannot try seeds until it likes the result."""
    return digest("seed", job.digest)


def request_for(job: Job, round_: int, query: Query, roster: Roster) -> Request:
    recipient = (roster.selector or "") if isinstance(query.mechanism, Selection) else roster.aggregator
    return Request(job.id, round_, query, recipient)


def drive(
    job: Job,
    task: Task,
    roster: Roster,
    agreement: Agreement,
    seed: bytes,
    ask: Callable[[Query], Floats],
    report: Callable[[str], None] = lambda _text: None,
) -> bytes:
    """The result, as JSON. `roster` is the whole study's, by which sites limit a round's size."""
    scope, rng = task.root.scope, np.random.default_rng(int.from_bytes(seed, "big"))
    sums = Sums(scope, ask, rng, job.rho or 0.0, agreement.honest_sites, agreement.has_selector, report)
    sums.steps, sums.capacity = task.needs.steps, capacity(roster, WIDEST)
    sums.fits = lambda query: query.slots(len(scope.sites)) <= capacity(roster, query.width, task.scheme)
    return encode_result(task.analysis.drive(sums, task.options))
