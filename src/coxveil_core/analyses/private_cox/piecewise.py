"""The proportional-hazards model whose baseline is constant within cells, and one patient's bounded part in it.

A group is a stratum of a site, or of all sites when they are pooled. A cell is a group in one interval of time.
Everything in a `Frame` or a `Hazard` is public: it comes from the study or from earlier private releases.
"""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core import limits
from coxveil_core.analyses.private_cox.rows import (
    WIDEST,
    Rows,
    exact_product,
    require_edges,
    require_shapes,
    squared_norms,
)
from coxveil_core.arrays import Floats, Ints


class Axes(Struct, frozen=True):
    """Coordinates in which covariates are roughly uncorrelated, with unit variance."""

    origin: Floats
    scale: Floats
    whitening: Floats

    def place(self, x: Floats) -> Floats:
        require_shapes((self.origin, x.shape[1:]), (self.scale, x.shape[1:]), (self.whitening, x.shape[1:] * 2))
        standard = x - self.origin
        standard /= self.scale
        return exact_product(standard, self.whitening)

    @property
    def to_terms(self) -> Floats:
        """Turns coefficients on these axes into coefficients of the model's terms."""
        return self.whitening / self.scale[:, None]


class Bounds(Struct, frozen=True):
    """What one event may contribute."""

    reach: float
    """The longest score vector."""
    leverage: float
    """The largest trace of information."""
    intercept: float
    """The length that the score gives to the baseline's residuals."""
    events: int
    """A patient is followed up to this many events."""

    @property
    def deviation(self) -> float:
        """The longest vector of covariates in a sum for the centres."""
        return min(self.reach, math.sqrt(self.leverage))

    @property
    def residual_gain(self) -> float:
        """Residuals appear twice in a score, by interval and by group."""
        return self.intercept / math.sqrt(2)


class Frame(Struct, frozen=True):
    """The cells. The mean covariates of a cell's events are about `centres[group] + drift[interval]`."""

    axes: Axes
    cuts: Floats
    """The intervals' edges, from zero to the horizon. An interval includes its right edge."""
    periods: int
    """Runs of adjacent intervals, in each of which a group has a baseline level of its own."""
    strata: int
    pooled: bool
    centres: Floats
    drift: Floats
    bounds: Bounds

    def __post_init__(self) -> None:
        require_edges(self.cuts)
        if self.centres.ndim != 2:
            raise ValueError("the centres are not a table")
        if not 1 <= self.periods <= self.intervals or not 1 <= self.strata <= len(self.centres):
            raise ValueError("the periods or strata do not fit the cells")
        if self.strata * max(self.periods, self.centres.shape[-1]) > limits.PATIENT_SLOTS:
            raise ValueError("the cells do not fit a patient's vector")

    @property
    def intervals(self) -> int:
        return len(self.cuts) - 1

    @property
    def period_of(self) -> Ints:
        return np.arange(self.intervals, dtype=np.int64) * self.periods // self.intervals

    def group_of(self, rows: Rows) -> Ints:
        return rows.stratum if self.pooled else rows.stratum + rows.site * self.strata

    def interval_of(self, times: Floats) -> Ints:
        return np.searchsorted(self.cuts[1:-1], times).astype(np.int64)


class Hazard(Struct, frozen=True):
    """A row's log hazard is `log_rates[group, interval] + (placed covariates − centres[group])·beta + offset`."""

    beta: Floats
    log_rates: Floats
    clock: Floats | None = None
    """Shapes the baseline within intervals: times in one row, and in the other what a clock at its pace would read."""

    def exposure(self, rows: Rows, cuts: Floats) -> Floats:
        """Time at risk, by row and interval."""
        start, stop = rows.start, rows.stop
        if self.clock is not None:
            knots, readings = self.clock
            require_edges(knots, 8 * WIDEST)
            require_edges(readings, 8 * WIDEST)
            start, stop, cuts = (np.interp(times, knots, readings) for times in (start, stop, cuts))
        exposure = np.minimum(stop, cuts[1:, None])  # by interval first, which keeps numpy's inner loops long
        exposure -= np.maximum(start, cuts[:-1, None])
        return np.ascontiguousarray(np.maximum(exposure, 0, out=exposure).T)


@dataclass(frozen=True)
class FollowUp:
    """Each row's weighted event, and its weighted expected events by interval. At the truth they balance."""

    centred: Floats
    """Covariates less their group's centre."""
    interval: Ints
    observed: Floats
    expected: Floats


def follow(rows: Rows, frame: Frame, hazard: Hazard) -> FollowUp:
    """Bound each patient's contribution without biasing it.

    Outlying covariates get less weight, and a patient is censored once their expected events would take their score
    past the bound. Both are known before the event that they affect, so the score remains a martingale. Clipping the
    finished vector would not be: it cuts events more than survivors.
    """
    groups, intervals, terms = len(frame.centres), frame.intervals, rows.x.shape[1]
    require_shapes((frame.centres, (groups, terms)), (frame.drift, (intervals, terms)))
    require_shapes((hazard.beta, (terms,)), (hazard.log_rates, (groups, intervals)))
    group, interval = frame.group_of(rows), frame.interval_of(rows.stop)
    centred = frame.axes.place(rows.x)
    centred -= frame.centres[group]
    expected = hazard.exposure(rows, frame.cuts)
    expected *= np.exp(hazard.log_rates)[group]
    expected *= np.exp(np.minimum(np.einsum("ij,j->i", centred, hazard.beta) + rows.offset, 100))[:, None]
    observed = rows.event.copy()

    # Most patients are well inside the bounds, and need none of the work below.
    farthest = np.sqrt(squared_norms(centred)) + math.sqrt(squared_norms(frame.drift).max())
    longest = np.hypot(farthest, frame.bounds.intercept) * np.maximum(np.einsum("ij->i", expected), 1)
    near = np.flatnonzero((longest > frame.bounds.reach) | (rows.patient_total(np.ones(len(rows))) > 1))
    observed[near], expected[near] = _bounded(rows.take(near), frame, centred[near], interval[near], expected[near])
    return FollowUp(centred, interval, observed, expected)


def _bounded(rows: Rows, frame: Frame, centred: Floats, interval: Ints, expected: Floats) -> tuple[Floats, Floats]:
    bounds = frame.bounds
    squares = exact_product(centred, -2 * frame.drift.T) + squared_norms(frame.drift) + squared_norms(centred)[:, None]
    lengths = np.sqrt(squares + bounds.intercept**2)
    weights = np.minimum(bounds.reach / lengths, 1) * (rows.earlier(rows.event) < bounds.events)[:, None]
    expected = expected * weights
    observed = rows.event * weights[np.arange(len(rows)), interval]

    travelled = np.einsum("ij,ij->i", expected, lengths)
    allowed = bounds.reach * bounds.events - rows.earlier(travelled)
    censored = np.flatnonzero(travelled > allowed)
    observed[censored] = 0
    path = np.minimum(np.cumsum(expected[censored] * lengths[censored], axis=1), allowed[censored, None])
    expected[censored] = np.diff(np.maximum(path, 0), axis=1, prepend=0) / lengths[censored]
    return observed, expected
