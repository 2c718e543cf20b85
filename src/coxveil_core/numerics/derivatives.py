"""A log-likelihood with its first two derivatives, as the sites sum it."""

from dataclasses import dataclass
from functools import cache

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.numerics.algebra import symmetric, triangle_length, upper

_HEADROOM = 16.0
"""How far a sum may grow from one round to the next before it has to be asked for again."""


@cache
def derivatives_layout(terms: int) -> Layout:
    return Layout(loglik=(), weight=(), score=terms, squares=terms, information=triangle_length(terms))


@dataclass
class Derivatives:
    """`weight` is that of all observations that inform the fit.

    `squares` is the information's diagonal before any means come off, and so the scale of each column's rounding.
    """

    loglik: float
    weight: float
    score: Floats
    squares: Floats
    information: Floats

    @classmethod
    def zero(cls, terms: int) -> "Derivatives":
        return cls(0.0, 0.0, np.zeros(terms), np.zeros(terms), np.zeros((terms, terms)))

    @classmethod
    def of(cls, vector: Floats, terms: int) -> "Derivatives":
        sums = derivatives_layout(terms).unpack(vector)
        information = symmetric(sums["information"], terms)
        return cls(float(sums["loglik"]), float(sums["weight"]), sums["score"], sums["squares"], information)

    def vector(self) -> Floats:
        return derivatives_layout(len(self.score)).pack(**vars(self) | {"information": upper(self.information)})

    @classmethod
    def bounds(cls, loglik: float, weight: float, squares: Floats) -> "Derivatives":
        """The size that each entry can reach beside these, by the Cauchy–Schwarz inequality."""
        roots = np.sqrt(np.abs(squares))
        return cls(abs(loglik) + weight, weight, roots * weight**0.5, roots**2, np.outer(roots, roots))

    def next_bounds(self) -> Floats:
        """For the vector at a point near this one."""
        bounds = _HEADROOM * Derivatives.bounds(self.loglik, self.weight, self.squares).vector()
        # A column that has been zero so far must not overflow on its rounding error.
        return np.where(bounds > 0, bounds, self.weight)
