"""Inverse-probability-of-censoring weights on the study's time grid. At a tie, events come before censoring."""

import math

import numpy as np
from msgspec import Struct

from coxveil_core.arrays import Floats, Ints, Thresholds
from coxveil_core.study.time_grid import TimeGrid


class Censoring(Struct, frozen=True):
    """The reverse Kaplan–Meier curve. `remaining` is 1, and then the chance of being followed beyond each step."""

    steps: Thresholds
    remaining: Floats

    @classmethod
    def of(cls, events: Floats, censored: Floats) -> "Censoring":
        """From the counts at each step. The last entry holds everyone who is followed further."""
        steps = np.flatnonzero(censored[:-1])
        exposed = np.cumsum((events + censored)[::-1])[::-1] - events
        return cls(steps.astype(np.float64), np.append(1.0, np.cumprod(1 - censored[steps] / exposed[steps])))

    def until(self, steps: Ints) -> Floats:
        """The chance of not being censored before each of these steps."""
        return np.asarray(self.remaining[np.searchsorted(self.steps, steps)])


def steps_around(grid: TimeGrid, time: float) -> tuple[int, int]:
    """The last step at or before a time, and the first at or after it."""
    after = int(grid.index(np.array([time]))[0])
    return after - (not math.isclose(time / grid.scale.resolution, after, abs_tol=1e-7)), after
