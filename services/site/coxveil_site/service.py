"""The site's loop: admit a job, and for each round compute, add noise, mask, encrypt, charge, and only then send."""

import logging
import math
from functools import lru_cache, partial

from msgspec import structs

from coxveil_core import limits
from coxveil_core.crypto import sharing
from coxveil_core.crypto.identity import Identity, digest
from coxveil_core.crypto.masks import Masks
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.allotment import StepSpending
from coxveil_core.kernel.job import JobResponder
from coxveil_core.kernel.mechanisms import Mechanism, Selection
from coxveil_core.kernel.noise import SecureNoise
from coxveil_core.storage import StorageError
from coxveil_core.study.study import Roster, Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.jobs import Task, require_current
from coxveil_core.wire.partials import require_sound
from coxveil_core.wire.party import Party
from coxveil_core.wire.protocol import PROTOCOL, mismatch
from coxveil_core.wire.records import Decision, Question, Release, Standing, Totals, Trust
from coxveil_core.wire.rosters import require_noise, roster_of
from coxveil_core.wire.transport import HOLDERS, Send
from coxveil_core.wire.verification import require_countersigned
from coxveil_site.admission import Admission
from coxveil_site.bookings import Booking, Bookings, StoredAnswer
from coxveil_site.extract import Extract
from coxveil_site.ledger import Ledger, LedgerError
from coxveil_site.policy import Policy
from coxveil_site.step_accounts import StepAccounts
from coxveil_site.witnesses import Witnesses

_log = logging.getLogger(__name__)
_PREPARED_JOBS = 6
_BEHIND = "Its ledger is older than the key holders' receipts. Its operator must run `coxveil ledger recover`."


class Site(Party):
    def __init__(
        self, identity: Identity, study: Study, policy: Policy, ledger: Ledger, extract: Extract, send: Send
    ) -> None:
        super().__init__(identity, study, send)
        if ledger.retired:
            raise LedgerError(f"The ledger of {identity.name} was carried over to a new identity. Serve that one.")
        self.policy, self._ledger, self._extract = policy, ledger, extract
        self._bookings = Bookings(ledger, policy, study)
        self._step_accounts = StepAccounts(ledger.db)
        self._admission = Admission(study, structs.replace(policy, layout=extract.layout or policy.layout), ledger)
        self._recorded = False
        self._witnesses = Witnesses(self, ledger)
        self._masks = lru_cache(_PREPARED_JOBS)(partial(Masks, identity))
        self._responders: dict[str, JobResponder] = {}
        self._deferred: dict[str, bytes] = {}
        self.watches += [self._ledger_trouble, self._admission.trouble]
        self._handlers |= {
            m.Consult: self._on_consult,
            m.Reserve: self._on_reserve,
            m.Request: self._on_request,
            m.Claim: self._on_claim,
            m.Close: self._on_close,
            m.Recalled: self._on_recalled,
        }

    @property
    def _pinned(self) -> bytes:
        """A result states one count of honest sites for all of its rounds, so a job pins that as it does the rows."""
        return digest("pinned", self._extract.version, str(self.policy.honest(len(self.roster.sites))).encode())

    def _ledger_trouble(self) -> str:
        if self._ledger.strays():
            return _BEHIND
        if unconfirmed := sorted(self._ledger.unconfirmed.copy().values()):
            return f"It is waiting for the key holders of {', '.join(unconfirmed)} to confirm its ledger."
        return ""

    def standing(self) -> Standing:
        return self._budget("").standing

    def study_releases(self) -> int:
        return self._ledger.releases(self.roster.id)

    def waiting_requests(self) -> int:
        return sum(job.study == self.roster.id for job in self._bookings.in_state("held"))

    def _log_job(self, job_id: str, news: str) -> None:
        _log.info("Job %s %s.", job_id, news, extra={"party": self.name, "study": self.study.name})

    def tick(self) -> None:
        self._witnesses.tick()
        self._bookings.close_stale(self.study)
        open_jobs = {booking.id for booking in self._bookings.in_state("open")}
        self._admission.keep_only(open_jobs)
        for job_id in self._responders.keys() - open_jobs:
            del self._responders[job_id]
        self._resume()

    def _budget(self, analyst: str) -> m.Budget:
        return self._bookings.budget(analyst or None, self.roster.id)

    def _on_recalled(self, signed: Signed[m.Recalled]) -> None:
        self._witnesses.hear(signed.sender.name, signed.message)
        self._resume()

    def _resume(self) -> None:
        if not self._recorded and not self._ledger_trouble():
            self._admission.record()
            self._recorded = True
        while self._deferred and not self._ledger.unconfirmed:
            self.handle(self._deferred.popitem()[1])

    def _defer(self, job_id: str, signed: Signed[m.Message]) -> None:
        """Put a message aside until the ledger is confirmed. The aggregator repeats any that find no room."""
        if len(self._deferred) < limits.OPEN_JOBS:
            self._deferred[job_id] = signed.data
        self._witnesses.tick(urgent=True)
        self.send(self.roster.aggregator, m.Held(job_id, self.trouble))

    def _on_consult(self, signed: Signed[m.Consult]) -> None:
        """Judge a job as a reservation would, but read no row and write nothing."""
        proposal = envelope.verify(signed.message.proposal, self.study, m.Proposal)
        job, objection = Signed(proposal.sender, proposal.message.job, proposal.digest, b""), ""
        try:
            require_current(job.message)
            if self._ledger.strays():
                raise RefusalError("rollback", _BEHIND)
            self._admission.admit(job, recording=False)
            self._bookings.require_affordable(job)
        except RefusalError as refusal:
            objection = str(refusal)[:4000]
        verdict = m.Verdict(job.message.id, job.sender.name, proposal.digest, objection, self.policy.approval)
        self.send(self.roster.aggregator, verdict)

    def _on_reserve(self, signed: Signed[m.Reserve]) -> None:
        job = envelope.verify(signed.message.job, self.study, m.Job)
        if self._ledger.unconfirmed:  # or the other sites would pay for a round that this one cannot answer
            self._defer(job.message.id, signed)
            return
        try:
            reply = self._reserve(job, signed.message)
        except RefusalError as refusal:
            self._log_job(job.message.id, f"of {job.sender.name} is refused ({refusal.reason})")
            self.refuse(job.message.id, 0, refusal)
        else:
            self.send(self.roster.aggregator, reply)

    def _reserve(self, job: Signed[m.Job], reserve: m.Reserve) -> m.Reserved | m.Held:
        job_id = job.message.id
        honest = self._trust(roster_of(job.message, self.study)).honest_sites
        reserved = m.Reserved(job_id, honest, self._admission.selector() is not None and not job.message.sites)
        if reserve.protocol != PROTOCOL:
            raise RefusalError("version", mismatch("aggregator", self.roster.aggregator, reserve.protocol))
        require_current(job.message)
        if self._ledger.strays():
            raise RefusalError("rollback", _BEHIND)
        booking, recovery = self._bookings.find(job_id), self._ledger.last_recovery()
        if booking is not None and (booking.digest != job.digest or booking.state == "closed"):
            raise RefusalError("replay", "It has seen this job before.")
        if recovery is not None and job.message.issued < recovery.time:
            raise RefusalError("replay", "The job is older than the recovery of its ledger. Submit it again.")
        state = None if booking is None else booking.state
        if state == "open":
            return reserved
        if state == "denied":
            decision = self._ledger.noted(Decision, job_id)
            raise RefusalError("denied", f"Its operator denied the job. {decision.reason if decision else ''}".strip())
        task = self._admission.admit(job)
        self._bookings.require_affordable(job)
        asked = f"of {job.sender.name} ({task.analysis.name})"
        if self.policy.approval and state != "approved":
            if state is None:
                with self._ledger.db.transaction():
                    self._bookings.note(self.study, job, "held")
                    self._admission.record_question(job, task, held=True)
                self._log_job(job_id, f"{asked} waits for approval")
            return m.Held(job_id, "It holds each job until its operator approves.")
        self._admission.require_attested(reserve, task.scheme)
        with self._ledger.db.transaction():
            if self._bookings.find(job_id) != booking:
                return m.Held(job_id, "Its operator has just decided on the job.")
            self._bookings.reserve(self.study, job, self._pinned, reserve.key)
            if state is None or self._ledger.noted(Question, job_id) is None:  # version 0.1.0 may have held it
                self._admission.record_question(job, task, held=False)
        self._log_job(job_id, f"{asked} is {'approved and ' * (state == 'approved')}open")
        return reserved

    def _trust(self, roster: Roster) -> Trust:
        """The assumption at which it prices a job on this roster."""
        sites = len(roster.sites)
        absent = len(self.roster.sites) - sites
        return Trust(sites, self.policy.honest(sites, absent), absent)

    def _responder(self, booking: Booking, task: Task) -> JobResponder:
        """The first time that a job touches the rows."""
        if booking.id not in self._responders:
            if len(self._responders) >= _PREPARED_JOBS:
                del self._responders[next(iter(self._responders))]
            position = task.sites.index(self.name)
            secret = digest("replicates", self.identity.seed, booking.digest)
            responder = JobResponder(task.root, position, self._extract.table, secret, self.policy.admit_cohort)
            self._responders[booking.id] = responder
        return self._responders[booking.id]

    def _on_request(self, signed: Signed[m.Request]) -> None:
        request = signed.message
        booking = self._bookings.find(request.job_id)
        try:
            if booking is None or booking.state != "open" or booking.fingerprint != self.study.fingerprint:
                raise RefusalError("job", "It has no such job open.")
            if request.round < booking.spent.queries:
                return  # a late copy of a round that is over
            if self._ledger.unconfirmed:
                self._defer(request.job_id, signed)
                return
            answer = self._answer(booking, request)
        except RefusalError as refusal:
            self.refuse(request.job_id, request.round, refusal)
        else:
            self._send(HOLDERS, answer.contribution)
            self.send(self.roster.aggregator, m.Contributed(request.job_id, request.round, answer.receipt))

    def _answer(self, booking: Booking, request: m.Request) -> StoredAnswer:
        if self._ledger.strays():
            raise RefusalError("rollback", _BEHIND)
        key = self._bookings.key(booking.id)
        roster = roster_of(envelope.reopen(booking.signed, m.Job), self.study)
        sites, honest = len(roster.sites), self._trust(roster).honest_sites
        terms = m.Terms.of(request, self.study.fingerprint, sites, booking.digest, digest("joint-key", key))
        if request.round == booking.spent.queries:
            stored = self._bookings.answer(booking.id)
            if stored is None or stored.request != terms.digest:
                raise RefusalError("replay", f"It has already answered another request in round {request.round}.")
            return stored
        task = self._vetted(booking, request, terms)
        charge = self._price(terms.mechanism, honest)
        self._bookings.after(booking, charge)  # before any row is read, or a refused round could be timed for free
        steps = self._step_accounts.after(booking.id, task.root, request.query, booking.rho, honest)
        try:
            return self._release(booking, task, request, terms, charge, steps, key, roster)
        except StorageError:
            raise
        except Exception:
            # Whatever stops an unprotected round from here on tells something, if only that the cohort passed.
            if not task.analysis.private:
                self._bookings.charge_screening(booking)
            raise

    def _release(
        self,
        booking: Booking,
        task: Task,
        request: m.Request,
        terms: m.Terms,
        charge: Totals,
        steps: dict[str, StepSpending],
        key: bytes,
        roster: Roster,
    ) -> StoredAnswer:
        responder = self._responder(booking, task)
        values = responder.answer(request.query, SecureNoise())
        shape, masks = terms.shape, self._masks(roster)
        mask = masks.for_request(terms.digest, shape.width, shape.slots) if shape.scheme == "bfv" else None
        ciphertexts = shape.encrypt(values, mask, key, sharing.key_seed(self.roster, shape.scheme))

        def describe(job_totals: Totals, analyst_rho: float) -> Release:
            trust, selector = self._trust(roster), self._admission.selector()
            return Release(
                study=self.roster.id,
                fingerprint=self.study.fingerprint,
                job=booking.id,
                analyst=booking.analyst,
                analysis=task.analysis.name,
                round=request.round,
                request=terms.digest.hex(),
                contribution=digest("contribution", ciphertexts).hex(),
                statistic=request.query.statistic,
                mechanism=terms.mechanism,
                sites=trust.sites,
                honest_sites=trust.honest_sites,
                charge=charge,
                job_totals=job_totals,
                analyst_rho=analyst_rho,
                analyst_key=self.roster.cards[booking.analyst].signing_key,
                selector="" if selector is None else selector.name,
                selector_key="" if selector is None else selector.signing_key,
                units=self._admission.units(),
                trust=tuple(sorted(self._ledger.prices().trust | ({trust} if charge.rho else set()))),
                job_digest=booking.digest.hex(),
                steps=steps,
                verifier=self.roster.verifier,
                study_rho=self._bookings.study_rho_after(booking, charge),
                absent_sites=trust.absent_sites,
            )

        def wrap(receipt: str) -> StoredAnswer:
            self._step_accounts.record(booking.id, steps, responder.declined)  # within the charge's transaction
            contribution = self.sign(m.Contribution(booking.signed, terms, receipt, ciphertexts))
            return StoredAnswer(terms.digest, receipt, contribution)

        return self._bookings.charge(booking, charge, describe, wrap)

    def _vetted(self, booking: Booking, request: m.Request, terms: m.Terms) -> Task:
        if booking.extract != self._pinned:
            raise RefusalError("extract", "Its data or its `honest_sites` changed during the job. Submit it again.")
        job, task = self._admission.readmit(booking)
        if request.round != booking.spent.queries + 1 or request.round > job.rounds:
            raise RefusalError("round", f"Round {request.round} is out of turn, or past the job's {job.rounds}.")
        if request.query.statistic not in job.statistics:
            raise RefusalError("statistic", f"The job does not list the statistic {request.query.statistic!r}.")
        if terms.shape.scheme != task.scheme:
            raise RefusalError("mechanism", "The round uses another mechanism, or less noise, than its job names.")
        require_noise(terms.mechanism, job)
        require_countersigned(request, terms, self.study)
        task.root.vet(request.query)
        require_sound(terms, self.roster)
        if isinstance(terms.mechanism, Selection) and not (
            task.needs.selects and self._admission.selector() is not None
        ):
            raise RefusalError("policy", f"Its policy does not let {terms.recipient} select in this job.")
        return task

    def _price(self, mechanism: Mechanism, honest_sites: int) -> Totals:
        charge = Totals.of_release(mechanism, honest_sites)
        if not math.isfinite(charge.rho):
            raise RefusalError("mechanism", "The round's noise counts on more honest sites than its policy does.")
        return charge

    def _on_claim(self, signed: Signed[m.Claim]) -> None:
        """A selector that has lost its store would draw again, so each site that paid remembers the draw for it."""
        terms, draw, selector = signed.message.terms, signed.message.draw, signed.sender.name
        if not isinstance(terms.mechanism, Selection) or selector != terms.recipient:
            raise RefusalError("recipient", f"{selector} is not the selector of this round.")
        answer = self._bookings.answer(terms.job_id)
        if answer is None or answer.request != terms.digest or self._ledger_trouble():
            return  # the round is over, or the selector will be reminded to ask again
        if self._bookings.grant_draw(terms.job_id, terms.round, draw):
            self.send(selector, m.Grant(terms.job_id, terms.round, draw))
        else:
            cause = f"The selector {selector} has lost its draw, and the round paid for only one. Submit the job again."
            self.refuse(terms.job_id, terms.round, RefusalError("replay", cause))

    def _on_close(self, signed: Signed[m.Close]) -> None:
        job = envelope.verify(signed.message.job, self.study, m.Job)
        booking = self._bookings.find(job.message.id)
        if booking is None:
            self._bookings.note(self.study, job, "closed")  # in case its reservation is still on the way
        elif booking.digest == job.digest:
            self._bookings.close(booking.id)
            if booking.state != "closed":
                self._log_job(booking.id, f"has ended after {booking.spent.queries} rounds")
            self._responders.pop(booking.id, None)
