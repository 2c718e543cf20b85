"""Threshold encryption of a vector: encrypt, add, partially decrypt, fuse."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.crypto import residues
from coxveil_core.crypto.context import Context, context
from coxveil_core.crypto.ring import Ring, Words, uniform
from coxveil_core.errors import RefusalError

SchemeName = Literal["bfv", "ckks"]
SCHEMES: tuple[SchemeName, ...] = ("bfv", "ckks")
_VOID_SPREAD = 2**26
_CKKS_TOLERANCE = 1e-3
# Flooding has a fixed size, so values that are encrypted larger open more precisely. A thousand void slots then reach
# 2^46, where the modulus holds 2^59. A chunk's leading 1 is magnified too, so parties that differ here open no sum.
_CKKS_GAIN = 2**10


@dataclass(frozen=True)
class Shape:
    """A vector of `slots` values, as residues modulo `width` primes under BFV, or magnified under CKKS.

    Each prime's row of residues is cut into chunks, and each chunk is a ciphertext modulo that prime. Where it saves
    ciphertexts, as with a short vector, all the residues travel as halves in the first prime's row. A chunk starts
    with a 1, so that a sum counts its sites, and is padded with zeros: a missing or doubled partial decryption
    garbles both.
    """

    scheme: SchemeName
    slots: int
    width: int
    whole: bool = False
    """Never use halves. An offset in a partial decryption then shifts a sum, and cannot make it jump."""

    @property
    def ring(self) -> Ring:
        return ring_of(self.scheme)

    @property
    def ciphertexts(self) -> int:
        rows, length = self._layout
        return rows * self._chunks(length)

    def encrypt(self, values: Floats | Ints, mask: Ints | None, key: bytes, seed: bytes) -> bytes:
        """`seed` is that of the key's common polynomial. NaN voids a slot: its sum comes out random."""
        void = np.isnan(values)
        if self.scheme == "bfv":
            assert mask is not None, "a BFV contribution is always masked"
            rows: Floats | Ints = residues.split(np.where(void, 0, values), self.width) + mask
            for row, prime in zip(rows, residues.PRIMES, strict=False):
                row[void] = uniform([secrets.token_bytes(32)], prime, int(void.sum()))[0]
            if self._halved:
                rows = residues.halve(rows.astype(np.int64))
        else:
            rows = values.astype(np.float64)[None]
            rows[0, void] = uniform([secrets.token_bytes(32)], 2**53, int(void.sum()))[0] / 2**53 * _VOID_SPREAD
        return b"".join(
            lane.encrypt(key, seed, np.insert(rows[row, chunk].astype(np.float64), 0, 1) * self._gain)
            for lane, row, chunk in self._pieces()
        )

    def read(self, ciphertexts: bytes) -> Words:
        return self.ring.read(ciphertexts, 2 * self.ciphertexts)

    def partials(self, total: Words, sub_keys: dict[int, bytes]) -> dict[int, bytes]:
        pieces = [lane.partials(total[2 * at : 2 * at + 2], sub_keys) for at, (lane, _, _) in enumerate(self._pieces())]
        return {index: b"".join(piece[index] for piece in pieces) for index in sub_keys}

    def fuse(self, partials: Iterable[bytes], sites: int) -> Floats | Ints:
        """Open a sum of `sites` contributions, given one partial decryption under every sub-key."""
        summed = self.ring.sum(self.ring.read(partial, self.ciphertexts) for partial in partials)
        rows = np.empty(self._layout)
        for polynomial, (lane, row, chunk) in zip(summed, self._pieces(), strict=True):
            decoded, used = lane.decode(polynomial) / self._gain, chunk.stop - chunk.start
            if not np.abs(np.append(decoded[0] - sites, decoded[1 + used :])).max() < _CKKS_TOLERANCE:
                raise RefusalError("fusion", "The partial decryptions do not open to a sum over all the sites.")
            rows[row, chunk] = decoded[1 : 1 + used]
        if self.scheme == "ckks":
            return rows.ravel()
        integers = rows.astype(np.int64)
        return residues.combine(residues.rejoin(integers, self.width) if self._halved else integers)

    @property
    def _gain(self) -> int:
        return _CKKS_GAIN if self.scheme == "ckks" else 1

    @property
    def _halved(self) -> bool:
        return not self.whole and self._chunks(2 * self.width * self.slots) < self.width * self._chunks(self.slots)

    @property
    def _layout(self) -> tuple[int, int]:
        """The number and the length of the rows that are encrypted."""
        return (1, 2 * self.width * self.slots) if self._halved else (self.width, self.slots)

    @property
    def _room(self) -> int:
        return _key_context(self.scheme).slots - 1

    def _chunks(self, length: int) -> int:
        return -(-length // self._room)

    def _pieces(self) -> list[tuple[Context, int, slice]]:
        rows, length = self._layout
        lanes = [context(prime) for prime in residues.PRIMES[:rows]] if self.scheme == "bfv" else [context(None)]
        return [
            (lane, row, slice(first, min(first + self._room, length)))
            for first in range(0, length, self._room)
            for row, lane in enumerate(lanes)
        ]


def ring_of(scheme: SchemeName) -> Ring:
    return _key_context(scheme).ring


def new_sub_key(scheme: SchemeName, seed: bytes) -> tuple[bytes, bytes]:
    """A secret and its public share. The joint key is the sum of all shares."""
    return _key_context(scheme).new_sub_key(seed)


def opens(scheme: SchemeName, seed: bytes, secret: bytes, share: bytes) -> bool:
    """Whether `secret` belongs to `share`, and both to the common polynomial."""
    shape = Shape(scheme, 1, 1)
    ciphertext = shape.read(shape.encrypt(np.zeros(1), np.zeros((1, 1), np.int64), share, seed))
    try:
        shape.fuse(shape.partials(ciphertext, {0: secret}).values(), sites=1)
    except RefusalError:
        return False
    return True


def _key_context(scheme: SchemeName) -> Context:
    """A BFV key does not involve the plaintext modulus, and the four contexts share one ring, so one key serves all."""
    return context(residues.PRIMES[0] if scheme == "bfv" else None)
