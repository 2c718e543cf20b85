"""A site's jobs, in the ledger's file so that a charge and its answer are one transaction."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from coxveil_core import limits
from coxveil_core.arrays import pack, unpack
from coxveil_core.errors import RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.study.study import Study
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.messages import Budget, Job
from coxveil_core.wire.records import SCREENING_CHARGE, Release, Screening, Totals
from coxveil_site import repricing
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Policy

State = Literal["held", "approved", "denied", "open", "closed"]
_LIVE = "state IN ('held', 'approved', 'open')"


@dataclass(frozen=True)
class Booking:
    """`spent.queries` is the last round answered. A closed job keeps its row, which is how a replay is known."""

    id: str
    digest: bytes
    study: str
    fingerprint: str
    analyst: str
    state: State
    rho: float
    expires: float
    spent: Totals
    extract: bytes
    signed: bytes


@dataclass(frozen=True)
class StoredAnswer:
    request: bytes
    receipt: str
    contribution: bytes


class Bookings:
    def __init__(self, ledger: Ledger, policy: Policy, study: Study | None = None) -> None:
        """With a `study`, its cap applies too."""
        self._ledger, self._policy, self._db, self._study = ledger, policy, ledger.db, study
        self._study_cap = None if study is None else policy.study_cap(study)

    def find(self, job_id: str) -> Booking | None:
        return next(iter(self._select("id = ?", job_id)), None)

    def in_state(self, state: State) -> list[Booking]:
        return self._select("state = ? AND expires > ?", state, time.time())

    def note(self, study: Study, job: Signed[Job], state: State, extract: bytes = b"") -> None:
        message = job.message
        if state != "closed" and len(self._select(f"{_LIVE} AND id != ?", message.id)) >= 4 * limits.OPEN_JOBS:
            raise RefusalError("limit", "It has too many open jobs. Wait for some to finish.")
        who = study.roster.id, study.fingerprint, job.sender.name
        rest = message.rho or 0.0, message.expires, pack(Totals()), extract, b"" if state == "closed" else job.data
        self._db.run(f"INSERT OR REPLACE INTO jobs VALUES ({'?, ' * 10}?)", message.id, job.digest, *who, state, *rest)

    def set_state(self, job_id: str, state: State) -> None:
        self._db.run("UPDATE jobs SET state = ? WHERE id = ?", state, job_id)

    def reserve(self, study: Study, job: Signed[Job], extract: bytes, key: bytes) -> None:
        with self._db.transaction():
            self.require_affordable(job)
            self.note(study, job, "open", extract)
            self._db.run("INSERT INTO job_keys VALUES (?, ?)", job.message.id, key)

    def require_affordable(self, job: Signed[Job]) -> None:
        rho, delta = job.message.rho, self._policy.budget.delta
        if rho is None:
            self._require_unprotected_left()
        elif rho > (left := self.rho_left(job.sender.name)):
            whose = "It has" if left == self.rho_left(None) else f"It allows {job.sender.name}"
            if self._study is not None and left == self._study_rho_left():
                whose = f"Its cap for {self._study.name} has"
            raise RefusalError(
                "budget",
                f"{whose} budget left for a job of ε = {zcdp.affordable_epsilon(left, delta):g} (ρ = {left:.4g}), "
                f"and this job needs ε = {zcdp.epsilon_of(rho, delta):.4g} (ρ = {rho:.4g}) at δ = {delta:g}.",
            )

    def budget(self, analyst: str | None, study: str) -> Budget:
        """It lists the open jobs of the study with this id, and of no other."""
        standing = repricing.standing(self._ledger, self._policy)
        jobs = tuple(job.id for job in self.in_state("open") if job.study == study)
        return Budget(standing, self.rho_reserved(), self.rho_left(analyst), self.unprotected_left(), jobs)

    def rho_reserved(self, analyst: str | None = None) -> float:
        return sum(job.rho - job.spent.rho for job in self.in_state("open") if analyst in (None, job.analyst))

    def rho_left(self, analyst: str | None) -> float:
        """For admitting jobs. `charge` checks each release again, rounding up."""
        with self._db.snapshot():
            left = self._policy.budget.rho - repricing.totals(self._ledger, self._policy).rho - self.rho_reserved()
            if analyst is not None:
                spent = repricing.analyst_rho(self._ledger, self._policy, analyst)
                left = min(left, self._policy.analyst_rho - spent - self.rho_reserved(analyst))
            return max(0.0, min(left, self._study_rho_left()))

    def _study_rho_left(self) -> float:
        if self._study is None or self._study_cap is None:
            return math.inf
        study_id = self._study.roster.id
        reserved = sum(job.rho - job.spent.rho for job in self.in_state("open") if job.study == study_id)
        return max(0.0, self._study_cap - repricing.study_rho(self._ledger, self._policy, study_id) - reserved)

    def study_rho_after(self, booking: Booking, charge: Totals) -> float:
        with self._db.snapshot():
            return zcdp.add(self._ledger.study_spending().totals().get(booking.study, 0.0), charge.rho)

    def unprotected_left(self) -> int | None:
        allowed = self._policy.unprotected
        return None if allowed is None else max(0, allowed.max_queries - self._ledger.head()[0].totals.unprotected)

    def key(self, job_id: str) -> bytes:
        return bytes(self._db.value("SELECT key FROM job_keys WHERE job = ?", job_id))

    def answer(self, job_id: str) -> StoredAnswer | None:
        """That of the job's latest round. Earlier rounds are over, and are never answered again."""
        rows = self._db.rows("SELECT request, receipt, contribution FROM answers WHERE job = ?", job_id)
        return StoredAnswer(*rows[0]) if rows else None

    def after(self, booking: Booking, charge: Totals) -> tuple[Totals, Totals, float]:
        """What the data set, the job and its analyst would have spent. Refuses a charge that one cannot afford."""
        totals, spent = self._ledger.head()[0].totals.plus(charge), booking.spent.plus(charge)
        analyst_rho = zcdp.add(self._ledger.analyst_rho(booking.analyst), charge.rho)
        if charge.unprotected:
            self._require_unprotected_left()
        elif spent.rho > booking.rho:
            raise RefusalError("budget", "The round would spend more than the job reserved.")
        elif totals.rho > self._policy.budget.rho or analyst_rho > self._policy.analyst_rho:
            raise RefusalError("budget", "The round would spend more than its policy now allows.")
        elif self._study_cap is not None and self.study_rho_after(booking, charge) > self._study_cap:
            raise RefusalError("budget", "The round would spend more than its policy now allows this study.")
        return totals, spent, analyst_rho

    def charge(
        self,
        booking: Booking,
        charge: Totals,
        describe: Callable[[Totals, float], Release],
        wrap: Callable[[str], StoredAnswer],
    ) -> StoredAnswer:
        """Commit the next round's ledger entry together with its answer, or neither.

        `describe` is given the job's and the analyst's new spending, and `wrap` the receipt.
        """
        with self._db.transaction():
            if self.find(booking.id) != booking or self._ledger.strays():
                raise RefusalError("replay", "The job or the ledger changed while this round was computed.")
            totals, spent, analyst_rho = self.after(booking, charge)
            answer = wrap(self._ledger.append(describe(spent, analyst_rho), totals, self._policy.budget))
            self._ledger.raise_analyst_rho(booking.analyst, analyst_rho)
            self._db.run("UPDATE jobs SET spent = ? WHERE id = ?", pack(spent), booking.id)
            row = booking.id, answer.request, answer.receipt, answer.contribution
            self._db.run("INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)", *row)
            return answer

    def grant_draw(self, job_id: str, round_: int, draw: str) -> bool:
        """Whether this is the round's only draw. That is on disk before the selector hears it."""
        with self._db.transaction():
            self._db.run("INSERT OR IGNORE INTO draws VALUES (?, ?, ?)", job_id, round_, draw)
            return bool(self._db.value("SELECT draw FROM draws WHERE job = ? AND round = ?", job_id, round_) == draw)

    def charge_screening(self, booking: Booking) -> None:
        """Record that an unprotected job failed on the rows, and end it, so that it cannot ask again."""
        with self._db.transaction():
            event = Screening(booking.study, booking.id, booking.analyst)
            self._ledger.append(event, self._ledger.head()[0].totals.plus(SCREENING_CHARGE), self._policy.budget)
            self.close(booking.id)

    def close(self, job_id: str) -> None:
        self._close("id = ?", job_id)

    def close_stale(self, study: Study) -> None:
        """Jobs past their deadline, and those signed for an earlier revision of this study."""
        self._close("expires <= ? OR (study = ? AND fingerprint != ?)", time.time(), study.roster.id, study.fingerprint)

    def close_all(self) -> None:
        self._close("1")

    def _close(self, condition: str, *arguments: object) -> None:
        """Frees what the jobs reserved and did not spend."""
        for job in self._select(f"{_LIVE} AND ({condition})", *arguments):
            with self._db.transaction():
                self._db.run("UPDATE jobs SET state = 'closed', signed = x'' WHERE id = ?", job.id)
                for table in ("answers", "job_keys", "draws", "step_accounts"):
                    self._db.run(f"DELETE FROM {table} WHERE job = ?", job.id)

    def _require_unprotected_left(self) -> None:
        if not self.unprotected_left():
            raise RefusalError("budget", "It has made all the unprotected releases that its policy allows.")

    def _select(self, condition: str, *arguments: object) -> list[Booking]:
        rows = self._db.rows(f"SELECT * FROM jobs WHERE {condition}", *arguments)
        return [replace(Booking(*row), spent=unpack(row[8], Totals)) for row in rows]
