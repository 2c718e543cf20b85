"""A noisy information matrix, and the axes on which a bound on each patient's score costs least."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Bools, Floats
from coxveil_core.numerics.denoising import NoisyCovariance
from coxveil_core.numerics.shrinkage import TYPICAL, Shrinkage

_SMALL_VARIANCE = 0.3


@dataclass(frozen=True)
class Information:
    """`shape` is the information for each of `total` units, such as events, on the fit's axes."""

    shape: NoisyCovariance
    total: float
    to_terms: Floats
    """Turns coefficients on the axes into those of the model's terms."""
    flat: tuple[int, ...] = ()
    """Terms that may have no variance of their own, as `flat_terms` found them."""

    @property
    def matrix(self) -> Floats:
        return self.total * self.shape.matrix

    @property
    def own_variances(self) -> Floats:
        """Each term's variance, given the other terms."""
        variances: Floats = 1 / (self.to_terms @ np.linalg.solve(self.shape.matrix, self.to_terms.T)).diagonal()
        return variances

    @property
    def error_shape(self) -> Floats:
        """How the error of a step spreads over the axes. Along a flat term, steps wander and never settle."""
        along = self.to_terms[list(self.flat)]
        spread: Floats = self.shape.matrix + (along.T / np.sum(along**2, axis=1)) @ along
        return spread

    def flat_terms(self, scale: Floats, rare: Bools) -> tuple[int, ...]:
        """Those that may be constant or aliased: their own variance is small for their `scale`, and lost in its error.

        A real interaction is nearly aliased too, so that takes more evidence. Rare levels are held by the prior.
        """
        own, back, small = self.own_variances, np.linalg.inv(self.to_terms), _SMALL_VARIANCE * scale**2
        squares = np.linalg.solve(self.shape.matrix, self.to_terms.T) ** 2 * own
        errors = np.sqrt(np.sum(squares * (self.shape.errors**2 @ squares), axis=0))
        constant = np.sum(back * (self.shape.matrix @ back), axis=0) < small
        return tuple(np.flatnonzero((own < small) & (errors > np.where(constant, 0.4, 0.85)) & ~rare).tolist())

    def shrinkage(self, rare: Bools, typical: float = TYPICAL) -> Shrinkage:
        """A typical change in a term is its deviation given the other terms, but never a sliver of a rare level."""
        return Shrinkage(np.maximum(np.sqrt(self.own_variances), 0.4 * rare)[:, None] * self.to_terms, typical)

    def whitening(
        self, rare: Bools, tails: Floats, widest: float, *, reach: float, rare_variance: float
    ) -> tuple[Floats, Floats]:
        """A turn to axes on which the shape is the identity, except that rare levels' and long tails' are wider.

        The few patients out there carry much of what is known about such a term, so they should keep their weight.
        `reach` bounds a patient's covariates, and a rare level counts as having at least `rare_variance`. A tail that
        regains its weight adds unseen information, and the second result is the relative error this gives each axis.
        """
        own = self.own_variances
        for_tails = np.clip((2.5 * tails / reach) ** 2, own, own * widest**2)
        padding = np.where(rare, np.maximum(min(0.25, rare_variance), own), for_tails) - own
        values, vectors = np.linalg.eigh(self.shape.matrix + (self.to_terms.T * padding) @ self.to_terms)
        return (vectors / np.sqrt(values)) @ vectors.T, np.where(for_tails > 2 * own, 0.6, 0.0)
