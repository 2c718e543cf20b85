"""The coordinator's record of one study, from which its invitations and the broker's definitions follow."""

from functools import cached_property

import msgspec
from msgspec import Struct

from coxveil.party.documents import Application
from coxveil_core.crypto.identity import digest
from coxveil_core.study.loading import parse_study
from coxveil_core.study.study import Card, Study


class Member(Struct, frozen=True, forbid_unknown_fields=True):
    application: Application
    login: str
    certificate: str


class Former(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    card: Card
    login: str
    revoked: bool
    lingers: bool = False
    """The broker still admits it, because the study needs it until the others have approved its removal."""


class Record(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, dict=True):
    format: int = 1
    study_text: str = msgspec.field(name="study")
    members: tuple[Member, ...]
    former: tuple[Former, ...] = ()

    @cached_property
    def study(self) -> Study:
        return parse_study(self.study_text, "the coordinator's study")

    @property
    def logins(self) -> dict[str, str]:
        return {member.application.card.name: member.login for member in self.members}

    @property
    def barred_logins(self) -> list[str]:
        closed = self.logins.values() if self.study.roster.closed else ()
        return [*(former.login for former in self.former if not former.lingers), *closed]


def login(study_id: str, application: Application) -> str:
    """Tied to the party's keys, so that a revoked certificate does not work for a successor of the same name."""
    tag = digest("login", study_id.encode(), application.card.signing_key.encode(), application.request.encode())
    return f"{application.card.name[:31]}.{tag.hex()[:32]}"  # X.509 allows a common name 64 characters
