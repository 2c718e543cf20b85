"""The public files that pass between a party and the coordinator, and the party's record of what it approved."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from coxveil_core.crypto.identity import Identity, digest, signed_by
from coxveil_core.errors import InputError
from coxveil_core.study.documents import load_yaml
from coxveil_core.study.loading import load_study, parse_study
from coxveil_core.study.study import Card, Study

Signature = Annotated[str, Meta(pattern=r"\A[0-9a-f]{128}\Z")]


class Application(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A party's card.yaml. The signature ties the certificate request to the card."""

    format: int = 1
    card: Card
    request: str
    signature: Signature

    @classmethod
    def signed(cls, identity: Identity, request: str) -> "Application":
        return cls(card=identity.card, request=request, signature=identity.sign(_applied(identity.card, request)).hex())

    @classmethod
    def read(cls, path: Path) -> "Application":
        read = load_yaml(path, cls)
        if not signed_by(read.card, _applied(read.card, read.request), bytes.fromhex(read.signature)):
            raise InputError(f"{path} was changed after its party signed it. Ask for the card again.")
        return read


class Invitation(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True, dict=True):
    """All that one party needs to join one revision of a study."""

    format: int = 1
    study_text: str = msgspec.field(name="study")
    broker: str
    authority: str
    certificate: str

    @cached_property
    def study(self) -> Study:
        study = _parsed(self.study_text)
        if study.federation is None:
            raise InputError("The invitation's study has no parties. Ask the coordinator for the invitation again.")
        return study


class Membership(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """It outlives the party's leaving and the study's closing, so that no older revision can be approved again."""

    format: int = 1
    invitation: Invitation
    left: bool = False
    approval: Signature

    @classmethod
    def signed(cls, identity: Identity, invitation: Invitation, *, left: bool = False) -> "Membership":
        return cls(invitation=invitation, left=left, approval=identity.sign(_approved(invitation, left)).hex())

    def approved_by(self, card: Card) -> bool:
        return signed_by(card, _approved(self.invitation, self.left), bytes.fromhex(self.approval))

    @property
    def study(self) -> Study:
        return self.invitation.study

    @property
    def active(self) -> bool:
        return self.status == "active"

    @property
    def status(self) -> str:
        return "closed" if self.study.roster.closed else "left" if self.left else "active"


def read_any_study(path: Path) -> Study:
    """The study in a draft, an assembled study file, an invitation, or a home's record of one."""
    keys = load_yaml(path, dict)
    if "invitation" in keys:
        return load_yaml(path, Membership).study
    return load_yaml(path, Invitation).study if "certificate" in keys else load_study(path)


def read_study(path: Path) -> Study:
    """As `read_any_study`, but not a draft."""
    study = read_any_study(path)
    if study.federation is None:
        raise InputError(f"{path} is a draft, with no parties and so no fingerprint. Run `coxveil study assemble`.")
    return study


@lru_cache(maxsize=4)
def _parsed(text: str) -> Study:
    """The homes that one process serves share a study, which grows with their number."""
    return parse_study(text, "the invitation's study")


def _applied(card: Card, request: str) -> bytes:
    parts = card.name, card.role, card.signing_key, card.sealing_key, card.masking_key, request
    return digest("application", *(part.encode() for part in parts))


def _approved(invitation: Invitation, left: bool) -> bytes:
    parts = invitation.study.fingerprint, invitation.broker, invitation.authority, "left" if left else "member"
    return digest("approval", *(part.encode() for part in parts))
