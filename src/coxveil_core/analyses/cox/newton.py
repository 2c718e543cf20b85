"""Newton–Raphson on the summed log-likelihood. Every evaluation is a round, so it makes few."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.cox.algebra import independent, invert
from coxveil_core.analyses.cox.hazard import Baseline
from coxveil_core.analyses.cox.likelihood import Derivatives
from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import NotEvaluableError

MAX_EVALUATIONS = 30
_CONVERGED = 1e-14
"""Of UᵀI⁻¹U, the squared length of the next step in standard errors. That step is still taken, at no cost."""
_FLAT = 1e-11
"""Of the same, per event. Below it, a search that no longer closes in has met rounding or an infinite coefficient."""
_ROUNDING = 1e-11
_SINGULAR = 1e-14
_ILL_CONDITIONED = 1e-4
_FIRST_STRETCH = 5.0
_LONGEST_STRETCH = 16.0


@dataclass(frozen=True)
class Point:
    """The sums over all sites at one β. Only a pooled fit has `baselines`, and may have information not `exact`."""

    beta: Floats
    sums: Derivatives
    baselines: tuple[Baseline, ...] = ()
    exact: bool = True


Evaluate = Callable[[Floats, Point, int], Point]
"""From β, a point near it and the number of primes to use."""


@dataclass(frozen=True)
class Maximum:
    """`estimate` and `variance` are zero outside the `free` terms. `runaway` terms had not stopped moving."""

    point: Point
    free: Ints
    estimate: Floats
    variance: Floats
    iterations: int
    converged: bool
    runaway: Ints


@dataclass(frozen=True)
class _Position:
    """A point with the penalty applied. It is usable if its information can be inverted."""

    point: Point
    height: float
    slope: Floats
    variance: Floats
    pivot: float

    @classmethod
    def of(cls, point: Point, penalty: Floats, free: Ints) -> "_Position":
        sums, pull = point.sums, penalty * point.beta
        try:
            variance, pivot = invert(sums.information + np.diag(penalty), sums.squares + penalty, free)
        except np.linalg.LinAlgError:
            variance, pivot = np.zeros_like(sums.information), 0.0
        return cls(point, sums.loglik - float(pull @ point.beta) / 2, sums.score - pull, variance, pivot)

    @property
    def step(self) -> Floats:
        return self.variance @ self.slope


def maximise(
    evaluate: Evaluate, null: Point, candidates: Ints, penalty: Floats, events: int, report: Callable[[str], None]
) -> Maximum:
    """Maximise loglik − Σ penalty·β²/2 over those `candidates` that are not aliased, starting from zero."""
    free = independent(null.sums.information + np.diag(penalty), null.sums.squares + penalty, candidates)
    search = _Search(evaluate, penalty, free)
    here, weight = _Position.of(null, penalty, free), null.sums.weight
    last_step: Floats = np.zeros(len(penalty))
    last_gain, whole, stretch, iterations = math.inf, False, _FIRST_STRETCH, 0
    while True:
        step = here.step
        gain = float(step @ here.slope)
        # Towards an infinite coefficient the steps stay the same while the gain falls by e each time.
        steady = np.abs(step - last_step) < 0.15 * np.abs(last_step)
        drifting = gain < last_gain / 2 and float(step[steady] @ here.slope[steady]) > gain / 2
        flat = gain < _FLAT * weight
        settled = gain < _CONVERGED * weight / events or (flat and (drifting or gain > last_gain / 10))
        if settled and here.point.exact:
            break
        move = step
        if drifting and whole and not flat:
            # Take many such steps at once. It must follow a whole step, or it would also multiply a correction.
            move = np.where(steady, min(stretch, 1 + math.log(gain / _FLAT / weight)) * step, step)
            stretch = _LONGEST_STRETCH
        better = search.along(here, move)
        if better is None:
            break
        whole = np.array_equal(better.point.beta, here.point.beta + step)
        here, last_step, last_gain, iterations = better, step, gain, iterations + 1
        report(f"Iteration {iterations}: log-likelihood {here.point.sums.loglik:.6f}")
    beta, units = here.point.beta, np.sqrt(np.abs(null.sums.information.diagonal()) * events / weight)
    runaway = np.flatnonzero((np.abs(step) > 1e-3 * np.abs(beta)) & (np.abs(step) * units > 1e-4))
    estimate = beta + step if settled and not len(runaway) else beta
    return Maximum(here.point, free, estimate, here.variance, iterations, settled and here.point.exact, runaway)


@dataclass
class _Search:
    evaluate: Evaluate
    penalty: Floats
    free: Ints
    evaluations: int = 0

    def along(self, here: _Position, step: Floats) -> _Position | None:
        """Take the step, at least halving it until the log-likelihood does not fall. None if rounds run out."""
        point = here.point
        rounding = _ROUNDING * (abs(here.height) + point.sums.weight)
        while self.evaluations < MAX_EVALUATIONS:
            self.evaluations += 1
            try:
                trial = self.evaluate(point.beta + step, point, 2 if here.pivot > _ILL_CONDITIONED else 3)
            except NotEvaluableError:
                step = step / 16
                continue
            there = _Position.of(trial, self.penalty, self.free)
            if there.height >= here.height - rounding and there.pivot > _SINGULAR:
                return there
            # The two tangents cross at one half for a parabola, and near the corner after a wild overshoot.
            rise, fall = float(here.slope @ step), float(there.slope @ step)
            crossing = (there.height - here.height - fall) / (rise - fall) if rise > fall else 0.5
            step = step * (crossing if 0 < crossing < 0.5 else 0.5)
        return None
