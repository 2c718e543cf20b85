"""One job on a thread of its own. After a restart its driver runs again over the stored sums, and carries on."""

import queue
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from coxveil_aggregator.phases import KeyPhase, Phase, ReservePhase, RoundPhase, VersionPhase
from coxveil_aggregator.store import JobStore
from coxveil_aggregator.verifying import EndorsePhase, EngagePhase, ReviewPhase
from coxveil_core.arrays import Floats
from coxveil_core.crypto.identity import digest
from coxveil_core.engine import replay
from coxveil_core.errors import CoxveilError, JobError, RefusalError
from coxveil_core.kernel.query import Query
from coxveil_core.storage import StorageError
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.driving import drive, request_for
from coxveil_core.wire.job_thread import JobThread
from coxveil_core.wire.jobs import require_current, task_of
from coxveil_core.wire.party import Party, log

_FIRST_RETRY_SECONDS = 2.0
_LAST_RETRY_SECONDS = 10.0
_NOTE_SECONDS = 0.25
P = TypeVar("P", bound=Phase)


class _InterruptedError(BaseException):
    """Unwinds a driver, whatever it catches, when its job is cancelled or the aggregator stops."""


class Run(JobThread):
    def __init__(
        self,
        party: Party,
        store: JobStore,
        job_id: str,
        turns: threading.Semaphore,
        announce: Callable[[str], None],
        on_round: Callable[[float], None],
    ) -> None:
        """`announce` is called with the job's id whenever there is news of it."""
        super().__init__(f"job-{job_id[:8]}")
        self._party, self._store, self._id = party, store, job_id
        self._turns, self._announce, self._on_round = turns, announce, on_round
        self._round, self._noted = 0, 0.0
        self.note = ""

    def run(self) -> None:
        try:
            try:
                self._store.finish(self._id, "done", "", self._result())
            except StorageError:
                raise
            except CoxveilError as error:
                self._store.finish(self._id, "failed", str(error))
            except Exception as error:
                log.exception("job %s crashed", self._id)
                self._store.finish(self._id, "failed", f"The analysis crashed: {error!r}.")
            self._announce(self._id)
        except StorageError as error:
            log.error("job %s is paused: %s", self._id, error)
        except _InterruptedError:
            pass

    def _result(self) -> bytes:
        party, store = self._party, self._store
        try:
            self._job = envelope.verify(store.signed(self._id), party.study, m.Job)
        except RefusalError as error:
            raise JobError("The study was amended while the job was open. Submit it again.") from error
        job = self._job.message
        task = task_of(job, party.study)
        self._sites, self._tells_rounds = task.sites, not task.root.allotted
        agreement = store.agreement(self._id)
        if agreement is None:
            require_current(job)
        self._keys = KeyPhase(party, self._job, task.scheme)
        if agreement is None:
            self._keys.ask()
            versions = self._await(VersionPhase(party, self._job), beside=self._keys)
            if self._keys.missing():
                self._await(self._keys)
            reserved = self._await(ReservePhase(party, self._job, self._keys))
            agreement = reserved.agreement
            for phase in (versions, self._keys):
                phase.needs_selector = task.needs.selects and agreement.has_selector
                if phase.missing():
                    self._await(phase)
            if party.roster.verifier:
                self._await(EngagePhase(party, self._job, reserved.reservations, digest("joint-key", self._keys.key)))
            store.start(self._id, agreement)
        while not self._turns.acquire(timeout=0.2):
            self._require_alive("its turn behind other jobs.")
        try:
            result = drive(job, task, party.roster, agreement, store.seed(self._id), self._ask, self._report)
        finally:
            self._turns.release()
        if party.roster.verifier:
            self._endorse(result)
        return result

    def _endorse(self, result: bytes) -> None:
        endorsed = self._await(EndorsePhase(self._party, self._job, self._round, result))
        self._store.save_endorsement(self._id, endorsed.reply, endorsed.salt)

    def _ask(self, query: Query) -> Floats:
        self._round += 1
        sites, sent = len(self._sites), self._store.sent(self._id, self._round, query)
        if sent is None:
            return self._open(query)
        if sent.query is None or not replay.agree(query, sent.query, sites):
            raise JobError("The job cannot resume, as the aggregator now computes differently. Submit it again.")
        # Sites answer a round only once, so an unfinished one is asked again in the very bytes that were sent.
        return replay.regridded(self._open(sent.query) if sent.total is None else sent.total, query, sent.query, sites)

    def _open(self, query: Query) -> Floats:
        if self._round > self._job.message.rounds:
            raise JobError(f"The analysis did not finish within its {self._job.message.rounds} rounds.")
        if self._keys.missing():
            self._await(self._keys)
        roster, started = self._party.roster, time.monotonic()
        request = request_for(self._job.message, self._round, query, roster)
        phase = RoundPhase(self._party, self._job, request, digest("joint-key", self._keys.key))
        if not self._store.begin_round(self._id, self._round, query):
            raise _InterruptedError
        if roster.verifier:
            phase.countersign(self._await(ReviewPhase(self._party, self._job, request, phase.terms)).reply)
        total, checks = self._await(phase).total(), phase.checks()
        for holder in checks.faulty:
            self._party.count(RefusalError("fusion", f"The partial decryption of {holder} was wrong, and outvoted."))
        receipts = tuple(phase.receipts[site] for site in self._sites)
        self._store.save_round(self._id, self._round, total, receipts, phase.standings, checks)
        self._on_round(time.monotonic() - started)
        if self._tells_rounds and time.monotonic() - self._noted > 2.0:  # the driver is keeping quiet
            self._report(f"Round {self._round} done")
        return total

    def _await(self, phase: P, beside: Phase | None = None) -> P:
        """Ask again whenever the phase has made no progress for a while. One `beside` it hears what comes meanwhile."""
        phase.ask()
        pause = _FIRST_RETRY_SECONDS + phase.patience
        retry, woken = time.monotonic() + pause, False
        while missing := phase.missing():
            self._require_alive(phase.waiting_for(missing))
            wake = retry if woken or phase.due is None else min(retry, phase.due)
            try:
                signed = self._inbox.get(timeout=max(0.0, min(wake - time.monotonic(), self._seconds_left())))
            except queue.Empty:
                if wake < retry:
                    woken = True
                elif self._seconds_left() > 0:
                    self._report(f"Waiting for {phase.waiting_for(missing)}")
                    phase.ask()
                    pause = min(1.5 * pause, _LAST_RETRY_SECONDS + phase.patience)
                    retry = time.monotonic() + pause
                continue
            try:
                if signed is not None:
                    phase.hear(signed)
                    if beside is not None:
                        beside.hear(signed)
            except RefusalError as refusal:
                self._party.count(refusal)
            if phase.missing() != missing:
                retry = time.monotonic() + pause
        return phase

    def _seconds_left(self) -> float:
        return self._job.message.expires - time.time()

    def _require_alive(self, waiting_for: str) -> None:
        if self._interrupted:
            raise _InterruptedError
        if self._seconds_left() <= 0:
            raise JobError(f"The job's deadline passed while it was waiting for {waiting_for} See `coxveil status`.")

    def _report(self, text: str) -> None:
        self.note = text
        if time.monotonic() - self._noted >= _NOTE_SECONDS or self._round <= 20:
            self._noted = time.monotonic()
            self._announce(self._id)
