"""A GLM's bounded score, as the private solver asks for it. Coefficient 0 is the level at the axes' origin."""

import math
from dataclasses import replace

import numpy as np
from msgspec import structs

from coxveil_core.analyses.glm.private.sizing import Sizing
from coxveil_core.analyses.glm.private.statistics import (
    EXCESS_RANGE,
    MOMENTS,
    SCORE,
    SIZE_RANGE,
    Candidate,
    MomentsAt,
    ScoreAt,
)
from coxveil_core.analyses.glm.private.survey import Findings, Outline
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import gaussian_blocks
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.rowwise import symmetric
from coxveil_core.numerics.denoising import NoisyCovariance, towards
from coxveil_core.numerics.estimating import Root, Scores, average
from coxveil_core.numerics.information import Information
from coxveil_core.numerics.shrinkage import Shrinkage

FIRST_MOMENTS = 0.04
"""The share of the budget for the round that only whitens the terms."""
_BEND = {"binomial": 0.2, "poisson": 0.4, "gaussian": 0.05}
_LEVEL_FREEDOM = 4.0
"""How much wider the level's prior is than an effect's."""


class GlmEquations:
    def __init__(self, sums: Sums, outline: Outline, found: Findings, rho: float) -> None:
        self._sums, self._location, family = sums, found.location, outline.family
        unit, mean, level, self.dispersion = found.start(outline)
        columns = 1 + found.location.terms
        self.sizing = sizing = Sizing(family, columns, found.patients.positive, mean, sums.noise_sd(1, rho))
        reach = sizing.radius * sizing.allowance
        self.candidate = Candidate(
            family, found.location.axes, level, unit, np.zeros(columns), reach, sizing.deviations
        )
        self.dispersion_sd = 0.0 if family == "binomial" else 0.5 * self.dispersion
        recalled = self._recalled_spread(outline.terms, rho)
        self.spread_recalled = recalled is not None
        spread = recalled or found.location.spread()
        errors = _bordered(0.1, spread.errors)
        errors[0, 1:] = errors[1:, 0] = found.location.origin_sd[: columns - 1]
        self._shape = NoisyCovariance(_bordered(1, spread.matrix), errors)
        self.flat: tuple[int, ...] = ()
        self._betas: list[Floats] = []
        self._scores: list[Floats] = []
        self._noise: list[float] = []
        self._excesses: list[tuple[float, float]] = []
        self.root = Root(np.zeros(columns), np.zeros(columns), np.empty(0), math.inf, np.zeros((columns, columns)))

    def _recalled_spread(self, terms: tuple[str, ...], rho: float) -> NoisyCovariance | None:
        """Another step's covariance of the terms, if it is more precise than the first moments would be."""
        known = self._sums.known
        spread = known and known.spread(terms, self._location.axes.scale)
        own_error = self._sums.noise_sd(self.sizing.leverage, FIRST_MOMENTS * rho) / self.sizing.patients
        return spread.loosened(0.1, 0.03) if spread and spread.relative_error < own_error else None

    @property
    def information(self) -> Information:
        total = self.sizing.patients * self.sizing.variance
        return Information(self._shape, total, _bordered(1, self.candidate.axes.to_terms), self.flat)

    @property
    def slope(self) -> Floats:
        """On the small side, since too much information means steps that are too short and intervals too narrow."""
        return self.sizing.uncut * self.information.total * self._shape.cautious()

    @property
    def shrinkage(self) -> Shrinkage:
        slopes = self.information.shrinkage(np.append(False, self._location.rare_levels)).standardise[1:, 1:]
        return Shrinkage(_bordered(1 / _LEVEL_FREEDOM, slopes))

    def _flat_terms(self) -> tuple[int, ...]:
        scale, rare = self.candidate.axes.scale, self._location.rare_levels
        return self.information.flat_terms(np.append(0, scale), np.append(False, rare))

    def whiten(self, widest: float) -> None:
        """Only before the first probe, whose noise is the same in every direction of the axes that it used."""
        axes, shape, where = self.candidate.axes, self._shape, self._location
        terms = Information(NoisyCovariance(shape.matrix[1:, 1:], shape.errors[1:, 1:]), 1.0, axes.to_terms)
        self.flat = self._flat_terms()
        bounds = {"reach": self.sizing.radius, "rare_variance": 1.4 / self.sizing.leverage}
        turn, unseen = terms.whitening(where.rare_levels, where.tails, widest, **bounds)
        self._shape = shape.turned(_bordered(1, turn)).loosened(np.append(0, unseen), 0)
        self.candidate = structs.replace(self.candidate, axes=structs.replace(axes, whitening=axes.whitening @ turn))

    def measure(self, rho: float) -> None:
        sizing = self.sizing
        at = MomentsAt(self.candidate, sizing.variance, sizing.leverage)
        released = gaussian_blocks(self._sums, MOMENTS, at, clip=sizing.leverage, rho=rho)
        seen, noise = symmetric(released["products"]) / sizing.patients, released.sd / sizing.patients
        # A Gaussian model's information does not depend on the coefficients.
        change = 0.4 if sizing.family == "gaussian" or not self._betas else 1.0
        self._shape = self._shape.remeasured(seen, noise, 0.2 * change, 0.1 * change)
        self.flat = tuple(term for term in self._flat_terms() if term in self.flat)

    def probe(self, rho: float) -> None:
        at = ScoreAt(self.candidate, math.sqrt(self.dispersion), self.sizing.allowance)
        released = gaussian_blocks(self._sums, SCORE, at, clip=at.longest, rho=rho)
        if at.gauge:
            unit = at.deviation * EXCESS_RANGE * at.typical_allowance / at.gauge
            self._excesses.append((unit * float(released["excess"]), unit * released.sd))
            self._gauge_dispersion(float(released["size"]) / at.gauge, released.sd / at.gauge)
        self._betas.append(self.candidate.beta)
        self._scores.append(at.deviation * released["score"])
        self._noise.append(at.deviation * released.sd)

    def step(self) -> float:
        made = Scores(np.array(self._betas), np.array(self._scores), np.square(self._noise))
        known, slope, prior, last = self.information, self.slope, self.shrinkage, self._betas[-1]
        near = last
        for _ in range(2):  # distances are from the root, which depends on them
            self.root = average(made, near, known, slope, prior, _BEND[self.sizing.family])
            near = self.root.beta
        moved = prior.restrain(near - last)
        self.candidate = structs.replace(self.candidate, beta=last + moved)
        return float(moved @ known.matrix @ moved) / self.dispersion / len(moved)

    def final_root(self) -> Root:
        """Skewed residuals are cut short on one side. Restore that to the level, and allow for it in every term."""
        root = replace(self.root, beta=self.candidate.beta)
        if not self._excesses:
            return root
        values, sds = np.array(self._excesses).T
        sampling = math.sqrt(self.dispersion * self.information.total)
        excess, error = towards(0.0, 0.5 * sampling, np.array(root.weights @ values), math.hypot(*root.weights * sds))
        shift = np.zeros(len(root.beta))
        shift[0] = excess / self.information.matrix[0, 0]
        variance = root.score_variance + float(excess**2 + error**2) / 4
        return replace(root, beta=root.beta + shift, unshrunk=root.unshrunk + shift, score_variance=variance)

    def _gauge_dispersion(self, size: float, noise: float) -> None:
        """A step explains some of the residuals, so the last estimate counts for less after a long one."""
        sizing = self.sizing
        unit = (
            self.dispersion * (SIZE_RANGE * sizing.allowance) ** 2 / (sizing.patients * sizing.variance * sizing.gauged)
        )
        moved = self.candidate.beta - (self._betas[-1] if self._betas else 0)
        explained = float(moved @ self._shape.matrix @ moved) * sizing.variance
        drift = math.hypot(self.dispersion_sd, min(explained, self.dispersion), 0.03 * self.dispersion)
        estimate, error = map(float, towards(self.dispersion, drift, np.array(unit * size), unit * noise))
        least = 1.0 if sizing.family == "poisson" else 1e-12
        self.dispersion, self.dispersion_sd = max(estimate, error, self.dispersion / 16, least), error


def _bordered(corner: float, matrix: Floats) -> Floats:
    """The matrix with a first row and column for the level."""
    whole = np.pad(matrix, (1, 0))
    whole[0, 0] = corner
    return whole
