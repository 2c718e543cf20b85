"""What a privacy officer sees and decides, by command or in the console. It reads no patient's row."""

import logging
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import msgspec

from coxveil_core.errors import InputError, RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope
from coxveil_core.wire.explanation import Explanation, explain
from coxveil_core.wire.jobs import task_of
from coxveil_core.wire.messages import Job
from coxveil_core.wire.records import Decision, Totals
from coxveil_site import repricing
from coxveil_site.bookings import Booking, Bookings
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Policy

_log = logging.getLogger(__name__)
MAX_PERSON, MAX_REASON = 300, 1000


@dataclass(frozen=True)
class Waiting:
    """A job that is held for approval. An ε of None means no guarantee, and each is at the policy's δ."""

    job: str
    study: str
    analyst: str
    analysis: str
    options: Any
    rho: float | None
    issued: float
    expires: float
    explanation: Explanation
    epsilon_spent: float | None
    epsilon_after: float | None
    epsilon_left: float
    """The largest job that its analyst could run afterwards."""
    objection: str
    """Why the site would refuse it even if it were approved."""

    @property
    def voids(self) -> bool:
        return self.rho is None


class Approvals:
    def __init__(self, ledger: Ledger, policy: Policy) -> None:
        self._ledger, self._policy, self._bookings = ledger, policy, Bookings(ledger, policy)

    def waiting(self, studies: Iterable[Study]) -> list[Waiting]:
        """Oldest first."""
        known = {study.fingerprint: study for study in studies}
        with self._ledger.db.snapshot():
            held = [job for job in self._bookings.in_state("held") if job.fingerprint in known]
            return sorted((self._described(job, known[job.fingerprint]) for job in held), key=lambda job: job.issued)

    def decide(self, job_id: str, *, approve: bool, person: str, reason: str = "") -> None:
        """The first decision stands. The analyst sees a denial's reason, and auditors see every reason and person."""
        person, reason = person.strip(), reason.strip()
        if not 0 < len(person) <= MAX_PERSON:
            raise InputError(f"Say who decides, in at most {MAX_PERSON} characters.")
        if len(reason) > MAX_REASON:
            raise InputError(f"A reason may have at most {MAX_REASON:,} characters.")
        with self._ledger.db.transaction():
            job = self._bookings.find(job_id)
            if job is not None and (earlier := self._ledger.noted(Decision, job_id)) is not None:
                raise InputError(f"The job {job_id} was already {_verb(earlier.approved)} by {earlier.person}.")
            if job is None or job.state != "held" or job.expires <= time.time():
                raise InputError(f"No job {job_id} is waiting for approval. See `coxveil approvals list`.")
            if not approve and not reason:
                raise InputError("Give a reason for the denial. The analyst will see it.")
            self._bookings.set_state(job_id, "approved" if approve else "denied")
            decision = Decision(
                study=job.study, job=job_id, analyst=job.analyst, approved=approve, person=person, reason=reason
            )
            self._ledger.note(decision, self._policy)
        _log.info("Job %s is %s by %r.", job_id, _verb(approve), person, extra={"party": self._ledger.identity.name})

    def _described(self, booking: Booking, study: Study) -> Waiting:
        signed, bookings = envelope.verify(booking.signed, study, Job), Bookings(self._ledger, self._policy, study)
        job, delta, objection = signed.message, self._policy.budget.delta, ""
        task, spent = task_of(job, study), repricing.totals(self._ledger, self._policy)
        try:
            self._policy.admit(study, self._ledger.identity.name, booking.analyst, task)
            bookings.require_affordable(signed)
        except RefusalError as refusal:
            objection = str(refusal)
        return Waiting(
            job=job.id,
            study=study.name,
            analyst=booking.analyst,
            analysis=job.analysis,
            options=msgspec.to_builtins(task.options),
            rho=job.rho,
            issued=job.issued,
            expires=job.expires,
            explanation=explain(task, job.rho, delta),
            epsilon_spent=spent.epsilon(delta),
            epsilon_after=None if job.rho is None else spent.plus(Totals(rho=job.rho)).epsilon(delta),
            epsilon_left=zcdp.affordable_epsilon(max(0.0, bookings.rho_left(booking.analyst) - booking.rho), delta),
            objection=objection,
        )


def _verb(approved: bool) -> str:
    return "approved" if approved else "denied"
