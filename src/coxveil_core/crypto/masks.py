"""Pairwise masks (Bonawitz et al., 2017): they cancel only in the sum over all sites for one and the same request."""

import numpy as np

from coxveil_core.arrays import Ints
from coxveil_core.crypto.identity import Identity, digest
from coxveil_core.crypto.residues import PRIMES
from coxveil_core.crypto.ring import uniform
from coxveil_core.study.study import Roster


class Masks:
    def __init__(self, identity: Identity, roster: Roster) -> None:
        self._pairs = [
            (1 if identity.name < other else -1, identity.shared_secret(roster.cards[other]))
            for other in roster.sites
            if other != identity.name
        ]

    def for_request(self, request: bytes, width: int, slots: int) -> Ints:
        """A row for each prime."""
        mask = np.zeros((width, slots), np.int64)
        for sign, secret in self._pairs:
            seed = digest("mask", secret, request)
            for row, prime in zip(mask, PRIMES, strict=False):
                row += sign * uniform(seed, prime, slots).view(np.int64)
        return mask
