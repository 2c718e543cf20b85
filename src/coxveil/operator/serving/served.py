"""One party in one study. Its link lasts, while its service is replaced whenever the study or the policy changes."""

import logging
import threading
import time
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING, cast

from coxveil.operator.enrolment import amendments
from coxveil.operator.enrolment.roll_call import RollCall
from coxveil.operator.serving.roles import Builder
from coxveil.party import certificates
from coxveil.party.documents import Invitation, Membership
from coxveil.party.notices import Notice
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.monitoring import labels_of
from coxveil_core.study.study import Study
from coxveil_core.wire import envelope, switching
from coxveil_core.wire import messages as m
from coxveil_core.wire.amqp import Link
from coxveil_core.wire.party import Party
from coxveil_core.wire.revisions import PING_SECONDS
from coxveil_core.wire.transport import TransportError

if TYPE_CHECKING:
    from coxveil_aggregator.service import Aggregator

_log = logging.getLogger(__name__)


class Served:
    """The service is called and replaced only on the link's thread. Other threads call `renew` and `expect`."""

    def __init__(self, builder: Builder, membership: Membership) -> None:
        self._builder, self._home, self.membership = builder, builder.home, membership
        self._folder = self._home.amendments(membership.study)
        self._endpoint = self._home.endpoint(membership)
        self._moving = threading.RLock()
        self.upcoming: list[Membership] = []
        self._notice: Notice | None = None
        self._changes, self._changes_seen = 1, 0
        self._roll_call: RollCall | None = None
        self._announced = "", 0.0
        self._early: dict[str, bytes] = {}
        """Each analyst's last word under an unknown fingerprint, which may be an approval that outran the notice."""
        self.link = Link(self._endpoint, self._on_notice)
        builder.prepare(membership.study)
        self.service: Party = builder.build(membership.study, self.link.send)
        self._log_serving()

    @property
    def study(self) -> Study:
        return self.service.study

    @property
    def title(self) -> str:
        return f"{self.service.name} in {self.study.name}"

    @property
    def certificate_expiry(self) -> float:
        return certificates.validity(self.membership.invitation.certificate)[1].timestamp()

    def start(self) -> None:
        self.link.start(self)

    def renew(self, membership: Membership) -> None:
        """Take another certificate or broker for the revision in force."""
        with self._moving:
            if membership.study.fingerprint == self.membership.study.fingerprint:
                self._move(membership)

    def expect(self, upcoming: list[Membership]) -> None:
        """The later revisions that the party has approved and can serve, oldest first."""
        self.upcoming = upcoming
        self._changes += 1

    def handle(self, data: bytes) -> None:
        self._catch_up()
        if switching.fingerprint_of(data) != self.study.fingerprint:
            if self._hear_other_revision(data):
                return
        elif self._roll_call is not None and self._roll_call.draining and self._is_job(data):
            return  # its analyst repeats it, and signs it for the new revision once that is in force
        self.service.handle(data)

    def tick(self) -> None:
        self._catch_up()
        self.service.tick()
        if (later := self._later()) and self._aggregates:
            self._switch_if_due()
        elif later:
            self._announce(later[-1].study)

    @property
    def _aggregates(self) -> bool:
        return self.service.identity.role == "aggregator"

    def _later(self) -> list[Membership]:
        return [each for each in self.upcoming if each.study.roster.revision > self.study.roster.revision]

    def _on_notice(self, data: bytes) -> None:
        # The revocations count even if the notice cannot be written down.
        with suppress(InputError):
            self._bar(Notice.verify(data, self.membership.invitation))
        amendments.receive(self._home, data, self.study.roster.id)
        self._changes += 1

    def _bar(self, notice: Notice) -> None:
        self.service.revoked |= {card.name for card in self.study.roster.parties if card.signing_key in notice.revoked}

    def _catch_up(self) -> None:
        if self._builder.outdated(self.service):
            revoked = self.service.revoked
            self.service = self._builder.build(self.study, self.link.send, self.service)
            self.service.revoked = revoked
        if (changes := self._changes) != self._changes_seen:
            self._notice = self._folder.notice(self.membership.invitation)
            if self._notice is not None:
                self._bar(self._notice)
            if self._aggregates:
                self._call_the_roll()
            self._changes_seen = changes

    def _call_the_roll(self) -> None:
        """Others may approve before the aggregator does, so it counts for the latest revision that it has heard of."""
        heard = [each.study for each in self.upcoming] + ([self._notice.invitation.study] if self._notice else [])
        proposed = max([self.study, *heard], key=lambda study: study.roster.revision)
        if proposed is self.study:
            self._roll_call = None
        elif self._roll_call is None or self._roll_call.proposed.fingerprint != proposed.fingerprint:
            self._roll_call = RollCall(self._folder.path, self.study, proposed)
            for data in self._early.values():
                self._roll_call.hear(data)

    def _is_job(self, data: bytes) -> bool:
        try:
            return isinstance(envelope.reopen(data, m.Message), m.Job)
        except RefusalError:
            return False

    def _hear_other_revision(self, data: bytes) -> bool:
        """True if that is all there is to do with the message."""
        if self._aggregates:
            return self._hear_as_aggregator(data)
        for later in self._later():
            if switching.proves_switch(data, later.study):
                self._switch(later)
                return False
        sender = switching.known_sender(data, self.study)
        if sender is not None and sender.role == "aggregator" and not self._later():
            self._announce(self.study)  # a newcomer is on the new revision from the start
        return False

    def _hear_as_aggregator(self, data: bytes) -> bool:
        if self._roll_call is not None and self._roll_call.hear(data):
            return True
        sender = switching.known_sender(data, self.study)
        if sender is not None and sender.role == "analyst":
            self._early[sender.name] = data
            self.service.offer(sender.name, m.Adopted())
        return False

    def _announce(self, study: Study) -> None:
        fingerprint, when = self._announced
        aggregator = study.roster.aggregator
        if aggregator == self.study.roster.aggregator and (
            fingerprint != study.fingerprint or time.monotonic() - when >= PING_SECONDS / 2 * study.roster.pace
        ):
            with suppress(TransportError):
                self.link.send(aggregator, envelope.sign(self.service.identity, study, m.Approved()))
                self._announced = study.fingerprint, time.monotonic()

    def _switch_if_due(self) -> None:
        latest, roll_call = self._later()[-1], self._roll_call
        if roll_call is None or roll_call.proposed.fingerprint != latest.study.fingerprint:
            return
        halted = bool(self.service.revocation_trouble())
        if roll_call.due({} if halted else cast("Aggregator", self.service).job_counts()):
            self._switch(latest)
            self.service.tick()  # whose ping moves the others

    def _switch(self, membership: Membership) -> None:
        # Noted first: a key holder's new service erases a replaced key, after which there is no way back.
        self._folder.adopt(membership.study)
        previous, self.service = self.service, self._builder.build(membership.study, self.link.send, self.service)
        previous.close()
        with self._moving:
            self._move(membership)
        self._changes += 1
        self._catch_up()
        self._log_serving()

    def _move(self, membership: Membership) -> None:
        if _way_in(membership.invitation) != _way_in(self.membership.invitation):
            self._endpoint = self._home.endpoint(membership)
        elif membership.study.fingerprint != self.membership.study.fingerprint:
            self._endpoint = replace(self._endpoint, roster=membership.study.roster)
        self.membership = membership
        self.link.move(self._endpoint)

    def _log_serving(self) -> None:
        study = self.study
        details = {"revision": study.roster.revision, "fingerprint": study.fingerprint}
        _log.info("Serving.", extra=labels_of(self.service) | details)


def _way_in(invitation: Invitation) -> tuple[str, str, str]:
    return invitation.broker, invitation.authority, invitation.certificate
