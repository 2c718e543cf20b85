"""Pairwise masks (Bonawitz et al., 2017): they cancel only in the sum over all sites for one and the same request."""

import numpy as np

from coxveil_core.arrays import Ints
from coxveil_core.crypto.identity import Identity, digest
from coxveil_core.crypto.residues import PRIMES
from coxveil_core.crypto.ring import uniform
from coxveil_core.study.study import Roster

_BATCH_VALUES = 2**15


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
        mask = np.zeros((width, slots), np.int64)
        # A study's work here grows with the square of its sites, so many pairs are expanded at once.
        at_once = max(1, _BATCH_VALUES // slots)
        for first in range(0, len(self._pairs), at_once):
            signs, secrets = zip(*self._pairs[first : first + at_once], strict=True)
            seeds = [digest("mask", secret, request) for secret in secrets]
            for row, prime in zip(mask, PRIMES, strict=False):
                row += np.array(signs) @ uniform(seeds, prime, slots).view(np.int64)
        return mask
