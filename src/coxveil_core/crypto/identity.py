"""A party's long-term secret keys, and the checks that others make with its public card."""

import hashlib
import secrets
from functools import cached_property

from cryptography.exceptions import InvalidSignature, InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from coxveil_core.errors import InputError, RefusalError
from coxveil_core.study.study import Card, Role

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.AES_256_GCM)
SEED_BYTES = 32


def digest(purpose: str, *parts: bytes | memoryview) -> bytes:
    """SHA-256 of a purpose and its parts, framed so that no two inputs run together."""
    state = hashlib.sha256()
    for part in (f"coxveil/1/{purpose}".encode(), *parts):
        state.update(len(part).to_bytes(8, "big"))
        state.update(part)
    return state.digest()


class Identity:
    """Three keys, each with one use, derived from one secret seed."""

    def __init__(self, name: str, role: Role, seed: bytes | None = None) -> None:
        self.name, self.role = name, role
        self.seed = secrets.token_bytes(SEED_BYTES) if seed is None else seed
        self._signing = Ed25519PrivateKey.from_private_bytes(self._derive(b"signing"))
        self._sealing = X25519PrivateKey.from_private_bytes(self._derive(b"sealing"))
        self._masking = X25519PrivateKey.from_private_bytes(self._derive(b"masking"))

    @cached_property
    def card(self) -> Card:
        keys = self._signing.public_key(), self._sealing.public_key(), self._masking.public_key()
        signing, sealing, masking = (key.public_bytes_raw().hex() for key in keys)
        return Card(self.name, self.role, signing, sealing, masking)

    def sign(self, message: bytes) -> bytes:
        """Sign a `digest`, whose purpose keeps one kind of signature from passing for another."""
        return self._signing.sign(message)

    def unseal(self, sealed: bytes, context: bytes) -> bytes:
        try:
            return _SUITE.decrypt(sealed, self._sealing, info=context)
        except (InvalidTag, ValueError) as error:
            raise RefusalError("seal", f"A sealed message is damaged or was not meant for {self.name}.") from error

    def shared_secret(self, other: Card) -> bytes:
        try:
            return self._masking.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(other.masking_key)))
        except ValueError as error:
            raise InputError(f"The masking key of {other.name} is not valid. It must enrol a new identity.") from error

    def _derive(self, use: bytes) -> bytes:
        return HKDF(SHA256(), 32, salt=None, info=b"coxveil/1/identity/" + use).derive(self.seed)


def signed_by(card: Card, message: bytes, signature: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(bytes.fromhex(card.signing_key)).verify(signature, message)
    except InvalidSignature:
        return False
    return True


def seal(recipient: Card, secret: bytes, context: bytes) -> bytes:
    """HPKE (RFC 9180). The recipient must name the same `context`, so nobody can pass the box off as their own."""
    return _SUITE.encrypt(secret, X25519PublicKey.from_public_bytes(bytes.fromhex(recipient.sealing_key)), info=context)
