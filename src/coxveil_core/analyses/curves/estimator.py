"""From a life table to curves, intervals and medians, by the conventions of R's survfit."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from coxveil_core.analyses.curves.result import Band, Median
from coxveil_core.arrays import Floats

Interval = Literal["log", "log-log", "plain"]
_LEVEL_TOLERANCE = float(np.sqrt(np.finfo(float).eps))


@dataclass(frozen=True)
class LifeTable:
    """One group at a series of times. `events` has a row for each time and a column for each cause."""

    at_risk: Floats
    events: Floats

    @property
    def hazards(self) -> Floats:
        return ratio(self.events, self.at_risk[:, None])

    def states(self) -> Floats:
        """The Aalen–Johansen estimate: a column of survival, then one of cumulative incidence for each cause."""
        hazards = self.hazards
        survival = np.cumprod(np.where(self.at_risk > 0, ratio(self.survivors, self.at_risk), 1), dtype=np.float64)
        return np.column_stack([survival, np.cumsum(just_before(survival)[:, None] * hazards, axis=0)])

    @property
    def survivors(self) -> Floats:
        """Those at risk who have no event. Sums of fractional weights leave dust where there are none."""
        survivors = self.at_risk - self.events.sum(axis=1)
        return np.where(survivors > 1e-10 * self.at_risk, survivors, 0.0)

    def greenwood(self) -> Floats:
        """The standard error of survival, undefined once that is zero."""
        survival = self.states()[:, 0]
        relative = np.cumsum(ratio(self.events.sum(axis=1), self.at_risk * self.survivors))
        return np.where(survival > 0, survival * np.sqrt(relative), np.nan)


def ratio(top: Floats, bottom: Floats) -> Floats:
    """Zero where there is nobody to divide by."""
    return np.asarray(np.divide(top, bottom, out=np.zeros(np.broadcast(top, bottom).shape), where=bottom > 0))


def just_before(survival: Floats) -> Floats:
    return np.append(1.0, survival)[:-1]


def interval(estimate: Floats, se: Floats, z: float, kind: Interval) -> tuple[Floats, Floats]:
    """NaN where the transform is undefined."""
    if kind == "plain":
        return np.maximum(estimate - z * se, 0), np.minimum(estimate + z * se, 1)
    with np.errstate(all="ignore"):
        log = np.log(np.where((estimate > 0) & ((estimate < 1) | (kind == "log")), estimate, np.nan))
        spread = z * se / estimate
        if kind == "log":
            return np.exp(log - spread), np.minimum(np.exp(log + spread), 1)
        return np.exp(log * np.exp(-spread / log)), np.exp(log * np.exp(spread / log))


def band(estimate: Floats, se: Floats, low: Floats, high: Floats) -> Band:
    def nullable(values: Floats) -> list[float | None]:
        return [value if value == value else None for value in values.tolist()]

    return Band(estimate.tolist(), nullable(se), nullable(low), nullable(high))


def median(times: Floats, survival: Band) -> Median:
    """Where the curve and its band cross one half (Brookmeyer and Crowley, 1982)."""
    curves = survival.estimate, survival.ci_low, survival.ci_high
    return Median(*(_crossing(times, np.array(curve, dtype=np.float64)) for curve in curves))


def _crossing(times: Floats, curve: Floats) -> float | None:
    """A curve that rests at exactly one half crosses in the middle of that stretch."""
    reached, passed = (np.flatnonzero(curve <= 0.5 + margin) for margin in (_LEVEL_TOLERANCE, -_LEVEL_TOLERANCE))
    if not len(reached):
        return None
    return float(times[reached[0]] + times[passed[0] if len(passed) else -1]) / 2
