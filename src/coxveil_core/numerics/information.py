"""A noisy information matrix, and the axes on which a bound on each patient's score costs least."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Bools, Floats
from coxveil_core.numerics.denoising import NoisyCovariance
from coxveil_core.numerics.shrinkage import TYPICAL, Shrinkage


@dataclass(frozen=True)
class Information:
    """`shape` is the information for each of `total` units, such as events, on the fit's axes."""

    shape: NoisyCovariance
    total: float
    to_terms: Floats
    """Turns coefficients on the axes into those of the model's terms."""

    @property
    def matrix(self) -> Floats:
        return self.total * self.shape.matrix

    @property
    def own_variances(self) -> Floats:
        """Each term's variance, given the other terms."""
        variances: Floats = 1 / (self.to_terms @ np.linalg.solve(self.shape.matrix, self.to_terms.T)).diagonal()
        return variances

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
