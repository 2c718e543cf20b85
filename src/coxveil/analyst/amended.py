"""An analyst who follows the study to a revision that it has approved, even in the middle of a job."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from coxveil.analyst.client import Analyst, PartyStatus
from coxveil.party.home import Home
from coxveil_core.errors import InputError
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope, switching
from coxveil_core.wire import messages as m
from coxveil_core.wire.reports import Content, JobNews
from coxveil_core.wire.transport import Mailbox, TransportError

_REMINDER_SECONDS = 10.0
_ASKING_SECONDS = 3.0


class _AmendedError(Exception):
    """The question must be signed again, under the new fingerprint."""


class _Watched:
    """A mailbox that shows `inspect` each message first."""

    def __init__(self, mailbox: Mailbox, inspect: Callable[[bytes], None]) -> None:
        self._mailbox, self._inspect = mailbox, inspect

    def send(self, address: str, data: bytes) -> None:
        self._mailbox.send(address, data)

    def receive(self, timeout: float) -> bytes | None:
        if (data := self._mailbox.receive(timeout)) is not None:
            self._inspect(data)
        return data

    def close(self) -> None:
        self._mailbox.close()


class EnrolledAnalyst(Analyst):
    def __init__(self, home: Home, study: Study, mailbox: Mailbox) -> None:
        super().__init__(home.identity, study, _Watched(mailbox, self._inspect))
        self._home, self._reminded = home, -_REMINDER_SECONDS
        if self._awaited():
            # Any question shows which revision is in force, whose columns a job must be drafted for.
            nonce, until = secrets.token_hex(16), time.time() + _ASKING_SECONDS
            next(self._exchange(m.Inquiry(nonce, "jobs"), nonce, lambda: until), None)

    def status(self, wait: float = 5.0) -> list[PartyStatus]:
        study, parties = self.study, super().status(wait)
        return parties if study is self.study else super().status(wait)

    def _exchange(
        self, question: m.Message, nonce: str, until: Callable[[], float], on_silence: Callable[[], None] = lambda: None
    ) -> Iterator[Content]:
        """A job keeps its id when it is signed again, so the aggregator and the sites take it only once."""
        self._remind()
        while True:
            with suppress(_AmendedError):
                yield from super()._exchange(question, nonce, until, on_silence)
                return

    def _study_of(self, news: JobNews) -> Study:
        fingerprint = switching.fingerprint_of(news.job)
        if fingerprint == self.study.fingerprint:
            return self.study
        revisions = self._home.revisions(self._home.membership(self.study.roster.id))
        return next((study for study in revisions if study.fingerprint == fingerprint), self.study)

    def _later(self) -> list[Study]:
        try:
            current = self._home.membership(self.study.roster.id)
        except InputError:
            return []  # a session outlives its home
        approved = [each.study for each in (current, *self._home.upcoming(current)) if each.active]
        return [study for study in approved if study.roster.revision > self.study.roster.revision]

    def _awaited(self) -> list[Study]:
        """Most analysts have never been sent an amendment, and are spared reading their home again."""
        return self._later() if self._home.amendments(self.study).path.exists() else []

    def _remind(self) -> None:
        """The aggregator may have been away when the approval was first sent."""
        if time.monotonic() - self._reminded < _REMINDER_SECONDS:
            return
        self._reminded = time.monotonic()
        if later := self._awaited():
            with suppress(TransportError):
                self._mailbox.send(self.study.roster.aggregator, envelope.sign(self.identity, later[-1], m.Approved()))

    def _inspect(self, data: bytes) -> None:
        if switching.fingerprint_of(data) == self.study.fingerprint:
            return
        for study in self._later():
            if switching.proves_switch(data, study):
                if (folder := self._home.amendments(study)).path.exists():
                    folder.adopt(study)
                self.study = study
                raise _AmendedError
