"""Newton–Raphson on the summed log-likelihood. Every evaluation is a round, so it makes few."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Generic, TypeVar

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import NotEvaluableError
from coxveil_core.numerics.algebra import independent, invert
from coxveil_core.numerics.bends import bent_step, change_along, extrapolate
from coxveil_core.numerics.derivatives import Derivatives

MAX_EVALUATIONS = 30
_CONVERGED = 1e-14
"""Of UᵀI⁻¹U, the squared length of the next step in standard errors. That step is still taken, at no cost."""
_ROUGH = 1e-2
_FLAT = 1e-11
"""The same, per observation. Below it, a search that stalls has met rounding or an infinite coefficient."""
_NEAR, _SLIGHT = 1e-6, 3e-4
"""Within this gain, and this change in the information, third derivatives give the sums without another round."""
_ROUNDING = 1e-11
_VANISHING = 1e-12
"""A pivot at which a drifting search stops, since little further the information is lost in rounding."""
_SINGULAR = 1e-14
_ILL_CONDITIONED = 1e-4
_DISTINCT = 1e-3
_FIRST_STRETCH = 5.0
_LONGEST_STRETCH = 16.0


@dataclass(frozen=True)
class Point:
    """The sums over all sites at one β. A model may add what it needs, and have information that is not `exact`."""

    beta: Floats
    sums: Derivatives
    exact: bool = True
    bends: Floats | None = field(default=None, kw_only=True)


P = TypeVar("P", bound=Point)
Evaluate = Callable[[Floats, P, int], P]
"""From β, a point near it and the number of primes to use."""


@dataclass(frozen=True)
class Maximum(Generic[P]):
    """`variance` is zero outside the `free` terms. `runaway` terms had not stopped moving."""

    point: P
    free: Ints
    estimate: Floats
    variance: Floats
    iterations: int
    converged: bool
    runaway: Ints

    def limits(self) -> Floats:
        """The estimates: NaN where there is none, and infinite where the search was heading there."""
        values = np.full(len(self.estimate), np.nan)
        if self.converged:
            values[self.free] = self.estimate[self.free]
            values[self.runaway] = np.copysign(np.inf, self.estimate[self.runaway])
        return values


@dataclass(frozen=True)
class _Position(Generic[P]):
    """A point with the penalty applied. It is usable if its information can be inverted."""

    point: P
    height: float
    slope: Floats
    variance: Floats
    pivot: float

    @classmethod
    def of(cls, point: P, penalty: Floats, free: Ints) -> "_Position[P]":
        sums, pull = point.sums, penalty * point.beta
        try:
            variance, pivot = invert(sums.information + np.diag(penalty), sums.squares + penalty, free)
        except np.linalg.LinAlgError:
            variance, pivot = np.zeros_like(sums.information), 0.0
        return cls(point, sums.loglik - float(pull @ point.beta) / 2, sums.score - pull, variance, pivot)

    @property
    def step(self) -> Floats:
        return self.variance @ self.slope

    @property
    def bends(self) -> Floats | None:
        """They come from differences, whose rounding would swamp nearly collinear terms."""
        return self.point.bends if self.pivot > _DISTINCT else None


def maximise(
    evaluate: Evaluate[P],
    start: P,
    candidates: Ints,
    penalty: Floats,
    count: int,
    report: Callable[[str], None],
    *,
    rough: bool = False,
) -> Maximum[P]:
    """Maximise loglik − Σ penalty·β²/2 over those `candidates` that are not aliased. Other terms stay as they start.

    `count` is the number of observations whose weight the sums give. A `rough` search, which is enough for a
    replicate, ends within about a hundredth of a standard error.
    """
    free = independent(start.sums.information + np.diag(penalty), start.sums.squares + penalty, candidates)
    here, weight = _Position.of(start, penalty, free), start.sums.weight
    search = _Search(evaluate, penalty, free, _NEAR * weight / count)
    last_step: Floats = np.zeros(len(penalty))
    last_gain, whole, stretch, iterations = math.inf, False, _FIRST_STRETCH, 0
    while True:
        step = here.step
        gain = float(step @ here.slope)
        # Towards an infinite coefficient the steps stay the same while the gain falls by e each time.
        steady = np.abs(step - last_step) < 0.15 * np.abs(last_step)
        drifting = gain < last_gain / 2 and float(step[steady] @ here.slope[steady]) > gain / 2
        flat = gain < _FLAT * weight or (drifting and here.pivot < _VANISHING)
        # Where a term all but orders the outcomes, the steps grow for a long time first.
        growing = (step * last_step > 1.2 * last_step**2) & (np.abs(step) < 8 * np.abs(last_step))
        lasting = last_gain / 10 < gain < 2 * last_gain
        settled = gain < _CONVERGED * weight / count or (flat and (drifting or gain > last_gain / 10))
        if rough and gain < _ROUGH * weight / count:
            endless = np.flatnonzero(steady & (np.abs(step) > 1e-3 * np.abs(here.point.beta)) & drifting)
            return Maximum(here.point, free, here.point.beta + step, here.variance, iterations, True, endless)
        if settled and here.point.exact:
            break
        move = step
        if drifting and whole and not flat:
            # Take many such steps at once. It must follow a whole step, or it would also multiply a correction.
            room = 1 + math.log(min(gain / _FLAT / weight, here.pivot / _VANISHING))
            move, stretch = np.where(steady, min(stretch, room) * step, step), _LONGEST_STRETCH
        elif here.pivot > _VANISHING and lasting and float(step[growing] @ here.slope[growing]) > gain / 2:
            move = np.where(growing, _FIRST_STRETCH * step, step)
        better = search.along(here, move, plain=move is step)
        if better is None:
            break
        whole = np.array_equal(better.point.beta, here.point.beta + step)
        here, last_step, last_gain, iterations = better, step, gain, iterations + 1
        report(f"Iteration {iterations}: log-likelihood {here.point.sums.loglik:.6f}")
    beta, units = here.point.beta, np.sqrt(np.abs(start.sums.information.diagonal()) * count / weight)
    runaway = np.flatnonzero((np.abs(step) > 1e-3 * np.abs(beta)) & (np.abs(step) * units > 1e-4))
    estimate = beta + step if settled and not len(runaway) else beta
    return Maximum(here.point, free, estimate, here.variance, iterations, settled and here.point.exact, runaway)


@dataclass
class _Search(Generic[P]):
    evaluate: Evaluate[P]
    penalty: Floats
    free: Ints
    reach: float
    evaluations: int = 0
    anchor: _Position[P] | None = None
    """The last point that cost a round."""

    def along(self, here: _Position[P], step: Floats, *, plain: bool) -> _Position[P] | None:
        """Take the step, at least halving it until the log-likelihood does not fall. None if rounds run out."""
        point = here.point
        rounding = _ROUNDING * (abs(here.height) + point.sums.weight)
        while self.evaluations < MAX_EVALUATIONS:
            self.evaluations += 1
            try:
                there = self._at(point.beta + step, here, look_ahead=plain)
            except NotEvaluableError:
                step, plain = step / 16, False
                continue
            if there.height >= here.height - rounding and there.pivot > _SINGULAR:
                return there
            # The two tangents cross at one half for a parabola, and near the corner after a wild overshoot.
            rise, fall = float(here.slope @ step), float(there.slope @ step)
            crossing = (there.height - here.height - fall) / (rise - fall) if rise > fall else 0.5
            step, plain = step * (crossing if 0 < crossing < 0.5 else 0.5), False
        return None

    def _at(self, beta: Floats, here: _Position[P], *, look_ahead: bool) -> _Position[P]:
        """With third derivatives, a round goes to where Newton's steps are heading, and serves all that lie near."""
        asked, anchor = beta, self.anchor
        if anchor is not None and anchor.bends is not None:
            if (known := self._inferred(anchor, beta)) is not None and known.point.exact:
                return known
            if look_ahead and change_along(anchor.step, anchor.bends, anchor.variance) < 0.5:
                asked = anchor.point.beta + bent_step(anchor.step, anchor.bends, anchor.variance)
        point = self.evaluate(asked, here.point, 2 if here.pivot > _ILL_CONDITIONED else 3)
        self.anchor = anchor = _Position.of(point, self.penalty, self.free)
        return anchor if asked is beta else self._inferred(anchor, beta) or anchor

    def _inferred(self, anchor: _Position[P], beta: Floats) -> _Position[P] | None:
        """Roughly, if the anchor is much nearer the maximum than to β, and exactly if β is within its reach."""
        if anchor.bends is None:
            return None
        point, way = anchor.point, beta - anchor.point.beta
        distance, change = float(way @ point.sums.information @ way), change_along(way, anchor.bends, anchor.variance)
        exact = distance < self.reach and change < _SLIGHT
        if not exact and (change > 0.1 or float(anchor.step @ anchor.slope) > distance / 10):
            return None
        sums = extrapolate(point.sums, anchor.bends, way)
        return _Position.of(replace(point, beta=beta, sums=sums, exact=exact, bends=None), self.penalty, self.free)
