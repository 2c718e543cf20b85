"""Estimates from noisy releases. All of this is post-processing: it can cost accuracy, never privacy."""

import math
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats


def towards(prior: Floats | float, prior_sd: Floats | float, observed: Floats, noise: float) -> tuple[Floats, Floats]:
    """Shrink towards a guess, but believe a value that noise cannot explain. Returns estimates and their errors."""
    surprise = (observed - prior) ** 2 - (2 + 2 * math.log(observed.size)) * noise**2
    variance = np.maximum(np.square(prior_sd), surprise)
    gain = variance / (variance + noise**2)
    return prior + gain * (observed - prior), np.sqrt(gain) * noise


@dataclass(frozen=True)
class Shape:
    """A covariance on axes where it is expected to be the identity, with the errors of its two kinds of entry."""

    matrix: Floats
    diagonal_sd: float
    off_diagonal_sd: float

    @property
    def error(self) -> float:
        """About how far the error moves an eigenvalue."""
        return math.sqrt(self.diagonal_sd**2 + (len(self.matrix) - 1) * self.off_diagonal_sd**2)

    def loosened(self, by: float) -> "Shape":
        """As a guess at a related covariance."""
        return Shape(self.matrix, math.hypot(self.diagonal_sd, by), math.hypot(self.off_diagonal_sd, by / 2))

    def updated(self, observed: Floats, noise: float) -> "Shape":
        """`noise` is that of a diagonal entry. The others have half its variance."""
        diagonal, diagonal_sd = towards(self.matrix.diagonal(), self.diagonal_sd, observed.diagonal(), noise)
        upper, off_noise = np.triu_indices(len(observed), 1), noise / math.sqrt(2)
        matrix, off_sd = np.zeros_like(observed), 0.0
        if pairs := len(upper[0]):
            excess = np.mean((observed - self.matrix)[upper] ** 2) - off_noise**2 * (1 + 2 / math.sqrt(pairs))
            prior_sd = math.sqrt(max(self.off_diagonal_sd**2, excess))
            matrix[upper], errors = towards(self.matrix[upper], prior_sd, observed[upper], off_noise)
            off_sd = float(errors.mean())
        shape = Shape(matrix + matrix.T + np.diag(diagonal), float(diagonal_sd.mean()), off_sd)
        values, vectors = np.linalg.eigh(shape.matrix)
        floor = max(min(0.7 * shape.error, 0.4), 1e-5)
        return Shape((vectors * np.maximum(values, floor)) @ vectors.T, shape.diagonal_sd, off_sd)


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

    def gram(self) -> Floats:
        """Takes effects to the margins of their table times the events. The group basis holds indicators."""
        time = self.time_basis.T @ (self.events.sum(axis=0)[:, None] * self.time_basis)
        mixed = np.einsum("kl,gk,kj->lgj", self.time_basis, self.events, self.group_basis).reshape(len(time), -1)
        return np.block([[time, mixed], [mixed.T, np.diag((self.events @ self.group_basis).ravel())]])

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
