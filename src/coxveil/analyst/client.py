"""The analyst's end of the protocol: sign a job, follow it, and check what comes back."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import msgspec

from coxveil.analyst.arguments import checked
from coxveil.analyst.receipts import outcome_of
from coxveil.analyst.views.privacy import ceiling
from coxveil_core import limits
from coxveil_core.analyses import registry
from coxveil_core.arrays import unpack
from coxveil_core.crypto.identity import Identity
from coxveil_core.engine.outcome import Outcome
from coxveil_core.errors import InputError, JobError, RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.study.study import Role, Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.jobs import task_for
from coxveil_core.wire.pieces import Pieces
from coxveil_core.wire.protocol import MARK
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
        self._submitted: dict[str, m.Job] = {}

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
        progress: Progress | None = None,
        on_send: Callable[[str], None] | None = None,
        sites: Sequence[str] = (),
    ) -> str:
        """Return the job's id once the aggregator has stored the job. `deadline` is in seconds from now.

        `on_send` is given the id before anything is sent, since the aggregator may take long to answer. A private
        job runs on `sites` alone, if any are given.
        """
        zcdp.require_delta(delta)
        if epsilon is not None and rho is not None:
            raise InputError("Give the budget as ε or as ρ, not both.")
        rho = rho if epsilon is None else zcdp.rho_of(epsilon, delta)
        job = self._draft(analysis, options, rho, delta, deadline, sites)
        if on_send is not None:
            on_send(job.id)
        try:
            self._hand_over(job, progress or _quiet)
        except BaseException:
            # Copies of the job may wait in the aggregator's queue, where they would run later, and spend.
            self._withdraw(job, progress or _quiet)
            raise
        self._submitted[job.id] = job
        return job.id

    def follow(self, job: str, progress: Progress | None = None) -> Outcome:
        _require_id(job)
        sent, progress = self._submitted.pop(job, None), progress or _quiet
        until, note, rounds = max(sent.expires if sent else 0.0, time.time()) + _PATIENCE_SECONDS, "", None
        waiting = self._waiting(progress, f"for news of job {job}")
        for news in self._exchange(m.Inquiry(job, "job", job), job, lambda: until, waiting):  # noqa: B023
            if isinstance(news, Declined):
                known = sent is not None or rounds is not None
                lost = "It had accepted the job, so" if known else "If you submitted this job here,"
                raise JobError(f"{news.cause} {lost} the aggregator has lost its state. {_at_stake(sent, rounds)}")
            if not isinstance(news, JobNews):
                continue
            rounds = news.summary.rounds
            if news.summary.state == "done":
                try:
                    return outcome_of(news, job, self.identity.card, self._study_of(news), embedded=self._embedded)
                except (JobError, RefusalError) as error:
                    raise JobError(f"{error} {_at_stake(sent, rounds)}") from error
            if news.summary.state in FINAL:
                raise JobError(news.note)
            until = max(news.summary.expires, time.time()) + _PATIENCE_SECONDS
            if news.note not in ("", note):
                progress(note := news.note)
        advice = f" If it comes back, `coxveil jobs fetch {job}` says how the job ended."
        raise self._silence(f"{advice} {_at_stake(sent, rounds)}")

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
        job = self.submit(
            analysis, options, epsilon=epsilon, delta=delta, rho=rho, deadline=deadline, progress=progress
        )
        return self.follow(job, progress)

    def propose(
        self,
        analysis: str,
        options: msgspec.Struct,
        *,
        rho: float | None,
        delta: float,
        wait: float = 10.0,
        sites: Sequence[str] = (),
    ) -> dict[str, m.Verdict | None]:
        """Whether each site would accept this job, by its signed word, or None if it is silent for `wait` seconds."""
        proposal = m.Proposal(self._draft(analysis, options, rho, delta, wait + limits.CLOCK_SKEW_SECONDS, sites))
        asked = envelope.verify(envelope.sign(self.identity, self.study, proposal), self.study, m.Proposal)
        heard: dict[str, m.Verdict | None] = dict.fromkeys(proposal.job.sites or self.study.roster.sites)
        for content in self._exchange(proposal, proposal.job.id, lambda: proposal.job.issued + wait):
            if isinstance(content, Relayed):
                verdict = envelope.verify(content.presence, self.study, m.Verdict)
                if verdict.message.proposal == asked.digest and verdict.sender.name in heard:
                    heard[verdict.sender.name] = verdict.message
            if all(heard.values()):
                break
        if not any(heard.values()) and not self.status(wait / 2)[0].online:
            raise self._silence()
        return heard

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
                # Any site can have a verdict relayed under this nonce, which it knows from the ping.
                signed = envelope.verify(content.presence, self.study, m.Message)
                card, presence = signed.sender, signed.message
                if isinstance(presence, m.Presence) and presence.nonce == nonce and card.name not in heard:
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

    def _study_of(self, news: JobNews) -> Study:
        """The revision under which a finished job ran."""
        return self.study

    def _draft(
        self,
        analysis: str,
        options: msgspec.Struct,
        rho: float | None,
        delta: float,
        deadline: float,
        sites: Sequence[str] = (),
    ) -> m.Job:
        """Check everything that can be checked without the sites."""
        found = registry.find(analysis)
        if found.private != (rho is not None):
            raise InputError(f"The analysis {analysis} {'needs an' if found.private else 'takes no'} ε.")
        if rho is not None and not 0 < rho <= 1e12:
            raise InputError(f"ρ must be a positive number, not {rho}.")
        if not 0 < deadline <= limits.JOB_SECONDS:
            raise InputError(f"The deadline must lie between 0 and {limits.JOB_SECONDS:,} seconds, not {deadline:g}.")
        task, encoded = task_for(found, options, self.study, sites), msgspec.json.encode(options)
        # Steps are counted as if none shared a round, so their sum may pass a limit that the job will not.
        rounds = min(task.needs.rounds, limits.ROUNDS) if task.root.children else task.needs.rounds
        if len(encoded) > limits.OPTIONS_BYTES or rounds > limits.ROUNDS:
            raise InputError(
                f"A job may have {limits.OPTIONS_BYTES:,} bytes of options and {limits.ROUNDS:,} rounds. Ask for less."
            )
        if len(task.root.statistics()) >= limits.STATISTICS:
            raise InputError("The job has too many kinds of analysis. Run some of its steps as another job.")
        now = time.time()
        return m.Job(
            id=secrets.token_hex(16),
            analysis=analysis,
            options=encoded,
            statistics=(MARK, *task.root.statistics()),
            rho=rho,
            delta=delta,
            rounds=rounds,
            issued=now,
            expires=now + deadline,
            sites=task.sites if task.absent else (),
        )

    def _hand_over(self, job: m.Job, progress: Progress) -> None:
        waiting = self._waiting(progress, f"for it to accept job {job.id}, until its deadline. Ctrl-C cancels the job")
        for content in self._exchange(job, job.id, lambda: job.expires, waiting):
            if isinstance(content, Declined):
                raise JobError(f"{content.cause} Nothing was spent.")
            if isinstance(content, JobNews):
                return
        raise self._silence(f" Job {job.id} is past its deadline, and can no longer run. {_at_stake(job, None)}")

    def _withdraw(self, job: m.Job, progress: Progress) -> None:
        """Queue a cancellation behind the job, without waiting for an aggregator that may be down."""
        cancel = envelope.sign(self.identity, self.study, m.Inquiry(job.id, "cancel", job.id))
        try:
            self._mailbox.send(self.study.roster.aggregator, cancel)
        except TransportError:
            if time.time() < job.expires:
                progress(f"The broker is out of reach, so the job may still run. Try `coxveil jobs cancel {job.id}`.")
        else:
            progress(f"Job {job.id} is withdrawn: its cancellation follows it in the aggregator's queue.")

    def _waiting(self, progress: Progress, purpose: str) -> Callable[[], None]:
        line = f"The aggregator {self.study.roster.aggregator} has not answered, and may be offline. Waiting {purpose}."
        return lambda: progress(line)

    def _inquire(self, topic: Literal["jobs", "cancel"], job: str, kind: type[C]) -> C:
        nonce, until = secrets.token_hex(16), time.time() + _PATIENCE_SECONDS
        for content in self._exchange(m.Inquiry(nonce, topic, job), nonce, lambda: until):
            if isinstance(content, Declined):
                raise JobError(content.cause)
            if isinstance(content, kind):
                return content
        raise self._silence()

    def _exchange(
        self, question: m.Message, nonce: str, until: Callable[[], float], on_silence: Callable[[], None] = lambda: None
    ) -> Iterator[Content]:
        """Yield the aggregator's answers, and ask again whenever it falls silent.

        `on_silence` is called once each time that a question has had to be repeated with no answer in between.
        """
        signed, repeat, unanswered = envelope.sign(self.identity, self.study, question), 0.0, 0
        pieces = Pieces()
        while (now := time.time()) < until():
            if now >= repeat:
                repeat, unanswered = now + _REPEAT_SECONDS, unanswered + 1
                if unanswered == 2:
                    on_silence()
                with suppress(TransportError):
                    self._mailbox.send(self.study.roster.aggregator, signed)
            if (data := self._mailbox.receive(min(repeat, until()) - now)) is None:
                continue
            try:
                received: envelope.Signed[Any] = envelope.verify(data, self.study, m.Message)
                if isinstance(received.message, m.Piece):
                    repeat = time.time() + _REPEAT_SECONDS  # to ask now would start a large answer over
                    if (whole := pieces.add(received)) is None:
                        continue
                    received = envelope.verify(whole, self.study, m.Report)
                if not isinstance(report := received.message, m.Report) or report.nonce != nonce:
                    continue
                opened = self.identity.unseal(report.sealed, report_context(self.study.fingerprint, nonce))
                content: Content = unpack(opened, Content)  # type: ignore[arg-type]
            except (RefusalError, msgspec.DecodeError):
                continue
            repeat, unanswered = time.time() + _REPEAT_SECONDS, 0
            yield content

    def _silence(self, advice: str = "") -> JobError:
        return JobError(
            f"The aggregator {self.study.roster.aggregator} did not answer. "
            f"It may be offline, or on another revision of the study: try `coxveil doctor`.{advice}"
        )


def _at_stake(job: m.Job | None, rounds: int | None) -> str:
    """What a job may have spent, when the aggregator cannot say. `rounds` are those that it last reported."""
    if job is None:
        most = "all that it asked for"
    elif job.rho is None:
        most = f"up to {job.rounds:,} unprotected releases"
    else:
        most = f"up to ε = {ceiling(zcdp.stated_epsilon(job.rho, job.delta))} (ρ = {ceiling(job.rho)})"
    seen = "No round was reported" if not rounds else f"The last report was of round {rounds:,}"
    return f"{seen}, and the job may have spent {most} at each site. `coxveil budget` shows what the sites recorded."


def _quiet(_line: str) -> None:
    pass


def _require_id(job: str) -> None:
    checked("job", job, str)
    if len(job) != 32 or set(job) - set("0123456789abcdef"):
        raise InputError(f"{job[:80]!r} is not a job's id, which has 32 hexadecimal digits. See `coxveil jobs list`.")
