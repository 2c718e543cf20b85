"""The default fit: each site keeps baselines of its own, so its derivatives simply add up."""

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.cox.likelihood import Derivatives
from coxveil_core.analyses.cox.newton import Point
from coxveil_core.analyses.cox.site import Site
from coxveil_core.analyses.cox.survey import Survey
from coxveil_core.analyses.query import PRIME_BITS
from coxveil_core.analyses.sums import WIDEST, P, Sums
from coxveil_core.arrays import Floats

_HEADROOM = 16.0
"""How far a sum may grow from one round to the next before it has to be asked for again."""


class Beta(Struct, frozen=True):
    beta: Floats


class Asker:
    """An overflow costs a second round and tends to recur, as with skewed columns, so after one it uses every prime."""

    def __init__(self, sums: Sums) -> None:
        self._sums, self._overflowed = sums, False

    def __call__(self, statistic: Statistic[Site, P], parameters: P, bounds: Floats, width: int) -> Floats:
        if self._overflowed:
            bounds, width = bounds * 2.0 ** (PRIME_BITS * (WIDEST - width)), WIDEST
        before = self._sums.rounds
        try:
            return self._sums.exact(statistic, parameters, len(bounds), bounds=bounds, width=width)
        finally:
            self._overflowed |= self._sums.rounds > before + 1


class Stratified:
    def __init__(self, sums: Sums, survey: Survey) -> None:
        self._sum, self._survey = Asker(sums), survey

    def null(self) -> Point:
        reach = self._survey.reach
        return self._ask(np.zeros(len(reach) - 1), opening_bounds(self._survey, reach), WIDEST)

    def evaluate(self, beta: Floats, near: Point, width: int) -> Point:
        return self._ask(beta, next_bounds(near), width)

    def _ask(self, beta: Floats, bounds: Floats, width: int) -> Point:
        total = self._sum(DERIVATIVES, Beta(beta), bounds, width)
        return Point(beta, Derivatives.of(total, len(beta)))


def opening_bounds(survey: Survey, reach: Floats) -> Floats:
    """For the derivatives at zero, from a bound on each centred column."""
    weight = survey.events * survey.heaviest
    return 4 * Derivatives.bounds(weight * (256 + reach[-1]), weight, weight * reach[:-1] ** 2).vector()


def next_bounds(near: Point) -> Floats:
    sums = near.sums
    bounds = _HEADROOM * Derivatives.bounds(sums.loglik, sums.weight, sums.squares).vector()
    # A column that has been zero so far must not overflow on its rounding error.
    return np.where(bounds > 0, bounds, sums.weight)


DERIVATIVES: Statistic[Site, Beta] = Statistic(
    "derivatives", Beta, lambda site, at: site.likelihood.derivatives(at.beta).vector()
)
