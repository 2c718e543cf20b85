"""Standardised differences from two noisy releases, centred and scaled by what the propensity fit released."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.private import statistics
from coxveil_core.analyses.effect.private.arms import Sizes, Weights
from coxveil_core.analyses.effect.private.propensity import Geometry
from coxveil_core.analyses.effect.private.statistics import ImbalanceAt, SpreadAt
from coxveil_core.analyses.effect.private.weights import Tapered
from coxveil_core.analyses.effect.result import IMBALANCE, Balance
from coxveil_core.arrays import Bools, Floats
from coxveil_core.engine.blocks import gaussian_blocks, share_out
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.denoising import towards

_LEVEL_SCALE = 1 / 3
"""An indicator's least scale, which keeps a rare level within the radius."""
_USUAL = 0.15
"""A standardised difference that other weights may well leave."""


@dataclass(frozen=True)
class Measure:
    """The centre and the unit in which the confounders' deviations are released."""

    geometry: Geometry
    indicators: Bools
    sizes: Sizes

    @property
    def scale(self) -> Floats:
        return np.asarray(np.maximum(np.sqrt(self.geometry.covariance.diagonal()), _LEVEL_SCALE * self.indicators))

    def _radius(self, sums: Sums, patients: float, rho: float, power: int = 1) -> float:
        """For a sum of deviations to this `power`. It widens slowly enough for the noise on that sum to fall."""
        least = math.sqrt(1.5 * len(self.scale) + 3)
        return float(least * np.clip(0.1 * patients / sums.noise_sd(least, rho), 1, 1e6) ** (0.5 / power))

    def before(self, sums: Sums, coefficients: Floats, rho: float) -> tuple[Floats, Floats]:
        """The unweighted gap between the arms' means, and the root of the mean of their variances."""
        geometry, scale, patients = self.geometry, self.scale, self.sizes.patients
        radius = self._radius(sums, patients.min(), rho, power=2)
        gains = share_out({"shifts": 0.7, "squares": 0.3}, shifts=radius, squares=radius**2)
        at = SpreadAt(geometry.mean, scale, radius, gains)
        seen, noise = gaussian_blocks(sums, statistics.SPREAD, at, clip=1, rho=rho).without(gains)
        means, per_patient = seen["shifts"] / patients[:, None], math.hypot(*1 / patients)
        # For normal confounders the gap is their covariance times the coefficients, which serves as a first guess.
        guess = geometry.covariance @ coefficients[1:] / scale
        gap = towards(guess, 0.15 + 0.3 * np.abs(guess), means[1] - means[0], noise["shifts"] * per_patient)[0]
        variances = np.mean(seen["squares"] / patients[:, None] - means**2, axis=0)
        variances += (noise["shifts"] * per_patient) ** 2 / 2
        usual = geometry.covariance.diagonal() / scale**2
        variances = towards(usual, 0.25 * usual, variances, noise["squares"] * per_patient / 2)[0]
        return gap * scale, np.sqrt(np.maximum(variances, usual / 2)) * scale

    def after(self, sums: Sums, tapered: Tapered, totals: Floats, options: EffectOptions, rho: float) -> "Gap":
        """`totals` is a guess at each arm's sum of shares."""
        if options.stabilise:
            # Stabilising multiplies a whole arm, so the means are those of plain weights, whose arms are level.
            ceiling = tapered.ceiling / min(tapered.weighting.factors)
            tapered = replace(tapered, weighting=replace(tapered.weighting, factors=(1.0, 1.0)), ceiling=ceiling)
        heavy = min(0.8, 2 * float((totals / self.sizes.patients).max()))
        radius = heavy * self._radius(sums, totals.min() / heavy, rho)
        at = ImbalanceAt(tapered.numbers, self.geometry.mean, self.scale, radius)
        found = gaussian_blocks(sums, statistics.IMBALANCE, at, clip=radius, rho=rho)
        return Gap(found["gap"] * self.scale, found.sd * self.scale)


@dataclass(frozen=True)
class Gap:
    """The treated arm's weighted sum of deviations less the control arm's, and its noise."""

    total: Floats
    sd: Floats


def table(
    terms: Sequence[str],
    before: tuple[Floats, Floats],
    after: Gap,
    weights: Weights,
    geometry: Geometry,
    options: EffectOptions,
) -> list[Balance]:
    (gap, unit), arm = before, float(weights.total.min() if options.stabilise else weights.total.mean())
    left, sd = after.total / arm, after.sd / arm
    # The exact fit's overlap weights balance exactly, so all that is left is the fit's noise, whose size is known.
    exactly = options.estimand == "overlap" and not options.trim and not options.max_weight
    back = np.linalg.inv(geometry.axes.to_terms)
    expected = np.hypot(np.sqrt((back.T @ geometry.errors[1:, 1:] @ back).diagonal()), 0 if exactly else _USUAL * unit)
    shrunk, error = towards(0.0, expected / sd, left / sd, 1.0)
    left, sd = shrunk * sd, error * sd
    return [
        Balance(term, *map(float, row)) for term, *row in zip(terms, gap / unit, left / unit, sd / unit, strict=True)
    ]


def clearly_unbalanced(balance: Sequence[Balance]) -> list[Balance]:
    """The rows that noise alone would rarely put above the usual limit."""
    margin = math.sqrt(3 + 2 * math.log(len(balance)))
    return [row for row in balance if abs(row.after or 0) > max(IMBALANCE, margin * (row.noise_sd or 0))]


def of_noise(balance: Sequence[Balance]) -> Iterator[str]:
    if blurred := [row.term for row in balance if (row.noise_sd or 0) > IMBALANCE]:
        yield (
            f"The noise on the standardised difference is above {IMBALANCE} for "
            f"{'every term' if len(blurred) == len(balance) else ', '.join(blurred)}, so the balance table cannot "
            "confirm balance there. A larger ε would."
        )
