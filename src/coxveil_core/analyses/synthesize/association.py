"""What a noisy table of two axes says of how they go together."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from coxveil_core.arrays import Floats

_LEAST_SHARE = 0.02
"""Of what independence would put in a cell."""


class _Part(NamedTuple):
    """Some of the gap between two tables, and the squared size that noise alone would give it."""

    gap: Floats
    noise: float

    @property
    def size(self) -> float:
        return float((self.gap**2).sum())

    @property
    def credit(self) -> float:
        """How much of the gap to believe. There are many tables, so some noise always looks large."""
        return 1 - 2 * self.noise / max(self.size, 2 * self.noise)


@dataclass(frozen=True)
class Measured:
    """Counts, with noise of this `variance` on each."""

    counts: Floats
    variance: float

    def joined(self, other: "Measured") -> "Measured":
        own = other.variance / (self.variance + other.variance)
        return Measured(own * self.counts + (1 - own) * other.counts, own * self.variance)

    def misfit(self, expected: Floats, trend: Floats) -> float:
        """The squared gap beyond noise. A part with many cells counts for less, since noise can hide more in it."""
        parts = self._parts(expected, trend)
        return sum((part.size - part.noise) * math.sqrt(self.variance / part.noise) for part in parts)

    def target(self, independent: Floats, trend: Floats) -> Floats:
        """Shares, drawn towards independence as far as noise explains the counts."""
        kept = sum(part.gap * part.credit for part in self._parts(independent, trend))
        counts = np.maximum(independent + kept, _LEAST_SHARE * independent)
        return np.asarray(counts / counts.sum())

    def _parts(self, expected: Floats, trend: Floats) -> list[_Part]:
        """The gap less that in its margins. Much of it usually lies along the `trend`, and little of the noise."""
        rows, columns = expected.sum(axis=1) / expected.sum(), expected.sum(axis=0) / expected.sum()
        gap = self.counts - expected
        gap -= np.outer(rows, gap.sum(axis=0))
        gap -= np.outer(gap.sum(axis=1), columns)
        noise = self.variance * math.prod(float(len(each) * (1 + (each**2).sum()) - 2) for each in (rows, columns))
        if gap.size == 4:
            return [_Part(gap, noise)]
        along = trend * (gap * trend).sum()
        return [_Part(along, self.variance), _Part(gap - along, max(noise - self.variance, self.variance))]
