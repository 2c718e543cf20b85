"""A time column's public grid: the multiples of its resolution, from zero to its horizon."""

from dataclasses import dataclass
from decimal import Decimal

import numpy as np

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import AnalysisError
from coxveil_core.study.dictionary import Time

# 0.3 / 0.1 is not 3 in floating point, so a time this many steps from a point of the grid is on it.
_TOLERANCE = 1e-7


@dataclass(frozen=True)
class TimeGrid:
    column: Time

    @property
    def points(self) -> int:
        return int(min(np.ceil(self.column.max / self.column.resolution - _TOLERANCE), 2.0**62)) + 1

    @property
    def rounds_up_to(self) -> float | None:
        return self.column.resolution if self.column.round_up else None

    def index(self, times: Floats) -> Ints:
        """The first point at or after each time."""
        steps = np.ceil(times / self.column.resolution - _TOLERANCE)
        return np.asarray(np.clip(steps, 0, self.points - 1), dtype=np.int64)

    def misses(self, times: Floats) -> Bools:
        """Which times lie off the grid without the study's leave to round them up."""
        steps = times / self.column.resolution
        return np.asarray((np.abs(steps - np.rint(steps)) > _TOLERANCE) & (not self.column.round_up))

    def times(self, indices: Ints) -> Floats:
        """The times of these points, as they would be written: 0.3, not 0.30000000000000004."""
        decimals = -int(Decimal(repr(self.column.resolution)).as_tuple().exponent)
        times: Floats = np.multiply(indices, self.column.resolution, dtype=np.float64)
        return np.round(times, max(decimals, 0)) if decimals <= 12 else times

    @property
    def advice(self) -> str:
        return (
            "In the study file, set the time column's `resolution` to the step in which times are recorded, such as "
            "`resolution: 0.1`. If they have none, choose a step too small to matter and add `round_up: true`, which "
            "moves each time up to the next multiple."
        )

    def require_no_misses(self, misses: float) -> None:
        """For a driver, given the sum of the sites' counts of `misses`."""
        if misses:
            raise AnalysisError(f"Some times are not on the study's time grid ({misses:,.0f} rows). {self.advice}")
