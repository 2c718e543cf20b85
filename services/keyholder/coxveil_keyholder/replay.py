"""The verifier's own run of one job, on a thread of its own. It signs only what its driver asks or returns."""

import queue
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.engine import replay, scrutiny
from coxveil_core.engine.outcome import Checks
from coxveil_core.errors import CoxveilError, RefusalError
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.kernel.query import Query
from coxveil_core.storage import StorageError
from coxveil_core.study.study import Roster, Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.driving import Agreement, drive, request_for, seed_of
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.job_thread import JobThread
from coxveil_core.wire.jobs import Task, require_current, task_of
from coxveil_core.wire.partials import Fusion
from coxveil_core.wire.party import Party, log
from coxveil_core.wire.rosters import roster_of
from coxveil_core.wire.verification import Opened, result_digest, seal_for, unseal_from
from coxveil_keyholder.transcripts import Transcripts


@dataclass(frozen=True)
class Engagement:
    """All that a driver starts from. `key` is the aggregator's word, but a wrong one gives terms that no site has."""

    job: Signed[m.Job]
    task: Task
    roster: Roster
    agreement: Agreement
    key: bytes

    @classmethod
    def of(cls, engage: m.Engage, study: Study) -> "Engagement":
        job = envelope.verify(engage.job, study, m.Job)
        require_current(job.message)
        roster = roster_of(job.message, study)
        replies = [envelope.verify(data, study, m.Reserved) for data in engage.reservations]
        reserved = {one.sender.name: one.message for one in replies if one.message.job_id == job.message.id}
        if engage.job_id != job.message.id or set(reserved) != set(roster.sites):
            raise RefusalError("verification", "It was not shown every site's reservation for this job.")
        return cls(job, task_of(job.message, study), roster, Agreement.of(reserved.values()), engage.key)


class _StopError(BaseException):
    """Unwinds a driver, whatever it catches."""


class Replay(JobThread):
    def __init__(self, party: Party, transcripts: Transcripts, engagement: Engagement) -> None:
        self._id = engagement.job.message.id
        super().__init__(f"replay-{self._id[:8]}")
        self._party, self._transcripts, self._engagement = party, transcripts, engagement
        self._round, self._checks = 0, Checks()

    def run(self) -> None:
        try:
            self._conclude(self._result())
        except StorageError as error:
            log.error("the replay of job %s is paused: %s", self._id, error)
        except _StopError:
            pass

    def _result(self) -> bytes:
        it = self._engagement
        try:
            return drive(it.job.message, it.task, self._party.roster, it.agreement, seed_of(it.job), self._ask)
        except StorageError:
            raise
        except Exception as error:
            if not isinstance(error, CoxveilError):
                log.exception("the replay of job %s crashed", self._id)
            # The error may quote sums, which the broker must not see.
            self._object_to_all(f"Its own run of the analysis failed after round {self._round}.")

    def _ask(self, query: Query) -> Floats:
        self._round += 1
        it, stored = self._engagement, self._transcripts.round(self._id, self._round)
        if stored is not None and scrutiny.request_difference(query, stored.query, it.task.root):
            self._object_to_all("It has restarted, and now computes differently. Submit the job again.")
        sent = self._review(query) if stored is None else stored.query
        total, checks = self._open(sent) if stored is None or stored.total is None else (stored.total, stored.checks)
        self._checks = self._checks.plus(checks)
        return replay.regridded(total, query, sent, len(it.roster.sites))

    def _review(self, ours: Query) -> Query:
        while True:
            if not isinstance(asked := self._next_question(), m.Review) or asked.round != self._round:
                self._object(asked.round, f"The aggregator skipped round {self._round}.")
            elif difference := scrutiny.request_difference(ours, asked.query, self._engagement.task.root):
                self._object(asked.round, f"Round {asked.round} differs from its own in its {difference}.")
            else:
                self._transcripts.begin_round(self._id, asked.round, asked.query)
                self._countersign(asked)
                return asked.query

    def _open(self, sent: Query) -> tuple[Floats, Checks]:
        terms = self._terms(self._round, sent)
        total, checks = self._drawn(terms) if isinstance(sent.mechanism, Selection) else self._fused(terms)
        self._transcripts.save_round(self._id, self._round, total, checks)
        self._acknowledge(self._round, total)
        return total, checks

    def _drawn(self, terms: m.Terms) -> tuple[Floats, Checks]:
        while True:
            if (signed := self._while_opening()) is None or signed.sender.name != terms.recipient:
                continue
            if isinstance(winner := signed.message, m.Winner) and winner.terms == terms:
                return np.array([winner.index], np.float64), winner.checks or Checks()

    def _fused(self, terms: m.Terms) -> tuple[Floats, Checks]:
        fusion = Fusion(self._party.identity, self._engagement.roster, terms, self._party.absent)
        while fusion.awaited():
            signed = self._while_opening(fusion.due)
            if signed and isinstance(partial := signed.message, m.Partial) and partial.terms.round == terms.round:
                with self._counting_refusals():
                    fusion.add(signed.sender.name, partial)
        try:
            return fusion.open().astype(np.float64), fusion.checks()
        except RefusalError as refusal:
            self._object(terms.round, str(refusal))
            self._object_to_all(str(refusal))

    def _while_opening(self, until: float | None = None) -> Signed[m.Message] | None:
        signed = self._next(until)
        if signed is not None and isinstance(asked := signed.message, m.Review | m.Conclude):
            self._object(asked.round, f"The aggregator went on before round {self._round} was opened.")
        return signed

    def _conclude(self, ours: bytes) -> NoReturn:
        while True:
            asked = self._next_question()
            if isinstance(asked, m.Review) or asked.round != self._round:
                self._object(asked.round, f"Its own run of the analysis ended with round {self._round}.")
                continue
            with self._counting_refusals():
                result, salt = unseal_from(self._party.identity, self._id, 0, asked.sealed, tuple[bytes, bytes])
                if place := scrutiny.result_difference(ours, result):
                    self._object(asked.round, f"The aggregator's {place[:200]} differs from its own.")
                    continue
                signed = result_digest(self._engagement.job.data, result, salt)
                self._reply(m.Endorsement(self._id, signed, self._round, self._checks))

    def _object_to_all(self, cause: str) -> NoReturn:
        while True:
            self._object(self._next_question().round, cause)

    def _next_question(self) -> m.Review | m.Conclude:
        while True:
            if (signed := self._next()) is not None and isinstance(signed.message, m.Review | m.Conclude):
                return signed.message

    def _next(self, until: float | None = None) -> Signed[m.Message] | None:
        """None if the time is up, or if the message was a repeat that the transcript could answer."""
        left = self._engagement.job.message.expires - time.time()
        try:
            signed = self._inbox.get(timeout=max(0, left if until is None else min(left, until - time.monotonic())))
        except queue.Empty:
            signed = None
        if self._interrupted or left <= 0:
            raise _StopError
        if signed is None or not isinstance(asked := signed.message, m.Review | m.Remind):
            return signed
        if (stored := self._transcripts.round(self._id, asked.round)) is None:
            return signed
        if isinstance(asked, m.Remind):
            if stored.total is not None:
                self._acknowledge(asked.round, stored.total)
        elif asked.query == stored.query:
            self._countersign(asked)
        else:
            self._object(asked.round, f"It has already countersigned another request for round {asked.round}.")
        return None

    def _terms(self, round_: int, query: Query) -> m.Terms:
        it = self._engagement
        request = request_for(it.job.message, round_, query, it.roster)
        return m.Terms.of(request, self._party.study.fingerprint, len(it.roster.sites), it.job.digest, it.key)

    def _countersign(self, review: m.Review) -> None:
        self._reply(m.Countersignature(self._id, self._terms(review.round, review.query).digest))

    def _acknowledge(self, round_: int, total: Floats) -> None:
        aggregator = self._party.roster.cards[self._party.roster.aggregator]
        self._reply(m.Followed(self._id, round_, seal_for(aggregator, self._id, round_, Opened(total))))

    def _object(self, round_: int, cause: str) -> None:
        self._party.count(RefusalError("verification", f"Job {self._id}. {cause}"))
        self._reply(m.Refused(self._id, round_, "verification", cause))

    def _reply(self, message: m.Message) -> None:
        self._party.offer(self._party.roster.aggregator, message)

    @contextmanager
    def _counting_refusals(self) -> Iterator[None]:
        try:
            yield
        except RefusalError as refusal:
            self._party.count(refusal)
