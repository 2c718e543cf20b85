"""The analyst's end of the protocol: sign a job, follow it, and check what comes back."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, TypeVar

import msgspec

from coxveil.receipts import outcome_of
from coxveil_core import limits
from coxveil_core.analyses import registry
from coxveil_core.analyses.outcome import Outcome
from coxveil_core.arrays import unpack
from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import InputError, JobError, RefusalError
from coxveil_core.privacy import zcdp
from coxveil_core.study.study import Role, Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.jobs import scope_of
from coxveil_core.wire.reports import FINAL, Content, Declined, JobList, JobNews, JobSummary, Relayed, report_context
from coxveil_core.wire.transport import Mailbox, TransportError

Progress = Callable[[str], None]
C = TypeVar("C", JobNews, JobList)
_REPEAT_SECONDS = 2.0
_PATIENCE_SECONDS = 20.0


@dataclass(frozen=True)
class PartyStatus:
    """`clock_offset` is how many seconds the party's clock is ahead, beyond what the round trip explains."""

    name: str
    role: Role
    online: bool
    trouble: str = ""
    clock_offset: float | None = None
    budget: m.Budget | None = None


class Analyst:
    def __init__(self, identity: Identity, study: Study, mailbox: Mailbox, *, embedded: bool = False) -> None:
        self.identity, self.study, self._mailbox, self._embedded = identity, study, mailbox, embedded
        self._submitted: dict[str, float] = {}

    def close(self) -> None:
        self._mailbox.close()

    def submit(
        self,
        analysis: str,
        options: msgspec.Struct,
        *,
        epsilon: float | None = None,
        delta: float = zcdp.DEFAULT_DELTA,
        rho: float | None = None,
        deadline: float = 600.0,
    ) -> str:
        """Return the job's id once the aggregator has stored the job. `deadline` is in seconds from now."""
        zcdp.require_delta(delta)
        if epsilon is not None and rho is not None:
            raise InputError("Give the budget as ε or as ρ, not both.")
        job = self._draft(analysis, options, rho if epsilon is None else zcdp.rho_of(epsilon, delta), delta, deadline)
        # Giving up sooner would leave a job in the aggregator's queue that might still run, and spend.
        try:
            self._first(job, job.id, JobNews, deadline)
        except KeyboardInterrupt:
            cancel = envelope.sign(self.identity, self.study, m.Inquiry(job.id, "cancel", job.id))
            with suppress(TransportError):
                self._mailbox.send(self.study.roster.aggregator, cancel)
            raise
        self._submitted[job.id] = job.expires
        return job.id

    def follow(self, job: str, progress: Progress | None = None) -> Outcome:
        _require_id(job)
        until, note = max(self._submitted.pop(job, 0.0), time.time()) + _PATIENCE_SECONDS, ""
        for news in self._exchange(m.Inquiry(job, "job", job), job, lambda: until):  # noqa: B023
            if isinstance(news, Declined):
                raise JobError(news.cause)
            if not isinstance(news, JobNews):
                continue
            if news.summary.state == "done":
                return outcome_of(news, job, self.identity.card, self.study, embedded=self._embedded)
            if news.summary.state in FINAL:
                raise JobError(news.note)
            until = max(news.summary.expires, time.time()) + _PATIENCE_SECONDS
            if progress is not None and news.note not in ("", note):
                progress(note := news.note)
        raise self._silence(f" If it comes back, `coxveil jobs fetch {job}` says how the job ended.")

    def run(
        self,
        analysis: str,
        options: msgspec.Struct,
        *,
        epsilon: float | None = None,
        delta: float = zcdp.DEFAULT_DELTA,
        rho: float | None = None,
        deadline: float = 600.0,
        progress: Progress | None = None,
    ) -> Outcome:
        job = self.submit(analysis, options, epsilon=epsilon, delta=delta, rho=rho, deadline=deadline)
        return self.follow(job, progress)

    def jobs(self) -> tuple[JobSummary, ...]:
        """This analyst's latest jobs, newest first."""
        return self._inquire("jobs", "", JobList).jobs

    def cancel(self, job: str) -> JobSummary:
        _require_id(job)
        return self._inquire("cancel", job, JobNews).summary

    def status(self, wait: float = 5.0) -> list[PartyStatus]:
        """Every service, by its own fresh signed word. One that is silent for `wait` seconds counts as offline."""
        nonce, asked, roster = secrets.token_hex(16), time.time(), self.study.roster
        names = (roster.aggregator, *roster.sites, *roster.holders)
        heard: dict[str, PartyStatus] = {}
        for content in self._exchange(m.Inquiry(nonce, "presence"), nonce, lambda: asked + wait):
            if isinstance(content, Relayed):
                signed = envelope.verify(content.presence, self.study, m.Presence)
                card, presence = signed.sender, signed.message
                if presence.nonce == nonce and card.name not in heard:
                    offset = presence.time - min(max(presence.time, asked), time.time())
                    heard[card.name] = PartyStatus(
                        card.name, card.role, True, presence.trouble, offset, presence.budget
                    )
            if len(heard) == len(names):
                break
        return [heard.get(name) or PartyStatus(name, roster.cards[name].role, False) for name in names]

    def budget(self, wait: float = 5.0) -> dict[str, m.Budget | None]:
        """Each site's budget, or None if it is offline."""
        parties = self.status(wait)
        if not parties[0].online:
            raise self._silence()
        return {party.name: party.budget for party in parties if party.role == "site"}

    def _draft(self, analysis: str, options: msgspec.Struct, rho: float | None, delta: float, deadline: float) -> m.Job:
        """Check everything that can be checked without the sites."""
        found = registry.find(analysis)
        if found.private != (rho is not None):
            raise InputError(f"The analysis {analysis} {'needs an' if found.private else 'takes no'} ε.")
        if rho is not None and not 0 < rho <= 1e12:
            raise InputError(f"ρ must be a positive number, not {rho}.")
        if not 0 < deadline <= limits.JOB_SECONDS:
            raise InputError(f"The deadline must lie between 0 and {limits.JOB_SECONDS:,} seconds, not {deadline:g}.")
        plan, encoded = found.plan(scope_of(self.study), options), msgspec.json.encode(options)
        if len(encoded) > limits.OPTIONS_BYTES or plan.rounds > limits.ROUNDS:
            raise InputError(
                f"A job may have {limits.OPTIONS_BYTES:,} bytes of options and {limits.ROUNDS:,} rounds. Ask for less."
            )
        now = time.time()
        return m.Job(
            id=secrets.token_hex(16),
            analysis=analysis,
            options=encoded,
            statistics=tuple(statistic.name for statistic in found.statistics),
            rho=rho,
            delta=delta,
            rounds=plan.rounds,
            issued=now,
            expires=now + deadline,
        )

    def _inquire(self, topic: Literal["jobs", "cancel"], job: str, kind: type[C]) -> C:
        nonce = secrets.token_hex(16)
        return self._first(m.Inquiry(nonce, topic, job), nonce, kind, _PATIENCE_SECONDS)

    def _first(self, question: m.Message, nonce: str, kind: type[C], wait: float) -> C:
        until = time.time() + wait
        for content in self._exchange(question, nonce, lambda: until):
            if isinstance(content, Declined):
                raise JobError(content.cause)
            if isinstance(content, kind):
                return content
        raise self._silence()

    def _exchange(self, question: m.Message, nonce: str, until: Callable[[], float]) -> Iterator[Content]:
        """Yield the aggregator's answers, and ask again whenever it falls silent."""
        signed, repeat = envelope.sign(self.identity, self.study, question), 0.0
        while (now := time.time()) < until():
            if now >= repeat:
                repeat = now + _REPEAT_SECONDS
                with suppress(TransportError):
                    self._mailbox.send(self.study.roster.aggregator, signed)
            if (data := self._mailbox.receive(min(repeat, until()) - now)) is None:
                continue
            try:
                report = envelope.verify(data, self.study, m.Report).message
                if report.nonce != nonce:
                    continue
                opened = self.identity.unseal(report.sealed, report_context(self.study.fingerprint, nonce))
                content: Content = unpack(opened, Content)  # type: ignore[arg-type]
            except (RefusalError, msgspec.DecodeError):
                continue
            repeat = time.time() + _REPEAT_SECONDS
            yield content

    def _silence(self, advice: str = "") -> JobError:
        return JobError(
            f"The aggregator {self.study.roster.aggregator} did not answer. "
            f"It may be offline, or on another revision of the study: try `coxveil doctor`.{advice}"
        )


def _require_id(job: str) -> None:
    if len(job) != 32 or set(job) - set("0123456789abcdef"):
        raise InputError(f"{job[:80]!r} is not a job's id, which has 32 hexadecimal digits. See `coxveil jobs list`.")
