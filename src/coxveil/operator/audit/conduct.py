"""What a ledger says was asked, decided and changed, and whether its releases kept to that."""

from collections.abc import Iterator
from typing import Any

from msgspec import Struct

from coxveil_core.errors import RefusalError
from coxveil_core.wire import envelope
from coxveil_core.wire.messages import Job
from coxveil_core.wire.records import (
    Decision,
    Entry,
    PolicyChange,
    Question,
    Recovery,
    Release,
    Reload,
    policy_changes,
)


class HistoryLine(Struct, frozen=True):
    """`text` quotes analysts and officers. Show it only as text."""

    site: str
    sequence: int
    time: float
    text: str


class Conduct:
    """Give it every entry of one ledger in order."""

    def __init__(self) -> None:
        self.history: list[HistoryLine] = []
        self._policy: dict[str, Any] = {}
        self._questions: dict[str, Question] = {}
        self._decisions: dict[str, bool] = {}
        self._held: set[str] = set()

    def read(self, entry: Entry) -> list[str]:
        """Returns the entry's faults."""
        faults = [f"entry {entry.sequence} {fault}" for fault in self._faults(entry)]
        if text := self._take(entry):
            self.history.append(HistoryLine(entry.site, entry.sequence, entry.time, text))
        return faults

    def _faults(self, entry: Entry) -> Iterator[str]:
        event = entry.event
        if isinstance(event, Question) and not _is_as_signed(event):
            yield f"is not the question that {event.analyst} signed"
        elif isinstance(event, Decision) and event.job in self._decisions:
            yield f"decides on job {event.job} a second time"
        elif isinstance(event, Release):
            question = self._questions.get(event.job)
            if question is not None and question.job_digest != event.job_digest:
                yield f"answers another question than the one recorded for job {event.job}"
            if not self._decisions.get(event.job, event.job not in self._held):
                yield f"answers job {event.job}, which was not approved"
            if self._policy.get("require_verifier") and not event.verifier:
                yield f"answers job {event.job} without the verifier that the policy requires"

    def _take(self, entry: Entry) -> str:
        event = entry.event
        if isinstance(event, Question):
            self._questions[event.job] = event
            if event.held:
                self._held.add(event.job)
            cost = "with no guarantee" if event.rho is None else f"at ρ = {event.rho:.4g}"
            return (
                f"{event.analyst} asked for {event.analysis} in {event.study_name} {cost} (job {event.job}), "
                f"reading {', '.join(event.columns) or 'no column'}: {event.options}"
            )
        if isinstance(event, Release) and event.round == 1 and event.verifier:
            return f"The verifier {event.verifier} countersigned the requests of job {event.job}"
        if isinstance(event, Decision):
            self._decisions[event.job] = event.approved
            verb = "approved" if event.approved else "denied"
            return f"{event.person} {verb} job {event.job}" + (f": {event.reason}" if event.reason else "")
        if isinstance(event, PolicyChange):
            before, self._policy = self._policy, event.policy
            if not event.policy.get("approval"):
                self._held.clear()  # a job that was waiting may now run
            if not before:
                return f"The policy was recorded, with a budget of ε = {entry.epsilon_budget:g}"
            return f"The policy changed. {'; '.join(policy_changes(before, event.policy))}"
        if isinstance(event, Recovery):
            self._held.clear()  # their approvals may be among the lost entries
        return "The data was reloaded" if isinstance(event, Reload) else ""


def _is_as_signed(question: Question) -> bool:
    try:
        _, fingerprint = envelope.verify_earlier(question.signed, question.signer, Job)
        signed = envelope.verify_by(question.signed, {question.analyst: question.signer}, fingerprint, Job)
    except RefusalError:
        return False
    job = signed.message
    stated = question.job, question.analysis, question.options, question.rho, question.job_digest
    return stated == (job.id, job.analysis, job.options.decode(errors="replace"), job.rho, signed.digest.hex())
