"""A site whose policy and rows change while it runs.

Each change makes a new `Site` on the same ledger, so it is checked and repriced exactly as at start-up.
"""

import logging
import threading
import time
from collections.abc import Iterable
from pathlib import Path

import msgspec
from msgspec import structs

from coxveil_core.errors import CoxveilError, InputError, RefusalError
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.records import Reload
from coxveil_core.wire.transport import Send
from coxveil_site.extract import Extract
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Policy, load_policy
from coxveil_site.privacy_unit import PrivacyUnit
from coxveil_site.service import Site

_log = logging.getLogger(__name__)
_SETTLING_SECONDS = 0.2
FAULTY_POLICY = "Its policy is faulty, so it releases nothing. Its operator must run `coxveil doctor`, and mend it."


class Supply:
    """The policy and the rows that all of one site's studies serve now."""

    def __init__(self, path: Path, policy: Policy, ledger: Ledger) -> None:
        self.ledger, self.fault = ledger, ""
        self._path, self._policy = path, policy
        self._text: bytes | None = None
        self._extracts: dict[bytes, Extract] = {}
        self._lock = threading.RLock()

    def current(self, study: Study) -> tuple[Policy, Extract]:
        with self._lock:
            self.follow_policy()
            return self._policy, self._extracts[_dictionary(study)]

    def follow_policy(self) -> None:
        """A faulty edit may have been meant to forbid something, so the old policy does not stand in for it."""
        with self._lock:
            while (text := self._read()) != self._text:
                if self._text is not None:
                    time.sleep(_SETTLING_SECONDS)  # half of a file that is being saved may be a valid policy
                try:
                    policy, fault = self._load(), ""
                except (CoxveilError, OSError) as error:
                    policy, fault = self._policy, str(error)
                if self._read() == text:
                    self._text = text
                    self._take(policy, fault)

    def prepare(self, study: Study) -> None:
        """Read the rows by this study's dictionary, unless they are held already."""
        if _dictionary(study) not in self._extracts:
            self._extracts[_dictionary(study)] = Extract.read(self._policy, study.columns)

    def keep_only(self, studies: Iterable[Study]) -> None:
        with self._lock:
            for unused in self._extracts.keys() - set(map(_dictionary, studies)):
                del self._extracts[unused]

    def reload(self, studies: Iterable[Study]) -> None:
        """Nothing changes unless the data fits every study."""
        source = self._load()
        dictionaries = {_dictionary(study): study.columns for study in studies}
        extracts = {key: Extract.read(source, columns) for key, columns in dictionaries.items()}
        with self._lock:
            self._policy = structs.replace(self._policy, data=source.data, layout=source.layout)
            self._extracts = extracts
            self.ledger.note(Reload(), self._policy)

    def _read(self) -> bytes:
        try:
            return self._path.read_bytes()
        except OSError:
            return b""

    def _load(self) -> Policy:
        policy = load_policy(self._path)
        if policy.dataset != self.ledger.dataset:
            raise InputError(f"{self._path} must keep `dataset: {self.ledger.dataset}`, to which the ledger belongs.")
        return policy

    def _take(self, policy: Policy, fault: str) -> None:
        # These two say what the rows in memory mean, such as which column is the patient, so they wait for a reload.
        policy = structs.replace(policy, data=self._policy.data, layout=self._policy.layout)
        labels = {"party": self.ledger.identity.name}
        if fault:
            _log.error("Releases are suspended until the policy is mended. %s", fault, extra=labels)
        elif policy != self._policy or self.fault:
            _log.info("The edited policy is in force.", extra=labels)
        if policy != self._policy:
            self._policy = policy
        self.fault = FAULTY_POLICY if fault else ""


class ReloadingSite(Site):
    def __init__(self, supply: Supply, study: Study, send: Send, previous: "ReloadingSite | None" = None) -> None:
        ledger, (policy, extract) = supply.ledger, supply.current(study)
        confirmed = previous is not None and study.roster.id not in ledger.unconfirmed
        super().__init__(ledger.identity, study, policy, ledger, extract, send)
        if confirmed:  # this process has held the ledger ever since
            ledger.unconfirmed.pop(study.roster.id, None)
        self._supply, self._latest = supply, extract
        self._snapshots: dict[str, Extract] = {}
        """By job, the rows that it was opened on, if a reload has replaced them since."""
        if previous is not None and previous.study.fingerprint != study.fingerprint:
            ledger.served.pop(previous.study.fingerprint, None)
        elif previous is not None and previous._unit() != self._unit():
            # Their rows are grouped by another id than the one that their receipts would name.
            for job in self._open_jobs():
                self._bookings.close(job)
        elif previous is not None:
            self._snapshots = {job: previous._snapshots.get(job, previous._latest) for job in self._open_jobs()}
        self.watches.insert(0, lambda: supply.fault)

    @property
    def outdated(self) -> bool:
        policy, extract = self._supply.current(self.study)
        return policy is not self.policy or extract is not self._latest

    def tick(self) -> None:
        super().tick()
        if self._snapshots:
            self._snapshots = {job: self._snapshots[job] for job in self._open_jobs() & self._snapshots.keys()}

    def _unit(self) -> str:
        """By the layout that the rows were read with, which may lie beside the file."""
        policy = structs.replace(self.policy, layout=self._latest.layout or self.policy.layout)
        return PrivacyUnit(self._ledger, policy).of(self.study)

    def _open_jobs(self) -> set[str]:
        return {booking.id for booking in self._bookings.in_state("open") if booking.study == self.roster.id}

    def _on_consult(self, signed: Signed[m.Consult]) -> None:
        proposal = envelope.verify(signed.message.proposal, self.study, m.Proposal)
        job_id, analyst = proposal.message.job.id, proposal.sender.name
        if cause := self._revocation(analyst) or self._supply.fault:
            self.send(self.roster.aggregator, m.Verdict(job_id, analyst, proposal.digest, cause, approval=False))
        else:
            super()._on_consult(signed)

    def _on_reserve(self, signed: Signed[m.Reserve]) -> None:
        job = envelope.verify(signed.message.job, self.study, m.Job)
        if self._may_answer(job.message.id, 0, job.sender.name):
            super()._on_reserve(signed)

    def _on_request(self, signed: Signed[m.Request]) -> None:
        request = signed.message
        booking = self._bookings.find(request.job_id)
        if self._may_answer(request.job_id, request.round, booking.analyst if booking else ""):
            self._serve_from(self._snapshots.get(request.job_id, self._latest))
            try:
                super()._on_request(signed)
            finally:
                self._serve_from(self._latest)

    def _on_claim(self, signed: Signed[m.Claim]) -> None:
        terms = signed.message.terms
        booking = self._bookings.find(terms.job_id)
        if self._may_answer(terms.job_id, terms.round, booking.analyst if booking else ""):
            super()._on_claim(signed)

    def _serve_from(self, extract: Extract) -> None:
        self._extract = extract

    def _revocation(self, analyst: str) -> str:
        return f"The coordinator has revoked {analyst}." if analyst in self.revoked else self.revocation_trouble()

    def _may_answer(self, job_id: str, round_: int, analyst: str) -> bool:
        """If not, the aggregator is told why. It repeats a request that is held, so the job goes on afterwards."""
        if cause := self._revocation(analyst):
            self.refuse(job_id, round_, RefusalError("revoked", cause))
        elif cause := self._supply.fault:
            self.send(self.roster.aggregator, m.Held(job_id, cause))
        return not cause


def _dictionary(study: Study) -> bytes:
    return msgspec.json.encode(study.columns)
