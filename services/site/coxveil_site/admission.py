"""Whether a site takes a job on, from public facts alone: its policy, its unit of privacy and known keys."""

from coxveil_core.crypto.identity import digest
from coxveil_core.crypto.scheme import SchemeName, ring_of
from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Card, Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.jobs import Task, require_current, task_of
from coxveil_core.wire.records import Question
from coxveil_site.bookings import Booking
from coxveil_site.ledger import Ledger
from coxveil_site.party_keys import PartyKeys
from coxveil_site.policy import Policy
from coxveil_site.privacy_unit import PrivacyUnit
from coxveil_site.repricing import reprice


class Admission:
    def __init__(self, study: Study, policy: Policy, ledger: Ledger) -> None:
        self._study, self._policy, self._ledger = study, policy, ledger
        self._unit, self._keys = PrivacyUnit(ledger, policy), PartyKeys(ledger, policy)
        self._open: dict[str, tuple[Signed[m.Job], Task]] = {}
        ledger.served[study.fingerprint] = study

    def trouble(self) -> str:
        """Why every job of this study would be refused, or nothing."""
        return self._policy.objection(self._study) or self._study_objection()

    def _study_objection(self) -> str:
        return self._policy.ambiguity(self._study, self._ledger.approved()) or self._unit.objection(self._study)

    def record(self, analyst: Card | None = None) -> None:
        """Write down what the policy and the approved studies settle. Only for a ledger known to be the latest."""
        with self._ledger.db.transaction():
            self._unit.record()
            if analyst is None:
                self._keys.record_all()
            else:
                self._keys.record(analyst)
            self._ledger.note_policy(self._policy)
            reprice(self._ledger, self._policy)

    def record_question(self, job: Signed[m.Job], task: Task, *, held: bool) -> None:
        question = Question(
            study=self._study.roster.id,
            study_name=self._study.name,
            job=job.message.id,
            analyst=job.sender.name,
            analysis=job.message.analysis,
            options=job.message.options.decode(errors="replace"),
            columns=tuple(sorted(task.needs.columns)),
            rho=job.message.rho,
            held=held,
            job_digest=job.digest.hex(),
            signer=job.sender,
            signed=job.data,
        )
        self._ledger.note(question, self._policy)

    def selector(self) -> Card | None:
        """The study's, if it may see this site's summed scores."""
        return self._keys.selector(self._study)

    def units(self) -> tuple[str, ...]:
        """Those that the ledger will have spent in, after a release in this study."""
        return tuple(sorted(self._unit.spent() | {self._unit.of(self._study)}))

    def admit(self, job: Signed[m.Job], *, recording: bool = True) -> Task:
        task = task_of(job.message, self._study)
        self._policy.admit(self._study, self._ledger.identity.name, job.sender.name, task)
        if recording:
            self.record(job.sender)
        if objection := self._study_objection() or self._keys.objection(job.sender):
            raise RefusalError("policy", objection)
        return task

    def readmit(self, booking: Booking) -> tuple[m.Job, Task]:
        """Before each round. While the process runs, only the date can change the answer."""
        if booking.id not in self._open:
            signed = envelope.verify(booking.signed, self._study, m.Job)
            self._open[booking.id] = signed, self.admit(signed)
        signed, task = self._open[booking.id]
        self._policy.admit(self._study, self._ledger.identity.name, signed.sender.name, task)
        require_current(signed.message)
        return signed.message, task

    def keep_only(self, open_jobs: set[str]) -> None:
        self._open = {job_id: admitted for job_id, admitted in self._open.items() if job_id in open_jobs}

    def require_attested(self, reserve: m.Reserve, scheme: SchemeName) -> None:
        """Among t holders one is honest, and has computed the joint key from every dealer's signed shares."""
        expected, threshold = m.Attestation(scheme, digest("joint-key", reserve.key)), self._study.roster.threshold
        attestations = [envelope.verify(data, self._study, m.Attestation) for data in reserve.attestations]
        if len({one.sender.name for one in attestations if one.message == expected}) < threshold:
            raise RefusalError("key", f"Fewer than {threshold} key holders vouch for the joint key.")
        ring_of(scheme).read(reserve.key, 1)
