"""One job on a thread of its own. After a restart its driver runs again over the stored sums, and carries on."""

import queue
import threading
import time
from collections.abc import Callable
from typing import TypeVar

import msgspec
import numpy as np

from coxveil_aggregator.phases import KeyPhase, Phase, ReservePhase, RoundPhase
from coxveil_aggregator.store import JobStore
from coxveil_core.analyses.query import Query
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Floats, pack
from coxveil_core.crypto.identity import digest
from coxveil_core.errors import CoxveilError, JobError, RefusalError
from coxveil_core.privacy.mechanisms import Selection
from coxveil_core.storage import StorageError
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.jobs import require_current, scope_of, task_of
from coxveil_core.wire.party import Party, log

_FIRST_RETRY_SECONDS = 2.0
_LAST_RETRY_SECONDS = 10.0
_NOTE_SECONDS = 0.25
P = TypeVar("P", bound=Phase)


class _InterruptedError(BaseException):
    """Unwinds a driver, whatever it catches, when its job is cancelled or the aggregator stops."""


class Run(threading.Thread):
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
        super().__init__(name=f"job-{job_id[:8]}", daemon=True)
        self._party, self._store, self._id = party, store, job_id
        self._turns, self._announce, self._on_round = turns, announce, on_round
        self._inbox: queue.Queue[Signed[m.Message] | None] = queue.Queue()
        self._interrupted = False
        self._round, self._noted = 0, 0.0
        self.note = ""

    def deliver(self, signed: Signed[m.Message]) -> None:
        self._inbox.put(signed)

    def interrupt(self) -> None:
        self._interrupted = True
        self._inbox.put(None)

    def run(self) -> None:
        try:
            try:
                self._store.finish(self._id, "done", "", self._result())
            except StorageError:
                raise
            except CoxveilError as error:
                self._store.finish(self._id, "failed", f"{error}{self._spending()}")
            except Exception as error:
                log.exception("job %s crashed", self._id)
                self._store.finish(self._id, "failed", f"The analysis crashed: {error!r}.{self._spending()}")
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
        agreement = store.agreement(self._id)
        if agreement is None:
            require_current(job)
        self._keys = KeyPhase(party, self._job, task.scheme)
        if agreement is None:
            agreement = self._await(ReservePhase(party, self._job, self._await(self._keys))).agreement
            self._keys.needs_selector = task.plan.selects and agreement.has_selector
            if self._keys.missing():
                self._await(self._keys)
            store.start(self._id, agreement)
        rng = np.random.default_rng(store.seed(self._id))
        scope, rho = scope_of(party.study), job.rho or 0.0
        sums = Sums(scope, self._ask, rng, rho, agreement.honest_sites, agreement.has_selector, self._report)
        while not self._turns.acquire(timeout=0.2):
            self._require_alive("its turn behind other jobs.")
        try:
            return msgspec.json.encode(task.analysis.drive(sums, task.options), enc_hook=_plain)
        finally:
            self._turns.release()

    def _ask(self, query: Query) -> Floats:
        self._round += 1
        asked = digest("query", pack(query))
        if (stored := self._store.opened(self._id, self._round)) is not None:
            if stored[0] != asked:
                raise JobError("The job cannot resume, as the aggregator now computes differently. Submit it again.")
            return stored[1]
        if self._round > self._job.message.rounds:
            raise JobError(f"The analysis did not finish within its {self._job.message.rounds} rounds.")
        if self._keys.missing():
            self._await(self._keys)
        roster, started = self._party.roster, time.monotonic()
        recipient = (roster.selector or "") if isinstance(query.mechanism, Selection) else roster.aggregator
        request = m.Request(self._id, self._round, query, recipient)
        phase = self._await(RoundPhase(self._party, self._job, request, digest("joint-key", self._keys.key)))
        total = phase.total()
        receipts = tuple(phase.receipts[site] for site in roster.sites)
        self._store.save_round(self._id, self._round, asked, total, receipts, phase.standings)
        self._on_round(time.monotonic() - started)
        if time.monotonic() - self._noted > 2.0:  # the driver is keeping quiet
            self._report(f"Round {self._round} done")
        return total

    def _await(self, phase: P) -> P:
        """Ask again whenever the phase has made no progress for a while."""
        phase.ask()
        pause = _FIRST_RETRY_SECONDS
        retry = time.monotonic() + pause
        while missing := phase.missing():
            self._require_alive(phase.waiting_for())
            try:
                signed = self._inbox.get(timeout=max(0.0, min(retry - time.monotonic(), self._seconds_left())))
            except queue.Empty:
                if self._seconds_left() > 0:
                    self._report(f"Waiting for {phase.waiting_for()}")
                    phase.ask()
                    pause = min(1.5 * pause, _LAST_RETRY_SECONDS)
                    retry = time.monotonic() + pause
                continue
            try:
                if signed is not None:
                    phase.hear(signed)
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

    def _spending(self) -> str:
        return "" if self._store.agreement(self._id) else " Nothing was spent."


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"a result cannot hold a {type(value).__name__}")
