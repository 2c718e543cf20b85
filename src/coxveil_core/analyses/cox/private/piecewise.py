"""The proportional-hazards model whose baseline is constant within cells.

A group is a stratum of a site, or of all sites when they are pooled. A cell is a group in one interval of time.
Everything in a `Frame` or a `Hazard` is public: it comes from the study or from earlier private releases.
"""

import math

import numpy as np
from msgspec import Struct

from coxveil_core import limits
from coxveil_core.analyses.cox.private.spells import Spells
from coxveil_core.arrays import Floats, Ints
from coxveil_core.kernel.rowwise import (
    WIDEST,
    Axes,
    require_edges,
)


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
    apart: tuple[int, ...] = ()
    """Sites that a pooled frame still gives baselines of their own. Their strata follow the shared ones in `strata`."""
    tails: tuple[int, ...] = ()
    """The axes of skewed terms, whose score has weights and censoring of its own."""

    def __post_init__(self) -> None:
        require_edges(self.cuts)
        if self.centres.ndim != 2:
            raise ValueError("the centres are not a table")
        if not 1 <= self.periods <= self.intervals or not 1 <= self.strata <= len(self.centres):
            raise ValueError("the periods or strata do not fit the cells")
        if self.apart and (not self.pooled or self.strata % (1 + len(self.apart))):
            raise ValueError("the sites apart do not fit the strata")
        if len(self.tails) > self.centres.shape[1]:
            raise ValueError("there are more tails than axes")
        if self.strata * max(self.periods, self.centres.shape[-1]) > limits.PATIENT_SLOTS:
            raise ValueError("the cells do not fit a patient's vector")

    @property
    def intervals(self) -> int:
        return len(self.cuts) - 1

    @property
    def period_of(self) -> Ints:
        return np.arange(self.intervals, dtype=np.int64) * self.periods // self.intervals

    def own_from(self, block: str) -> str | None:
        """Blocks by stratum stay per site, and so come back by group, unless the sites are pooled."""
        return None if self.pooled else block

    def stratum_of(self, rows: Spells) -> Ints:
        if rows.site not in self.apart:
            return rows.stratum
        return rows.stratum + (1 + self.apart.index(rows.site)) * self.strata // (1 + len(self.apart))

    def group_of(self, rows: Spells) -> Ints:
        return self.stratum_of(rows) if self.pooled else rows.stratum + rows.site * self.strata

    def interval_of(self, times: Floats) -> Ints:
        return np.searchsorted(self.cuts[1:-1], times).astype(np.int64)


class Hazard(Struct, frozen=True):
    """A row's log hazard is `log_rates[group, interval] + (placed covariates − centres[group])·beta + offset`."""

    beta: Floats
    log_rates: Floats
    clock: Floats | None = None
    """Shapes the baseline within intervals: times in one row, and in the other what a clock at its pace would read."""

    def exposure(self, rows: Spells, cuts: Floats) -> Floats:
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
