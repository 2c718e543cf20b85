"""The aggregator's loop: take jobs from analysts, route replies to the jobs, and keep track of who is online."""

import math
import secrets
import threading
import time
from collections.abc import Callable

from msgspec import structs

from coxveil_aggregator.run import Run
from coxveil_aggregator.store import JobStore
from coxveil_core import limits
from coxveil_core.arrays import pack
from coxveil_core.crypto.identity import Identity, seal
from coxveil_core.study.study import Study
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.party import Party
from coxveil_core.wire.protocol import MARK, mismatch
from coxveil_core.wire.records import Standing
from coxveil_core.wire.reports import FINAL, Content, Declined, JobList, Relayed, report_context
from coxveil_core.wire.revisions import COMPARE, OTHER_REVISION, PING_SECONDS, SILENCE_SECONDS
from coxveil_core.wire.transport import HOLDERS, SITES, Send

_JOBS_AT_ONCE = 4
_Reply = m.Ready | m.Reserved | m.Held | m.Refused | m.Contributed | m.Partial | m.Winner
_FromVerifier = m.Followed | m.Countersignature | m.Endorsement


class Aggregator(Party):
    def __init__(self, identity: Identity, study: Study, store: JobStore, send: Send) -> None:
        super().__init__(identity, study, send)
        self._store = store
        self._runs: dict[str, Run] = {}
        self._turns = threading.Semaphore(_JOBS_AT_ONCE)
        self._pings: dict[str, float] = {}
        self._pinged, self._silence = -math.inf, SILENCE_SECONDS * self.roster.pace
        self._seen: dict[str, float] = {}
        self._troubles: dict[str, str] = {}
        self.watches.append(self._revision_trouble)
        self.on_round: list[Callable[[float], None]] = []
        self._handlers = {m.Job: self._on_job, m.Inquiry: self._on_inquiry, m.Presence: self._on_presence}
        self._handlers |= {m.Proposal: self._on_proposal, m.Verdict: self._on_verdict}
        self._handlers[m.Approved] = lambda _: None  # repeated until its sender hears that the revision is in force
        self._handlers |= dict.fromkeys((_Reply | _FromVerifier).__args__, self._on_reply)

    def online(self) -> dict[str, bool]:
        since = time.monotonic() - self._silence
        return {name: self._seen.get(name, since) > since for name in (*self.roster.sites, *self.roster.holders)}

    def troubles(self) -> dict[str, str]:
        """What each party that is online last gave as its reason for not serving, or nothing."""
        return {name: self._troubles[name] for name, online in self.online().items() if online}

    def _revision_trouble(self) -> str:
        troubles = self.troubles().values()
        if len(troubles) > 1 and all(trouble.startswith(OTHER_REVISION) for trouble in troubles):
            return f"{OTHER_REVISION} ({self.roster.revision}) than every party that answers. {COMPARE}"
        return ""

    def standings(self) -> dict[str, Standing]:
        return {site: standing for site, standing in self._store.standings().items() if site in self.roster.sites}

    def rounds_opened(self) -> int:
        return self._store.rounds_opened()

    def job_counts(self) -> dict[str, int]:
        return self._store.counts()

    def tick(self) -> None:
        self._pieces.prune()
        self._runs = {job_id: run for job_id, run in self._runs.items() if run.is_alive()}
        for job_id in self._store.unfinished():
            self._start(job_id)
        if time.monotonic() - self._pinged >= PING_SECONDS * self.roster.pace:
            self._ping(secrets.token_hex(16), "")
            self._pinged = time.monotonic()

    def close(self) -> None:
        runs = list(self._runs.values())
        for run in runs:
            run.interrupt()
        for run in runs:
            run.join(timeout=5)
        self._store.close()

    def _on_job(self, job: Signed[m.Job]) -> None:
        job_id, analyst = job.message.id, job.sender.name
        if self._store.analyst(job_id) is not None:
            self._tell_of(job_id, analyst, job_id)
        elif MARK not in job.message.statistics:
            self._report(analyst, job_id, Declined(mismatch("analyst", analyst)))
        elif len(self._store.unfinished()) >= limits.OPEN_JOBS:
            self._report(analyst, job_id, Declined(f"The aggregator has {limits.OPEN_JOBS} open jobs. Try later."))
        else:
            self._store.add(job)
            self._tell_of(job_id, analyst, job_id)
            self._start(job_id)

    def _on_proposal(self, proposal: Signed[m.Proposal]) -> None:
        named = set(proposal.message.job.sites)
        self.offer_all([site for site in self.roster.sites if site in named] or [SITES], m.Consult(proposal.data))

    def _on_verdict(self, verdict: Signed[m.Verdict]) -> None:
        self._report(verdict.message.analyst, verdict.message.job_id, Relayed(verdict.data))

    def _start(self, job_id: str) -> None:
        if job_id not in self._runs:
            self._runs[job_id] = Run(self, self._store, job_id, self._turns, self._announce, self._time_round)
            self._runs[job_id].start()

    def _time_round(self, seconds: float) -> None:
        for observe in self.on_round:
            observe(seconds)

    def _on_reply(self, signed: Signed[_Reply | _FromVerifier]) -> None:
        reply = signed.message
        run = self._runs.get(reply.terms.job_id if isinstance(reply, m.Partial | m.Winner) else reply.job_id)
        if run is not None and run.is_alive():
            run.deliver(signed)

    def _announce(self, job_id: str) -> None:
        if self._store.news(job_id).summary.state in FINAL:
            self.offer_all([SITES, HOLDERS], m.Close(self._store.signed(job_id)))
        self._tell_of(job_id, self._store.analyst(job_id) or "", job_id)

    def _on_inquiry(self, signed: Signed[m.Inquiry]) -> None:
        inquiry, analyst = signed.message, signed.sender.name
        if inquiry.topic == "jobs":
            self._report(analyst, inquiry.nonce, JobList(self._store.summaries(analyst)))
        elif inquiry.topic == "presence":
            self._report(analyst, inquiry.nonce, Relayed(self.sign(self.presence(inquiry.nonce, analyst))))
            self._ping(inquiry.nonce, analyst)
        else:
            if inquiry.topic == "cancel" and self._store.analyst(inquiry.job_id) == analyst:
                self._store.finish(inquiry.job_id, "cancelled", "The job was cancelled.")
                if (run := self._runs.get(inquiry.job_id)) is not None:
                    run.interrupt()
                self._announce(inquiry.job_id)
            self._tell_of(inquiry.job_id, analyst, inquiry.nonce)

    def _tell_of(self, job_id: str, analyst: str, nonce: str) -> None:
        if self._store.analyst(job_id) != analyst:
            self._report(analyst, nonce, Declined(f"{analyst} has no job {job_id}. See `coxveil jobs list`."))
            return
        news, run = self._store.news(job_id), self._runs.get(job_id)
        if run is not None and news.summary.state not in FINAL:
            news = structs.replace(news, note=run.note)
        self._report(analyst, nonce, news)

    def _report(self, analyst: str, nonce: str, content: Content) -> None:
        card = self.roster.cards.get(analyst)
        if card is not None and card.role == "analyst":
            sealed = seal(card, pack(content), report_context(self.study.fingerprint, nonce))
            self.offer(analyst, m.Report(nonce, sealed))

    def _ping(self, nonce: str, analyst: str) -> None:
        now = time.monotonic()
        self._pings = {old: sent for old, sent in self._pings.items() if now - sent < self._silence} | {nonce: now}
        self.offer_all([SITES, HOLDERS], m.Ping(nonce, analyst))

    def _on_presence(self, signed: Signed[m.Presence]) -> None:
        presence, name = signed.message, signed.sender.name
        if presence.analyst == MARK and (run := self._runs.get(presence.nonce)) is not None and run.is_alive():
            run.deliver(signed)
        if presence.nonce not in self._pings:
            return  # the answer to an old ping proves nothing about now
        self._troubles[name] = presence.trouble
        self._seen[name] = time.monotonic()
        self._report(presence.analyst, presence.nonce, Relayed(signed.data))
        if presence.budget is not None and signed.sender.role == "site":
            self._store.raise_standings([structs.replace(presence.budget.standing, site=name)])
            # A site that missed the end of a job would keep its reservation until the deadline.
            for job_id in set(presence.budget.open_jobs) - set(self._store.unfinished()):
                if self._store.analyst(job_id) is not None:
                    self.offer(name, m.Close(self._store.signed(job_id)))
