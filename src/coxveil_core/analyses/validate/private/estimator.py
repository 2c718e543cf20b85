"""From one time's noisy life table to estimates, whose errors hold both the sampling and the noise.

Counts are left as released, even below zero, since raising them would bias every sum. Errors come by the delta method.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.validate.private.statistics import GAINS
from coxveil_core.arrays import Floats

_FAINT = 2.0
"""A number at risk within this many deviations of its noise cannot be divided by."""
_PRIOR_PATIENTS = 2.0
"""Added to the events and to the survivors in a variance, as Agresti and Coull do, so that it never vanishes."""
_UNKNOWN = math.nan, math.nan


@dataclass(frozen=True)
class NoisyTable:
    """The blocks of `table_layout` without their gains, and the noise on a cell."""

    cells: Floats
    predicted: Floats
    loss: Floats
    squares: Floats
    sd: float

    @property
    def _pooled(self) -> tuple[Floats, float]:
        return self.cells.sum(axis=0), self.sd * math.sqrt(len(self.cells))

    def observed(self, group: int, z: float) -> tuple[float | None, float | None, float | None]:
        """A group's risk and its interval. If noise hides its last patients, they may all have had the event."""
        cells = self.cells[group]
        clear = _clear_intervals(cells, self.sd)
        if not clear:
            return None, None, None

        def by(intervals: int) -> tuple[float, float]:
            risk, gradient = _linearised(lambda some: _risk(some, self.sd, intervals), cells)
            return risk, z * math.sqrt(gradient**2 @ (_with_prior(cells) + self.sd**2))

        (risk, margin), (least, its_margin) = by(len(cells) // 2), by(clear)
        high = risk + margin if clear == len(cells) // 2 else 1.0
        low, risk, high = np.clip([least - its_margin, risk, high], 0, 1).tolist()
        return max(risk, low), low, high

    def mean_places(self) -> Floats:
        """Of each group's risks within their range, from −1 to 1."""
        return np.asarray(np.clip(self.predicted / np.maximum(self.cells.sum(axis=1), 1), -1, 1))

    def brier(self) -> tuple[float, float]:
        cells, sd = self._pooled
        if _clear_intervals(cells, sd) < len(cells) // 2:
            return _UNKNOWN
        known = len(self.loss)

        def score(values: Floats) -> Floats:
            weights = _weights(values[..., : len(cells)], sd)
            mean = (weights * values[..., len(cells) :]).sum(axis=-1) / (weights * values[..., :known]).sum(axis=-1)
            return np.asarray((mean + 1) / 2)

        estimate, gradient = _linearised(score, np.append(cells, self.loss))
        of_cells, of_loss = gradient[: len(cells)], gradient[len(cells) :]
        counts = np.maximum(cells, 0)
        crossed = 2 * (of_cells[:known] * of_loss) @ self.loss
        sampling = max(of_cells**2 @ counts + crossed + of_loss**2 @ self.squares, 0.0)
        noise = sd**2 * of_cells @ of_cells + (self.sd / GAINS["loss"]) ** 2 * of_loss @ of_loss
        return estimate, math.sqrt(sampling + noise)

    def observed_expected(self, middle: Floats, half: Floats) -> tuple[float, float]:
        """Given each group's range of risks. The sampling error takes a group's patients to share its mean risk."""
        (pooled, sd), groups = self._pooled, len(self.cells)
        expected = middle @ self.cells.sum(axis=1) + half @ self.predicted
        if _clear_intervals(pooled, sd) < len(pooled) // 2 or expected < 3 * self.sd / GAINS["predicted"] * half.max():
            return _UNKNOWN

        def ratio(values: Floats) -> Floats:
            cells = values[..., :-groups].reshape(*values.shape[:-1], groups, -1)
            events = _risk(cells.sum(axis=-2), sd, len(pooled) // 2) * cells.sum(axis=(-2, -1))
            return np.asarray(events / (cells.sum(axis=-1) @ middle + values[..., -groups:] @ half))

        estimate, gradient = _linearised(ratio, np.append(self.cells, self.predicted))
        of_cells, of_places = gradient[:-groups].reshape(groups, -1), gradient[-groups:]
        sampling = ((of_cells + (of_places * self.mean_places())[:, None]) ** 2).ravel() @ self.cells.clip(0).ravel()
        noise = self.sd**2 * ((of_cells**2).sum() + of_places @ of_places / GAINS["predicted"] ** 2)
        return estimate, math.sqrt(sampling + noise)


def _life_table(cells: Floats) -> tuple[Floats, Floats, Floats]:
    """In each interval: the events, the censored, and those who enter it. Here and below, cells may come in rows."""
    intervals = cells.shape[-1] // 2
    events, censored = cells[..., :intervals], cells[..., intervals + 1 :]
    return events, censored, np.cumsum((events + censored)[..., ::-1], axis=-1)[..., ::-1] + cells[..., intervals, None]


def _floors(intervals: int, sd: float) -> Floats:
    return np.asarray(np.maximum(_FAINT * sd * np.sqrt(2 * np.arange(intervals, 0, -1) + 1), 1.0))


def _clear_intervals(cells: Floats, sd: float) -> int:
    _, censored, entering = _life_table(cells)
    return int(np.cumprod(entering - censored / 2 > _floors(len(entering), sd)).sum())


def _risk(cells: Floats, sd: float, intervals: int) -> Floats:
    """The actuarial estimate, by the end of this many intervals."""
    events, censored, entering = _life_table(cells)
    hazards = events / np.maximum(entering - censored / 2, _floors(events.shape[-1], sd))
    return np.asarray(1 - np.prod(1 - hazards[..., :intervals], axis=-1))


def _weights(cells: Floats, sd: float) -> Floats:
    """One over the chance of being followed, for each interval's events and then for the survivors."""
    events, censored, entering = _life_table(cells)
    floors = _floors(events.shape[-1], sd)
    kept = np.maximum(1 - censored / np.maximum(entering - events / 2, floors), 0.02)
    followed = np.cumprod(kept, axis=-1)
    halfway = followed / kept * np.maximum(1 - censored / np.maximum(entering, floors) / 2, 0.5)
    return np.asarray(1 / np.concatenate([halfway, followed[..., -1:]], axis=-1))


def _with_prior(cells: Floats) -> Floats:
    intervals = len(cells) // 2
    prior = np.concatenate([np.full(intervals, 1 / intervals), [1.0], np.zeros(intervals)])
    return np.asarray(np.maximum(cells, 0) + _PRIOR_PATIENTS * prior)


def _linearised(function: Callable[[Floats], Floats], values: Floats) -> tuple[float, Floats]:
    """A function's value and gradient. Its arguments are counts, so a hundredth of a patient is a small step."""
    steps = 0.01 * np.eye(len(values))
    return float(function(values)), (function(values + steps) - function(values - steps)) / 0.02
