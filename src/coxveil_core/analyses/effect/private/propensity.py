"""What the propensity model's noise does to the hazard ratio, and a correction for it.

That noise leaves the arms a little unbalanced. To first order, only one combination of the coefficients' errors moves
the hazard ratio. One number measures that combination, so it can be had with far less noise than all of them.
"""

import math
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.effect.private.hazard_ratio import WorkingModel
from coxveil_core.analyses.effect.private.statistics import DIRECTION, GRADIENT, DirectionAt, GradientAt
from coxveil_core.analyses.glm.private.fit import GlmFit
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import gaussian_blocks
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.rowwise import Axes
from coxveil_core.numerics.denoising import towards

_BOUNDING_ERROR = 0.5
"""How far the bounds on each patient's score may move the coefficients, in their standard errors."""
_CAUTION_REMOVED = 0.5
"""The fit's own intervals allow for large coefficients and for little information, so they overstate a usual error."""
_SLOPE_ERROR = 0.25
"""The relative error of the information that turns a score into a step."""
_USUAL_GRADIENT = 0.5
"""The length of a gradient, if the noise hides it: about the log hazard ratio for a deviation of the prognosis."""
_PLENTY = 30.0
"""The information, in units of a count's noise, from which the bounds widen."""


@dataclass(frozen=True)
class Geometry:
    """What the propensity fit already tells of the confounders, at no further cost. Patients count by e(1 - e)."""

    total: float
    spread: float
    """The standard deviation of the log odds of treatment."""
    mean: Floats
    covariance: Floats
    errors: Floats
    """The covariance of the coefficients' gap to those of the exact fit, on the `axes`."""

    @classmethod
    def of(cls, fit: GlmFit) -> "Geometry":
        information = np.linalg.inv(fit.errors.sampling).astype(np.float64)
        total = float(information[0, 0])
        mean = information[0, 1:] / total
        covariance = np.linalg.inv(total * fit.errors.sampling[1:, 1:]).astype(np.float64)
        back = np.linalg.inv(_to_terms(_axes(mean, covariance)))
        errors = _CAUTION_REMOVED * fit.errors.noise + _BOUNDING_ERROR**2 * fit.errors.sampling
        spread = math.sqrt(max(float(fit.beta[1:] @ covariance @ fit.beta[1:]), 0.0))
        return cls(total, spread, mean, covariance, back @ errors @ back.T)

    @property
    def axes(self) -> Axes:
        """On them the information is `total` times the identity."""
        return _axes(self.mean, self.covariance)


def _axes(mean: Floats, covariance: Floats) -> Axes:
    scale = np.sqrt(covariance.diagonal())
    values, vectors = np.linalg.eigh(covariance / np.outer(scale, scale))
    return Axes(mean, scale, (vectors / np.sqrt(np.maximum(values, 1e-9))) @ vectors.T)


def _to_terms(axes: Axes) -> Floats:
    """Turns coefficients on the axes, with the intercept first, into those of the terms."""
    matrix = np.pad(axes.to_terms, (1, 0))
    matrix[0] = np.append(1, -axes.origin @ axes.to_terms)
    return matrix


@dataclass(frozen=True)
class Gradient:
    """Of the log hazard ratio, by the propensity model's coefficients on the axes. `sd` is each entry's error."""

    values: Floats
    sd: float


@dataclass(frozen=True)
class Correction:
    """How the exact propensity model would `shift` the log hazard ratio, and the variance of that guess."""

    shift: float
    variance: float


def _stretch(sums: Sums, geometry: Geometry, rho: float) -> float:
    return float(max(1.0, geometry.total / sums.noise_sd(_PLENTY, rho)) ** 0.4)


def measure_gradient(sums: Sums, geometry: Geometry, model: WorkingModel, steepest: float, rho: float) -> Gradient:
    """One round. Few weights have a slope above `steepest`."""
    columns = len(geometry.errors)
    clip = 0.4 * steepest * math.sqrt(columns) * _stretch(sums, geometry, rho)
    released = gaussian_blocks(sums, GRADIENT, GradientAt(model.fitted, geometry.axes), clip=clip, rho=rho)
    seen, noise = released["gradient"] / model.information, released.sd / model.information
    signal = max(float(seen @ seen) / columns - noise**2, noise**2 / (2 * columns))
    usual = _USUAL_GRADIENT**2 / columns
    signal = usual + (signal - usual) * usual**2 / (usual**2 + 2 * noise**4 / columns)
    trust = signal / (signal + noise**2)
    return Gradient(trust * seen, math.sqrt(trust) * noise)


def correct(sums: Sums, geometry: Geometry, model: WorkingModel, gradient: Gradient, rho: float) -> Correction:
    """One round, for the propensity model's score along the gradient."""
    length, reach = float(np.linalg.norm(gradient.values)), 1.4 * _stretch(sums, geometry, rho)
    direction = gradient.values / length if length else np.eye(len(gradient.values))[0]
    at = DirectionAt(model.tapered.numbers, geometry.axes, direction, reach)
    found = gaussian_blocks(sums, DIRECTION, at, clip=reach, rho=rho)
    seen, noise = float(found["score"]) / geometry.total, found.sd / geometry.total
    expected = math.sqrt(direction @ geometry.errors @ direction)
    gap, error = map(float, towards(0.0, expected, np.array(seen), noise))
    along = length**2 * (error**2 + (_SLOPE_ERROR * gap) ** 2)
    return Correction(length * gap, along + gradient.sd**2 * float(np.trace(geometry.errors)))
