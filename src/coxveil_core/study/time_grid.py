"""A time scale's public grid: the multiples of its resolution, from zero to its horizon."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import AnalysisError
from coxveil_core.study.codes import listed
from coxveil_core.study.dictionary import Time
from coxveil_core.study.time_scale import TimeScale

# 0.3 / 0.1 is not 3 in floating point, so a time this many steps from a point of the grid is on it.
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class TimeGrid:
    scale: TimeScale | Time

    @property
    def points(self) -> int:
        return int(min(np.ceil(self.scale.max / self.scale.resolution - _TOLERANCE), 2.0**62)) + 1

    @property
    def rounds_up_to(self) -> float | None:
        return self.scale.resolution if self.scale.round_up else None

    def index(self, times: Floats) -> Ints:
        """The first point at or after each time."""
        steps = np.ceil(times / self.scale.resolution - _TOLERANCE)
        return np.asarray(np.clip(steps, 0, self.points - 1), dtype=np.int64)

    def misses(self, times: Floats) -> Bools:
        """Which times lie off the grid without the study's leave to round them up, or beyond its ends."""
        steps = times / self.scale.resolution
        between = (np.abs(steps - np.rint(steps)) > _TOLERANCE) & (not self.scale.round_up)
        if isinstance(self.scale, Time) or not self.scale.derived:
            return np.asarray(between)
        return np.asarray(between | (steps < -_TOLERANCE) | (steps > self.points - 1 + _TOLERANCE))

    def times(self, indices: Ints) -> Floats:
        """The times of these points, as they would be written: 0.3, not 0.30000000000000004."""
        decimals = -int(Decimal(repr(self.scale.resolution)).as_tuple().exponent)
        times: Floats = np.multiply(indices, self.scale.resolution, dtype=np.float64)
        return np.round(times, max(decimals, 0)) if decimals <= 12 else times

    @property
    def advice(self) -> str:
        derived = ""
        if isinstance(self.scale, TimeScale) and self.scale.derived:
            derived = (
                f"The formula's times must be multiples of {self.scale.resolution:g} from 0 to {self.scale.max:g}. "
                "Leave out negative times with a filter, such as `time > 365` for a landmark. "
            )
        if isinstance(self.scale, TimeScale) and self.scale.numbers:
            derived += (
                f"They fit only where {listed(self.scale.numbers)} is whole and within its `range`: if need be, widen "
                "that, or round with floor() or ceiling(). "
            )
        return derived + (
            "In the study file, set the time column's `resolution` to the step in which times are recorded, such as "
            "`resolution: 0.1`. If they have none, choose a step too small to matter and add `round_up: true`, which "
            "moves each time up to the next multiple."
        )

    def require_no_misses(self, misses: float) -> None:
        """For a driver, given the sum of the sites' counts of `misses`."""
        if misses:
            raise AnalysisError(f"Some times are not on the study's time grid ({misses:,.0f} rows). {self.advice}")
