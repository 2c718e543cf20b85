"""The site's loop: admit a job, and for each round compute, add noise, mask, encrypt, charge, and only then send."""

import math

from coxveil_core import limits
from coxveil_core.analyses.responder import Responder
from coxveil_core.crypto import sharing
from coxveil_core.crypto.identity import Identity, digest
from coxveil_core.crypto.masks import Masks
from coxveil_core.crypto.scheme import SchemeName, ring_of
from coxveil_core.errors import RefusalError
from coxveil_core.privacy.mechanisms import Mechanism, Selection
from coxveil_core.privacy.noise import SecureNoise
from coxveil_core.storage import StorageError
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.jobs import Task, require_current, scope_of, task_of
from coxveil_core.wire.partials import require_sound
from coxveil_core.wire.party import Party
from coxveil_core.wire.records import Release, Standing, Totals
from coxveil_core.wire.transport import HOLDERS, Send
from coxveil_site.bookings import Booking, Bookings, StoredAnswer
from coxveil_site.extract import Extract
from coxveil_site.ledger import Ledger, LedgerError
from coxveil_site.policy import Policy
from coxveil_site.witnesses import Witnesses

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
        self._honest = policy.honest(len(self.roster.sites))
        # A result states one count of honest sites for all of its rounds, so a job pins that as it does the rows.
        self._pinned = digest("pinned", extract.version, str(self._honest).encode())
        self._bookings = Bookings(ledger, policy)
        self._witnesses = Witnesses(self, ledger)
        self._masks = Masks(identity, self.roster)
        self._responders: dict[str, Responder] = {}
        self._deferred: dict[str, bytes] = {}
        self._handlers |= {
            m.Reserve: self._on_reserve,
            m.Request: self._on_request,
            m.Close: self._on_close,
            m.Recalled: self._on_recalled,
        }

    @property
    def trouble(self) -> str:
        if self._ledger.strays():
            return _BEHIND
        if unconfirmed := sorted(self._ledger.unconfirmed.copy().values()):
            return f"It is waiting for the key holders of {', '.join(unconfirmed)} to confirm its ledger."
        return ""

    def standing(self) -> Standing:
        return self._budget("").standing

    def study_releases(self) -> int:
        return self._ledger.releases(self.roster.id)

    def tick(self) -> None:
        self._witnesses.tick()
        self._bookings.close_stale(self.study)
        for job_id in self._responders.keys() - {booking.id for booking in self._bookings.in_state("open")}:
            del self._responders[job_id]
        self._resume()

    def _budget(self, analyst: str) -> m.Budget:
        return self._bookings.budget(analyst or None, self.roster.id)

    def _on_recalled(self, signed: Signed[m.Recalled]) -> None:
        self._witnesses.hear(signed.sender.name, signed.message)
        self._resume()

    def _resume(self) -> None:
        while self._deferred and not self._ledger.unconfirmed:
            self.handle(self._deferred.popitem()[1])

    def _defer(self, job_id: str, signed: Signed[m.Message]) -> None:
        """Put a message aside until the ledger is confirmed. The aggregator repeats any that find no room."""
        if len(self._deferred) < limits.OPEN_JOBS:
            self._deferred[job_id] = signed.data
        self._witnesses.tick(urgent=True)
        self.send(self.roster.aggregator, m.Held(job_id, self.trouble))

    def _on_reserve(self, signed: Signed[m.Reserve]) -> None:
        job = envelope.verify(signed.message.job, self.study, m.Job)
        if self._ledger.unconfirmed:  # or the other sites would pay for a round that this one cannot answer
            self._defer(job.message.id, signed)
            return
        try:
            reply = self._reserve(job, signed.message)
        except RefusalError as refusal:
            self.refuse(job.message.id, 0, refusal)
        else:
            self.send(self.roster.aggregator, reply)

    def _reserve(self, job: Signed[m.Job], reserve: m.Reserve) -> m.Reserved | m.Held:
        job_id = job.message.id
        reserved = m.Reserved(job_id, self._honest, self.roster.selector in self.policy.selectors)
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
            raise RefusalError("denied", "Its operator denied the job.")
        task = self._admitted(job)
        self._bookings.require_affordable(job)
        if self.policy.approval and state != "approved":
            if state is None:
                self._bookings.note(self.study, job, "held")
            return m.Held(job_id, "It holds each job until its operator approves.")
        self._require_attested(reserve, task.scheme)
        self._bookings.reserve(self.study, job, self._pinned, reserve.key)
        return reserved

    def _admitted(self, job: Signed[m.Job]) -> Task:
        task = task_of(job.message, self.study)
        self.policy.admit(self.study, self.name, job.sender.name, task)
        return task

    def _require_attested(self, reserve: m.Reserve, scheme: SchemeName) -> None:
        """Among t holders one is honest, and has computed the joint key from every dealer's signed shares."""
        expected = m.Attestation(scheme, digest("joint-key", reserve.key))
        attestations = [envelope.verify(data, self.study, m.Attestation) for data in reserve.attestations]
        if len({one.sender.name for one in attestations if one.message == expected}) < self.roster.threshold:
            raise RefusalError("key", f"Fewer than {self.roster.threshold} key holders vouch for the joint key.")
        ring_of(scheme).read(reserve.key, 1)

    def _responder(self, booking: Booking, task: Task) -> Responder:
        """The first time that a job touches the rows."""
        if booking.id not in self._responders:
            if len(self._responders) >= _PREPARED_JOBS:
                del self._responders[next(iter(self._responders))]
            position = self.roster.sites.index(self.name)
            responder = Responder(task.analysis, task.options, scope_of(self.study), position, self._extract.table)
            if not task.analysis.private:
                self.policy.admit_cohort(responder.census())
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
        sites = len(self.roster.sites)
        terms = m.Terms.of(request, self.study.fingerprint, sites, booking.digest, digest("joint-key", key))
        if request.round == booking.spent.queries:
            stored = self._bookings.answer(booking.id)
            if stored is None or stored.request != terms.digest:
                raise RefusalError("replay", f"It has already answered another request in round {request.round}.")
            return stored
        task = self._vetted(booking, request, terms)
        charge = self._price(terms.mechanism)
        self._bookings.after(booking, charge)  # before any row is read, or a refused round could be timed for free
        try:
            return self._release(booking, task, request, terms, charge, key)
        except StorageError:
            raise
        except Exception:
            # Whatever stops an unprotected round from here on tells something, if only that the cohort passed.
            if not task.analysis.private:
                self._bookings.charge_screening(booking)
            raise

    def _release(
        self, booking: Booking, task: Task, request: m.Request, terms: m.Terms, charge: Totals, key: bytes
    ) -> StoredAnswer:
        values = self._responder(booking, task).answer(request.query, SecureNoise())
        shape = terms.shape
        mask = self._masks.for_request(terms.digest, shape.width, shape.slots) if shape.scheme == "bfv" else None
        ciphertexts = shape.encrypt(values, mask, key, sharing.key_seed(self.roster, shape.scheme))

        def describe(job_totals: Totals, analyst_rho: float) -> Release:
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
                sites=len(self.roster.sites),
                honest_sites=self._honest,
                charge=charge,
                job_totals=job_totals,
                analyst_rho=analyst_rho,
            )

        def wrap(receipt: str) -> StoredAnswer:
            contribution = self.sign(m.Contribution(booking.signed, terms, receipt, ciphertexts))
            return StoredAnswer(terms.digest, receipt, contribution)

        return self._bookings.charge(booking, charge, describe, wrap)

    def _vetted(self, booking: Booking, request: m.Request, terms: m.Terms) -> Task:
        if booking.extract != self._pinned:
            raise RefusalError(
                "extract", "Its data file or its `honest_sites` changed during the job. Submit it again."
            )
        signed = envelope.verify(booking.signed, self.study, m.Job)
        job, task = signed.message, self._admitted(signed)
        require_current(job)
        if request.round != booking.spent.queries + 1 or request.round > job.rounds:
            raise RefusalError("round", f"Round {request.round} is out of turn, or past the job's {job.rounds}.")
        if request.query.statistic not in job.statistics:
            raise RefusalError("statistic", f"The job does not list the statistic {request.query.statistic!r}.")
        if terms.shape.scheme != task.scheme or not task.plan.accepts(terms.mechanism):
            raise RefusalError("mechanism", "The round uses another mechanism, or less noise, than its job names.")
        require_sound(terms, self.roster)
        if isinstance(terms.mechanism, Selection) and not (
            task.plan.selects and terms.recipient in self.policy.selectors
        ):
            raise RefusalError("policy", f"Its policy does not let {terms.recipient} select in this job.")
        return task

    def _price(self, mechanism: Mechanism) -> Totals:
        charge = Totals.of_release(mechanism, self._honest)
        if not math.isfinite(charge.rho):
            raise RefusalError("mechanism", "The round's noise counts on more honest sites than its policy does.")
        return charge

    def _on_close(self, signed: Signed[m.Close]) -> None:
        job = envelope.verify(signed.message.job, self.study, m.Job)
        booking = self._bookings.find(job.message.id)
        if booking is None:
            self._bookings.note(self.study, job, "closed")  # in case its reservation is still on the way
        elif booking.digest == job.digest:
            self._bookings.close(booking.id)
            self._responders.pop(booking.id, None)
