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
        for sign, secret in self._pairs:
            (np.add if sign > 0 else np.subtract)(mask, below(digest("mask", secret, request), moduli), out=mask)
        return mask.reshape(width, slots)


def below(key: bytes, moduli: NDArray[np.int32]) -> NDArray[np.int32]:
    """An integer below each modulus, by AES-256 in counter mode and rejection, so without bias."""
    stream = Cipher(algorithms.AES256(key), _FROM_ZERO).encryptor()

    def draw(count: int) -> NDArray[np.int32]:
        return np.asarray(np.frombuffer(stream.update(bytes(4 * count)), "<i4") & (2**_BITS - 1))

    values = draw(len(moduli))
    rejected = (values >= moduli).nonzero()[0]
    while len(rejected):
        values[rejected] = draw(len(rejected))
        rejected = rejected[values[rejected] >= moduli[rejected]]
    return values
