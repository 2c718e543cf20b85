"""Multiplicative weights over candidate rows, each of which has one group on every axis.

The whole domain is too large to hold, so the candidates are a sample of it, drawn afresh after each fit.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np

from coxveil_core.arrays import Floats, Ints

_CANDIDATES = 20_000
_SWEEPS = 8
_LARGEST_FACTOR = 3.0
Table = tuple[int, ...]


class Candidates:
    """A row's weight is the product of a factor for its cell in each table that was fitted."""

    def __init__(self, margins: Sequence[Floats], rng: np.random.Generator) -> None:
        self._margins, self._rng = margins, rng
        self._rows = np.array([rng.choice(len(shares), _CANDIDATES, p=shares) for shares in margins])
        self._weights: Floats = np.full(_CANDIDATES, 1 / _CANDIDATES)
        self._logs: dict[Table, Floats] = {(axis,): np.log(shares) for axis, shares in enumerate(margins)}

    def shares(self, table: Table) -> Floats:
        shape = [len(self._margins[axis]) for axis in table]
        cells = np.ravel_multi_index(tuple(self._rows[list(table)]), shape)
        return np.bincount(cells, self._weights, math.prod(shape)).reshape(shape).astype(np.float64)

    def fit(self, targets: Mapping[Table, Floats]) -> None:
        """Reweight towards each table's target in turn, and last towards the margins, which are known best."""
        margins: dict[Table, Floats] = {(axis,): shares for axis, shares in enumerate(self._margins)}
        for sweep in range(_SWEEPS):
            for table, target in {**targets, **margins}.items():
                ratio = (target + 1 / _CANDIDATES) / (self.shares(table) + 1 / _CANDIDATES)
                factor = np.clip(ratio, 1 / _LARGEST_FACTOR, _LARGEST_FACTOR)
                self._weights *= factor[tuple(self._rows[list(table)])]
                self._weights /= self._weights.sum()
                self._logs[table] = self._logs.get(table, 0) + np.log(factor)
            if sweep in (0, _SWEEPS // 2):
                self._renew()

    def sample(self, count: int) -> Ints:
        """Rows in proportion to their weights, with an axis on each line."""
        places = np.searchsorted(self._weights.cumsum(), (np.arange(count) + self._rng.random()) / count)
        return np.asarray(self._rows[:, np.minimum(places, _CANDIDATES - 1)])

    def _renew(self) -> None:
        """Resample, and part the copies by a Gibbs sweep, so that the weight never rests on a few candidates."""
        self._rows, self._weights = self.sample(_CANDIDATES), np.full(_CANDIDATES, 1 / _CANDIDATES)
        for axis, shares in enumerate(self._margins):
            logits = self._rng.gumbel(size=(_CANDIDATES, len(shares)))
            for table, logs in self._logs.items():
                if axis in table:
                    others = tuple(self._rows[other] for other in table if other != axis)
                    logits += np.moveaxis(logs, table.index(axis), -1)[others]
            self._rows[axis] = logits.argmax(axis=1)
