"""From the first round to the maximum of the likelihood. The search runs on centred columns."""

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from coxveil_core.analyses.glm.families import FAMILIES
from coxveil_core.analyses.glm.inventory import take_inventory
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.statistics import (
    DERIVATIVES,
    LOG_COUNTS,
    SAME,
    START,
    At,
    Start,
    count_intercepts,
    model_of,
)
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.sums import WIDEST, Sums, Widening
from coxveil_core.errors import AnalysisError, NotEvaluableError
from coxveil_core.numerics.algebra import independent, invert
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.numerics.newton import Evaluate, Maximum, Point, maximise

REFINEMENTS = 4
"""The most rounds that least squares takes to remove its own rounding."""
_COARSE = 2.0**-56
"""A sum this far below its bound has kept too few digits."""
_GROWTH = 2.0**20
"""Room for a Poisson mean, which has no ceiling, to grow from one round to the next."""
_STEEP = 30.0
"""With this much null deviance for each unit of weight, Poisson rates differ too widely to start from their mean."""


@dataclass(frozen=True)
class _Level(Point):
    """The model in which only the level of all intercepts is free, with the `whole` model's sums there."""

    whole: Point | None = None


class Fitting:
    """Making one takes the opening rounds, up to the `null` model: one intercept, and any offset."""

    def __init__(self, sums: Sums, options: GlmOptions) -> None:
        self.options = options
        self.model = model = model_of(sums.scope, options)
        self.inventory = inventory = take_inventory(sums, model, options.family)
        self.intercepts = count_intercepts(sums.scope, options)
        self.linear = options.family == "gaussian"
        self._ones = (np.arange(self.intercepts + len(model.terms)) < self.intercepts).astype(np.float64)
        self._centre, self._mean = inventory.means[:-1].copy(), float(inventory.means[-1])
        self._weight = inventory.weight * (min(1.0, self._mean) if options.family == "poisson" else 1.0)
        self.null = self._start(sums)
        if model.has_offset and not self.linear:
            self.null = self._fit_level(sums)
        self._uncentre_near_zero()

    @property
    def null_deviance(self) -> float:
        level = self._level(self.null).sums
        return max(0.0, -2 * level.loglik - float(level.score[0] ** 2 / level.squares[0]))

    def maximum(self, sums: Sums) -> Maximum[Point]:
        null, shift = self.null.sums, np.append(np.zeros(self.intercepts), self._centre[:-1])
        varying = np.flatnonzero(null.squares > (SAME * shift) ** 2 * (self._ones @ null.squares))
        free, start = independent(null.information, null.squares, varying), self.null
        if self.options.family == "poisson" and self.null_deviance > _STEEP * self.inventory.weight:
            with suppress(NotEvaluableError, np.linalg.LinAlgError):
                start = self._from_log_counts(Widening(sums), free)
        return self._search(sums, start, free, rough=False)

    def replicate(self, sums: Sums, best: Maximum[Point]) -> Floats:
        """Rough coefficients on a resampled cohort, in two or three rounds that start from the `best`.

        All are finite, and fit for a linear predictor: an aliased one keeps its value in `best`, which may be zero,
        and a separated one has its last value.
        """
        start = self._evaluate(Widening(sums), best.estimate, best.point, 2)
        fit = self._search(sums, start, best.free, rough=True)
        if not fit.converged:
            raise AnalysisError("The model did not converge on a resampled cohort.")
        return self.coefficients(fit.estimate)

    def evaluator(self, sums: Sums) -> Evaluate[Point]:
        """For another search on the same rows."""
        return partial(self._evaluate, Widening(sums))

    def at(self, beta: Floats) -> At:
        return At(beta, self._centre)

    def uncentring(self) -> Floats:
        """The linear map from the search's coefficients to those of the formula's own columns."""
        matrix = np.eye(len(self._ones))
        matrix[: self.intercepts, self.intercepts :] = -self._centre[:-1]
        return matrix

    def coefficients(self, beta: Floats) -> Floats:
        return np.asarray(self.uncentring() @ beta - self._centre[-1] * self._ones)

    def _search(self, sums: Sums, start: Point, candidates: Ints, *, rough: bool) -> Maximum[Point]:
        ask = Widening(sums)
        if self.linear:
            return self._least_squares(ask, start, candidates, 0 if rough else REFINEMENTS)
        return maximise(
            lambda beta, near, width: self._evaluate(ask, beta, near, width),
            start,
            candidates,
            np.zeros(len(self._ones)),
            self.inventory.rows,
            lambda text: sums.report(text.partition(":")[0]),  # its log-likelihood lacks R's constant
            rough=rough,
        )

    def _least_squares(self, ask: Widening, point: Point, candidates: Ints, rounds: int) -> Maximum[Point]:
        """One step solves it. The residuals are then summed afresh, since a difference of squares loses digits."""
        free = independent(point.sums.information, point.sums.squares, candidates)
        variance = invert(point.sums.information, point.sums.squares, free)[0]
        step, iterations = variance @ point.sums.score, 0
        while iterations < rounds and step @ point.sums.score > -1e-6 * point.sums.loglik / self.inventory.rows:
            point, iterations = self._evaluate(ask, point.beta + step, point, WIDEST), iterations + 1
            step = variance @ point.sums.score
        return Maximum(point, free, point.beta + step, variance, iterations, True, np.empty(0, np.int64))

    def _evaluate(self, ask: Widening, beta: Floats, near: Point, width: int) -> Point:
        if self.linear:  # the residuals only shrink, perhaps to nothing
            bounds, width = self._bounds(self.null.sums), WIDEST
        elif self.options.family == "poisson":
            bounds, width = self._bounds(near.sums) * _GROWTH, width + 1
        else:
            bounds = self._bounds(near.sums)
        return self._point(beta, ask(DERIVATIVES, self.at(beta), bounds, width))

    def _bounds(self, near: Derivatives) -> Floats:
        """A score is at most the root of its column's squares times the deviance, more or less."""
        misfit = -2 * near.loglik
        floor = self.inventory.weight * (SAME * self.inventory.size[-2:].sum()) ** 2 if self.linear else self._weight
        return replace(near, weight=misfit + floor).next_bounds()

    def _point(self, beta: Floats, total: Floats) -> Point:
        return Point(beta, replace(Derivatives.of(total, len(beta)), weight=self._weight))

    def _start(self, sums: Sums) -> Point:
        """The sums at the mean response. They are asked for again if a column varies far less than its size."""
        family, inventory = FAMILIES[self.options.family], self.inventory
        if not family.lowest < self._mean < family.highest:
            raise self._single_value()
        beta = family.link(self._mean) * self._ones
        offset, response = 2 * inventory.size[-2:]
        if self.linear:
            variance, misfit = 1.0, (offset + response) ** 2
        elif self.options.family == "poisson":
            variance = self._mean * (_GROWTH if self.model.has_offset else 1.0)
            misfit = (variance + response) * (256 + offset)
        else:
            variance, misfit = 1.0, 256 + offset
        reach = np.append(np.ones(self.intercepts), 2 * inventory.size[:-2])
        most = 4 * inventory.weight * np.append(variance * reach**2, misfit)
        for _ in range(2):
            bounds = np.append(Derivatives.bounds(most[-1], most[-1], most[:-1]).vector(), 1.0)
            total = sums.exact(START, Start(self.at(beta), self._mean), len(bounds), bounds=bounds, width=WIDEST)
            if not total[-1] and not (self.model.has_offset and self.options.family == "poisson"):
                raise self._single_value()
            point = self._point(beta, total[:-1])
            found = np.append(point.sums.squares, -2 * point.sums.loglik)
            if (found >= _COARSE * most).all():
                break
            most = np.minimum(most, _GROWTH * (np.abs(found) + _COARSE**1.75 * most))
        return point

    def _single_value(self) -> AnalysisError:
        value = f"{self._mean:g}"
        if self.model.response_levels and self._mean in (0, 1):
            value = self.model.response_levels[int(self._mean)]
        return AnalysisError(
            f"The response, {self.model.response_label}, has a single value ({value}) in all {self.inventory.rows:,} "
            "rows used, so there is nothing to model. Check the formula and any filter."
        )

    def _from_log_counts(self, ask: Widening, free: Ints) -> Point:
        """The better start of this one and the null model."""
        null = self.null
        line = self._point(null.beta, ask(LOG_COUNTS, self.at(null.beta), self._bounds(null.sums) * _GROWTH, WIDEST))
        step = invert(line.sums.information, line.sums.squares, free)[0] @ line.sums.score
        guess = self._evaluate(ask, null.beta + step, null, 3)
        usable = len(independent(guess.sums.information, guess.sums.squares, free)) == len(free)
        return guess if usable and guess.sums.loglik > null.sums.loglik else null

    def _level(self, whole: Point) -> _Level:
        sums, ones = whole.sums, self._ones
        squares = np.array([ones @ sums.squares])
        level = Derivatives(sums.loglik, sums.weight, np.array([ones @ sums.score]), squares, squares[None])
        return _Level(whole.beta[:1], level, whole=whole)

    def _fit_level(self, sums: Sums) -> Point:
        """With an offset, the mean response no longer gives the null model's intercept."""
        ask, start = Widening(sums), self._level(self.null)

        def evaluate(level: Floats, near: _Level, width: int) -> _Level:
            assert near.whole is not None
            return self._level(self._evaluate(ask, level * self._ones, near.whole, width))

        if self.options.family == "poisson":
            ratio = self._mean * self.inventory.weight / float(start.sums.squares[0])
            found = evaluate(start.beta + math.log(ratio), start, 3)
        else:
            found = maximise(evaluate, start, np.arange(1), np.zeros(1), self.inventory.rows, lambda _: None).point
        assert found.whole is not None
        return found.whole

    def _uncentre_near_zero(self) -> None:
        """A mean within a deviation of zero gains nothing, and if an outlier made it, it is far from all other rows."""
        null, terms = self.null.sums, slice(self.intercepts, None)
        near = self._centre[:-1] ** 2 * (self._ones @ null.squares) < null.squares[terms]
        matrix = np.eye(len(self._ones))
        matrix[terms, : self.intercepts] = np.where(near, self._centre[:-1], 0.0)[:, None]
        information = matrix @ null.information @ matrix.T
        self._centre[:-1][near] = 0.0
        moved = replace(null, score=matrix @ null.score, squares=information.diagonal(), information=information)
        self.null = Point(self.null.beta, moved)
