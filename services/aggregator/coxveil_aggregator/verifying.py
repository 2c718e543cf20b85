"""The waits for a study's verifier: to take a job on, to countersign a request, and to endorse the result."""

import secrets
from abc import abstractmethod

from coxveil_aggregator.phases import Phase
from coxveil_core.wire import messages as m
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.party import Party
from coxveil_core.wire.verification import result_digest, seal_for


class _VerifierPhase(Phase):
    _question: m.Message
    reply = b""
    """The verifier's whole envelope."""

    @abstractmethod
    def _answers(self, message: m.Message) -> bool: ...

    def ask(self) -> None:
        self.party.offer(self.verifier, self._question)

    def take(self, signed: Signed[m.Message]) -> None:
        if signed.sender.name == self.verifier and self._answers(signed.message):
            self.reply = signed.data

    def missing(self) -> list[str]:
        return [] if self.reply else [self.verifier]


class EngagePhase(_VerifierPhase):
    def __init__(self, party: Party, job: Signed[m.Job], reservations: tuple[bytes, ...], key: bytes) -> None:
        super().__init__(party, job)
        self._question = m.Engage(job.message.id, job.data, reservations, key)

    def _answers(self, message: m.Message) -> bool:
        return isinstance(message, m.Followed)


class ReviewPhase(_VerifierPhase):
    def __init__(self, party: Party, job: Signed[m.Job], request: m.Request, terms: m.Terms) -> None:
        super().__init__(party, job)
        self.round, self._terms = request.round, terms.digest
        self._question = m.Review(request.job_id, request.round, request.query)

    def _answers(self, message: m.Message) -> bool:
        return isinstance(message, m.Countersignature) and message.request == self._terms


class EndorsePhase(_VerifierPhase):
    def __init__(self, party: Party, job: Signed[m.Job], rounds: int, result: bytes) -> None:
        super().__init__(party, job)
        self.round, self.salt = rounds, secrets.token_bytes(16)
        self._result = result_digest(job.data, result, self.salt)
        sealed = seal_for(self.roster.cards[self.verifier], job.message.id, 0, (result, self.salt))
        self._question = m.Conclude(job.message.id, rounds, sealed)

    def _answers(self, message: m.Message) -> bool:
        return isinstance(message, m.Endorsement) and message.result == self._result
