"""Signing and opening messages. Nothing of a message is parsed before its signature holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Generic, TypeVar, cast

import msgspec
from msgspec import Meta, Struct

from coxveil_core import limits
from coxveil_core.arrays import pack, unpack
from coxveil_core.crypto.identity import Identity, digest, signed_by
from coxveil_core.errors import RefusalError
from coxveil_core.study.study import Card, Study
from coxveil_core.wire.messages import AnyMessage, Message, Word

FORMAT = 1
M = TypeVar("M", bound=Message)
M_co = TypeVar("M_co", bound=Message, covariant=True)


class Envelope(Struct, frozen=True, array_like=True, forbid_unknown_fields=True):
    format: int
    fingerprint: Word
    sender: Word
    body: memoryview
    """Decoded as a view, since it may hold megabytes of ciphertexts."""
    signature: Annotated[bytes, Meta(min_length=64, max_length=64)]


@dataclass(frozen=True)
class Signed(Generic[M_co]):
    """A message whose signature held. `data` is its envelope, for passing on."""

    sender: Card
    message: M_co
    digest: bytes
    data: bytes


def sign(identity: Identity, study: Study, message: Message) -> bytes:
    return sign_under(identity, study.fingerprint, message)


def sign_under(identity: Identity, fingerprint: str, message: Message) -> bytes:
    body = pack(message)
    signature = identity.sign(_digest(fingerprint, identity.name, body))
    return pack(Envelope(FORMAT, fingerprint, identity.name, memoryview(body), signature))


def verify(data: bytes, study: Study, kind: type[M]) -> Signed[M]:
    return verify_by(data, study.roster.cards, study.fingerprint, kind)


def verify_by(data: bytes, cards: Mapping[str, Card], fingerprint: str, kind: type[M]) -> Signed[M]:
    if len(data) > limits.WHOLE_MESSAGE_BYTES:
        raise RefusalError("limit", f"A message may have at most {limits.WHOLE_MESSAGE_BYTES:,} bytes.")
    envelope = _decode(data, Envelope)
    if envelope.format != FORMAT:
        raise RefusalError("format", f"A message has format {envelope.format}. Run one version at all parties.")
    if envelope.fingerprint != fingerprint:
        raise RefusalError("study", "A message is for another study, or another revision of this one.")
    sender = cards.get(envelope.sender)
    if sender is None:
        raise RefusalError("stranger", f"The study does not list the sender {envelope.sender!r}.")
    return _opened(envelope, sender, kind, data)


def verify_earlier(data: bytes, sender: Card, kind: type[M]) -> tuple[M, str]:
    """A known party's message from any revision of a study, and that revision's fingerprint."""
    envelope = _decode(data, Envelope)
    return _opened(envelope, sender, kind, data).message, envelope.fingerprint


def reopen(data: bytes, kind: type[M]) -> M:
    """A message whose signature was checked before it was stored."""
    return cast(M, _decode(_decode(data, Envelope).body, cast(type[Message], AnyMessage)))


def _opened(envelope: Envelope, sender: Card, kind: type[M], data: bytes) -> Signed[M]:
    hashed = _digest(envelope.fingerprint, envelope.sender, envelope.body)
    if not signed_by(sender, hashed, envelope.signature):
        raise RefusalError("signature", f"A message does not bear the signature of {sender.name}.")
    message = _decode(envelope.body, cast(type[Message], AnyMessage))
    if not isinstance(message, kind) or sender.role not in message.authors:
        raise RefusalError("role", f"A {type(message).__name__} from the {sender.role} {sender.name} is out of place.")
    return Signed(sender, message, hashed, data)


def _digest(fingerprint: str, sender: str, body: bytes | memoryview) -> bytes:
    return digest("message", fingerprint.encode(), sender.encode(), body)


T = TypeVar("T")


def _decode(data: bytes | memoryview, kind: type[T]) -> T:
    try:
        return unpack(data, kind)
    except msgspec.DecodeError as error:
        raise RefusalError("malformed", f"A message is malformed: {str(error)[:200]}") from error
