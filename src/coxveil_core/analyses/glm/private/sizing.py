"""How wide a private GLM's bounds are. As the patients outgrow the noise, the fit tends to the exact one.

The constants were chosen on simulated cohorts. They bear on accuracy alone, never on privacy.
"""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from coxveil_core.analyses.glm.private.statistics import SIZE_RANGE, Family

_SCORE_SHARE = 0.65
"""About the part of the budget that is left for the Newton steps."""
_LEAST_DEVIATIONS = 1.5
_USUAL_ROOM = 1.2
"""A typical residual's limit, in allowances."""
_NORMAL = NormalDist()
_BOUNDS_NOISE, _AXIS_NOISE = 0.75, 0.8
"""In standard errors: the noise below which the bounds widen, and that below which a skewed term's axis does."""


@dataclass(frozen=True)
class Sizing:
    """`columns` includes the intercept. `noise` is that of a count on which the whole budget was spent."""

    family: Family
    columns: int
    patients: float
    mean: float
    noise: float

    @property
    def variance(self) -> float:
        """Of a typical response, at a dispersion of 1."""
        return {"binomial": self.mean * (1 - self.mean), "poisson": self.mean, "gaussian": 1.0}[self.family]

    @property
    def plentiful(self) -> bool:
        """Whether the information is measured so precisely that the fit can stop early."""
        return self.patients / self.noise > 1000 * (self.columns + 5)

    @property
    def deviations(self) -> float:
        return float(_LEAST_DEVIATIONS * self._stretch**self._residuals_part)

    @property
    def allowance(self) -> float:
        """Of a typical residual."""
        return self._allowance(self.deviations)

    @property
    def uncut(self) -> float:
        """About the share of residuals within their limit, which alone make the score move."""
        return 1.0 if self.family == "binomial" else 2 * _NORMAL.cdf(_USUAL_ROOM * self._in_deviations) - 1

    @property
    def gauged(self) -> float:
        """The part of a normal residual's variance that lies within the range of the gauge."""
        top = SIZE_RANGE * self._in_deviations
        return 1 - 2 * top * _NORMAL.pdf(top) + 2 * (top**2 - 1) * _NORMAL.cdf(-top)

    @property
    def _in_deviations(self) -> float:
        return self.allowance / math.sqrt(self.variance)

    @property
    def radius(self) -> float:
        """The longest vector of covariates that keeps its whole weight."""
        return float(math.sqrt(1.1 * self.columns) * self._stretch ** (1 - self._residuals_part))

    @property
    def leverage(self) -> float:
        least = 1.5 * self.columns + 1
        return float(least * np.clip(self.patients / self.noise / (35 * least), 1, 1000) ** 0.85)

    @property
    def widest_axis(self) -> float:
        """The most that a skewed term's axis may be widened by, which multiplies the noise on its coefficient."""
        return float(max(1, (_AXIS_NOISE / self._error(self.radius * self.allowance)) ** 0.6))

    @property
    def _residuals_part(self) -> float:
        """Of the stretch. Counts leave more to the weights, as their information lies with a few large means."""
        return {"binomial": 0.0, "poisson": 0.35, "gaussian": 0.5}[self.family]

    @property
    def _stretch(self) -> float:
        """Tight bounds lessen the noise. Wide ones keep the fit near the exact one, even if the model is wrong."""
        tightest = math.sqrt(self.columns) * self._allowance(_LEAST_DEVIATIONS)
        return float(np.clip(math.sqrt(_BOUNDS_NOISE / self._error(tightest)), 1, 100))

    def _allowance(self, deviations: float) -> float:
        if self.family == "binomial":
            return max(self.mean, 1 - self.mean, 0.65)
        return deviations * math.sqrt(self.variance) + (self.family == "poisson")

    def _error(self, reach: float) -> float:
        """The noise on a coefficient, in standard errors."""
        return reach * self.noise / math.sqrt(_SCORE_SHARE * self.patients * self.variance)
