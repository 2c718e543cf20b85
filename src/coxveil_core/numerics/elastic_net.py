"""The maximum of a summed log-likelihood under an elastic-net penalty, by proximal Newton steps."""

from dataclasses import dataclass
from typing import Generic

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import AnalysisError, NotEvaluableError
from coxveil_core.numerics.newton import MAX_EVALUATIONS, Evaluate, P, Point

_DAMPING = 1e-12
"""Keeps a step finite where terms are collinear. It shortens steps, and does not move the maximum."""
_TIE = 1e-9
"""A slope this close to its threshold leaves a coefficient at zero."""
_ROUNDING = 1e-11
_CHANGES = 20
"""The most changes of the active set, for each term. A search usually needs fewer than one."""


@dataclass(frozen=True)
class ElasticNet:
    """Σ absolute·|β| + squared·β²/2 over the `free` coefficients. `units` are the columns' scales, for rounding."""

    absolute: Floats
    squared: Floats
    free: Ints
    units: Floats

    def height(self, point: Point) -> float:
        return point.sums.loglik - float(self.absolute @ np.abs(point.beta) + self.squared @ point.beta**2 / 2)

    def peak(self, point: Point) -> Floats:
        """Of the penalised quadratic that touches the log-likelihood at this point. Its zeros are exact."""
        free, units, peak = self.free, self.units[self.free], point.beta.copy()
        curvature = (point.sums.information + np.diag(self.squared))[np.ix_(free, free)] / np.outer(units, units)
        curvature[np.diag_indices(len(free))] += _DAMPING
        slope, start = (point.sums.score - self.squared * point.beta)[free] / units, point.beta[free] * units
        peak[free] = _feature_sign(curvature, slope, self.absolute[free] / units, start) / units
        return peak


@dataclass(frozen=True)
class Solution(Generic[P]):
    """The `estimate` lies one short step, which costs no round, from the last `point`."""

    point: P
    estimate: Floats
    iterations: int
    converged: bool

    @property
    def loglik(self) -> float:
        sums, step = self.point.sums, self.estimate - self.point.beta
        return sums.loglik + float(step @ (sums.score - sums.information @ step / 2))


def maximise(evaluate: Evaluate[P], start: P, penalty: ElasticNet, tolerance: float) -> Solution[P]:
    """It ends when the next step's squared length, measured by the information, is within the `tolerance`."""
    here, trial, iterations = start, penalty.peak(start), 0
    peak, evaluations = trial, 0
    while (step := peak - here.beta) @ (here.sums.information @ step + penalty.squared * step) > tolerance:
        if (evaluations := evaluations + 1) > MAX_EVALUATIONS:
            return Solution(here, here.beta, iterations, False)
        try:
            there = evaluate(trial, here, 2)
        except NotEvaluableError:
            trial = here.beta + (trial - here.beta) / 16
            continue
        if penalty.height(there) >= penalty.height(here) - _ROUNDING * (abs(here.sums.loglik) + here.sums.weight):
            here, iterations = there, iterations + 1
            trial = peak = penalty.peak(here)
        else:
            trial = (here.beta + trial) / 2
    return Solution(here, peak, iterations, True)


def _feature_sign(curvature: Floats, slope: Floats, thresholds: Floats, start: Floats) -> Floats:
    """The active-set search of Lee, Battle, Raina and Ng (2006). `slope` is that of the smooth part at the `start`."""
    beta, signs = start.copy(), np.sign(start)
    for _ in range(_CHANGES * (len(beta) + 1)):
        active = np.flatnonzero((signs != 0) | (thresholds == 0))
        pull = slope - curvature @ (beta - start) - thresholds * signs
        step = np.linalg.solve(curvature[np.ix_(active, active)], pull[active])
        crossing = np.flatnonzero((thresholds[active] > 0) & ((beta[active] + step) * signs[active] < 0))
        if len(crossing):
            fractions = -beta[active[crossing]] / step[crossing]
            beta[active] += fractions.min() * step
            leaving = active[crossing[fractions.argmin()]]
            beta[leaving] = signs[leaving] = 0
            continue
        beta[active] += step
        pull = slope - curvature @ (beta - start)
        excess = np.abs(pull) - thresholds * (1 + _TIE)
        excess[active] = 0
        if not (excess > 0).any():
            return beta
        signs[excess.argmax()] = np.sign(pull[excess.argmax()])
    raise AnalysisError("The penalised search went round in circles. Raise the penalty, or drop collinear terms.")
