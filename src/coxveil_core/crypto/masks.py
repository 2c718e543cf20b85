"""Pairwise masks (Bonawitz et al., 2017): they cancel only in the sum over all sites for one and the same request."""

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from numpy.typing import NDArray

from coxveil_core.arrays import Ints
from coxveil_core.crypto.identity import Identity, digest
from coxveil_core.crypto.residues import PRIMES
from coxveil_core.study.study import Roster

_BITS = max(PRIMES).bit_length()
_FROM_ZERO = modes.CTR(bytes(16))
"""Every key is used for one stream alone."""
_BATCH_VALUES = 2**18
"""Short masks are drawn for many pairs at once, as each call to numpy costs more than its work."""


class Masks:
    def __init__(self, identity: Identity, roster: Roster) -> None:
        self._pairs: list[tuple[int, bytes]] = []
        for other in set(roster.sites) - {identity.name}:
            # Without the names, a site that enrolled with another's public key could cancel a third site's mask.
            names = (name.encode() for name in sorted((identity.name, other)))
            secret = digest("pair", identity.shared_secret(roster.cards[other]), *names)
            self._pairs.append((1 if identity.name < other else -1, secret))

    def for_request(self, request: bytes, width: int, slots: int) -> Ints:
        """A row for each prime."""
        mask, moduli = np.zeros(width * slots, np.int64), np.repeat(np.array(PRIMES[:width], np.int32), slots)
        batch = max(1, _BATCH_VALUES // len(moduli))
        for first in range(0, len(self._pairs), batch):
            signs, secrets = zip(*self._pairs[first : first + batch], strict=True)
            drawn = below([digest("mask", secret, request) for secret in secrets], moduli)
            for sign, row in zip(signs, drawn, strict=True):
                (np.add if sign > 0 else np.subtract)(mask, row, out=mask)
        return mask.reshape(width, slots)


def below(keys: list[bytes], moduli: NDArray[np.int32]) -> NDArray[np.int32]:
    """For each key, an integer below each modulus, by AES-256 in counter mode and rejection, so without bias."""
    streams = [Cipher(algorithms.AES256(key), _FROM_ZERO).encryptor() for key in keys]

    def draw(counts: list[int]) -> NDArray[np.int32]:
        drawn = b"".join(stream.update(bytes(4 * n)) for stream, n in zip(streams, counts, strict=True) if n)
        return np.asarray(np.frombuffer(drawn, "<i4") & (2**_BITS - 1))

    values = draw([len(moduli)] * len(keys)).reshape(len(keys), len(moduli))
    rows, columns = np.divmod(np.flatnonzero(values >= moduli), len(moduli))
    while len(rows):
        values[rows, columns] = again = draw(np.bincount(rows, minlength=len(keys)).tolist())
        rejected = again >= moduli[columns]
        rows, columns = rows[rejected], columns[rejected]
    return values
