"""What the coordinator sends a party through the broker: its latest invitation, signed with the authority's key."""

import msgspec
from msgspec import Struct

from coxveil.party import certificates
from coxveil.party.documents import Invitation
from coxveil_core.arrays import pack, unpack
from coxveil_core.crypto.identity import digest
from coxveil_core.errors import InputError


class Notice(Struct, frozen=True, forbid_unknown_fields=True):
    """`revoked` lists every signing key that the study has ever barred, since a notice replaces the one before."""

    invitation: Invitation
    revoked: tuple[str, ...]
    issued: float

    def signed(self, authority: certificates.Authority) -> bytes:
        body = pack(self)
        return pack((body, authority.sign(digest("notice", body))))

    @classmethod
    def verify(cls, data: bytes, known: Invitation) -> "Notice":
        """`known` is what the party has approved, which names the authority and the study."""
        try:
            body, signature = unpack(data, tuple[bytes, bytes])
            if not certificates.signed_by_authority(known.authority, digest("notice", body), signature):
                raise InputError("A notice does not bear the coordinator's signature.")
            notice = unpack(body, cls)
        except msgspec.DecodeError:
            raise InputError("A notice is malformed, or comes from a later release of Coxveil.") from None
        if notice.invitation.study.roster.id != known.study.roster.id:
            raise InputError("A notice is for another study.")
        return notice

    @property
    def order(self) -> tuple[int, float]:
        """Greater for a later notice."""
        return self.invitation.study.roster.revision, self.issued
