"""Estimates from noisy releases. All of this is post-processing: it can cost accuracy, never privacy."""

import math
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats, Ints

_CAUTION = 0.45


@dataclass(frozen=True)
class Count:
    """The precision-weighted mean of noisy counts."""

    weighted: float = 0.0
    precision: float = 0.0

    def seen(self, value: float, sd: float) -> "Count":
        return Count(self.weighted + float(value / sd**2), self.precision + float(1 / sd**2))

    @property
    def mean(self) -> float:
        return self.weighted / self.precision

    @property
    def sd(self) -> float:
        return 1 / math.sqrt(self.precision)

    @property
    def positive(self) -> float:
        """Safe to divide by."""
        return max(self.mean, self.sd, 1.0)


def towards(prior: Floats | float, prior_sd: Floats | float, observed: Floats, noise: float) -> tuple[Floats, Floats]:
    """Shrink towards a guess, but believe a value that noise cannot explain. Returns estimates and their errors."""
    surprise = (observed - prior) ** 2 - (5 + 2 * math.log(observed.size)) * noise**2
    variance = np.maximum(np.square(prior_sd), surprise)
    gain = variance / (variance + noise**2)
    return prior + gain * (observed - prior), np.sqrt(gain) * noise


@dataclass(frozen=True)
class NoisyCovariance:
    """An estimated covariance matrix, and the error of each entry."""

    matrix: Floats
    errors: Floats

    @property
    def relative_error(self) -> float:
        return float(np.median(self.errors.diagonal() / self.matrix.diagonal()))

    def loosened(self, diagonal: Floats | float, off_diagonal: float) -> "NoisyCovariance":
        """As a guess at a related covariance, which differs by these relative amounts."""
        relative = np.where(np.eye(len(self.matrix)), diagonal, off_diagonal)
        return NoisyCovariance(self.matrix, np.hypot(self.errors, relative * self._scales()))

    def turned(self, turn: Floats) -> "NoisyCovariance":
        return NoisyCovariance(turn.T @ self.matrix @ turn, np.sqrt(turn.T**2 @ self.errors**2 @ turn**2))

    @property
    def short_axes(self) -> Ints:
        """Those of rare levels and skewed terms, which were scaled down to leave room for the patients far out."""
        return np.flatnonzero(self.matrix.diagonal() < 0.5)

    def remeasured(self, observed: Floats, noise: float, diagonal: float, off_diagonal: float) -> "NoisyCovariance":
        """After a new look at a matrix that may have changed by these relative amounts.

        Where the noise exceeds a short axis's whole variance, a high draw would pass for many times the information.
        """
        observed, hidden = observed.copy(), self.short_axes
        hidden = hidden[self.matrix[hidden, hidden] < noise]
        observed[hidden, hidden] = np.minimum(observed[hidden, hidden], self.matrix[hidden, hidden] + 2 * noise)
        return self._rescaled(observed, noise).loosened(diagonal, off_diagonal).updated(observed, noise)

    def _rescaled(self, observed: Floats, noise: float) -> "NoisyCovariance":
        """Match the observed trace, which is better known than any one entry."""
        trace = np.trace(self.matrix)
        factor, sd = towards(0.95, 0.2, np.array(np.trace(observed) / trace), noise * math.sqrt(len(observed)) / trace)
        return self.turned(math.sqrt(max(float(factor), float(sd))) * np.eye(len(observed)))

    def updated(self, observed: Floats, noise: float) -> "NoisyCovariance":
        """`noise` is that of a diagonal entry. The others have half its variance."""
        diagonal, diagonal_sd = towards(self.matrix.diagonal(), self.errors.diagonal(), observed.diagonal(), noise)
        upper, off_noise = np.triu_indices(len(observed), 1), noise / math.sqrt(2)
        matrix, errors = np.zeros_like(observed), np.zeros_like(observed)
        if pairs := len(upper[0]):
            excess = np.mean((observed - self.matrix)[upper] ** 2) - off_noise**2 * (1 + 2 / math.sqrt(pairs))
            prior_sd = self.errors[upper] * math.sqrt(max(1, excess / np.mean(self.errors[upper] ** 2)))
            matrix[upper], errors[upper] = towards(self.matrix[upper], prior_sd, observed[upper], off_noise)
        diagonal = np.maximum(diagonal, np.maximum(diagonal_sd, 1e-6))
        shape = NoisyCovariance(matrix + matrix.T + np.diag(diagonal), errors + errors.T + np.diag(diagonal_sd))
        values, vectors, error = shape._correlations()
        values = np.maximum(values, np.clip(0.7 * error, 1e-6, 0.4))
        return NoisyCovariance((vectors * values) @ vectors.T * shape._scales(), shape.errors)

    def cautious(self) -> Floats:
        """The matrix made smaller by about its error, in every direction.

        It does not go by eigenvectors: those of a whitened matrix are arbitrary, and differ between processors.
        """
        correlations, errors = self.matrix / self._scales(), self.errors / self._scales()
        between = (errors**2).sum(axis=1) - errors.diagonal() ** 2
        values, vectors = np.linalg.eigh(np.diag(between) + (correlations * errors.diagonal() ** 2) @ correlations)
        error = (vectors * np.sqrt(np.maximum(values, 0))) @ vectors.T
        smaller: Floats = correlations @ np.linalg.solve(correlations + _CAUTION * error, correlations) * self._scales()
        return smaller

    def _scales(self) -> Floats:
        deviations = np.sqrt(self.matrix.diagonal())
        return np.outer(deviations, deviations)

    def _correlations(self) -> tuple[Floats, Floats, Floats]:
        """The eigenvalues and eigenvectors of the correlations, and about how far their errors move each eigenvalue."""
        values, vectors = np.linalg.eigh(self.matrix / self._scales())
        squares = (self.errors / self._scales()) ** 2
        return values, vectors, np.sqrt(vectors.T**2 @ (squares.sum(axis=1) - squares.diagonal()))


@dataclass(frozen=True)
class Effects:
    """A table over cells as an effect of time plus each group's own effects.

    Both bases have a row for each interval. A vector of effects lists those of time, then those of each group.
    """

    time_basis: Floats
    group_basis: Floats
    events: Floats
    """By group and interval."""

    def table(self, effects: Floats) -> Floats:
        shared = self.time_basis.shape[1]
        own = effects[shared:].reshape(len(self.events), -1)
        return self.time_basis @ effects[:shared] + own @ self.group_basis.T

    def margins(self, table: Floats) -> Floats:
        return np.concatenate([table.sum(axis=0) @ self.time_basis, (table @ self.group_basis).ravel()])

    def gram(self, other: "Effects | None" = None) -> Floats:
        """Takes effects, or those of `other`, to the margins of their table times the events."""
        other, groups = other or self, len(self.events)
        time = self.time_basis.T @ (self.events.sum(axis=0)[:, None] * other.time_basis)
        upper, lower = (
            (left.time_basis.T @ (self.events[:, :, None] * right.group_basis)).transpose(1, 0, 2)
            for left, right in ((self, other), (other, self))
        )
        own = np.zeros((groups, self.group_basis.shape[1], groups, other.group_basis.shape[1]))
        own[range(groups), :, range(groups)] = self.group_basis.T @ (self.events[:, :, None] * other.group_basis)
        upper, lower = upper.reshape(len(upper), -1), lower.reshape(len(lower), -1).T
        return np.block([[time, upper], [lower, own.reshape(len(lower), -1)]])

    def prior(self, time: Floats, group: Floats) -> Floats:
        own = np.kron(np.eye(len(self.events)), group)
        between = np.zeros((len(time), len(own)))
        return np.block([[time, between], [between.T, own]])

    def estimate(self, margins: Floats, noise: Floats | float, prior: Floats) -> tuple[Floats, Floats]:
        """The posterior mean and covariance of the effects. Where noise is heavy, groups borrow from one another."""
        gram = self.gram()
        spread = gram @ prior
        # Both sets of margins add up to the same total, so without the small ridge this is singular at large ε.
        variance = spread @ gram + np.diag(np.square(noise) + 1e-2 * gram.diagonal())
        gain = np.linalg.solve(variance, spread).T
        return gain @ margins, prior - gain @ spread


def smooth_prior(positions: Floats, sd: float, length: float) -> Floats:
    """The covariance of a curve that wanders by `sd` over a distance of `length`."""
    covariance: Floats = sd**2 * np.exp(-np.abs(positions[:, None] - positions) / length)
    return covariance
