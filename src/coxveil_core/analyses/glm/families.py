"""Each family on its canonical link, row by row."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.glm.options import FamilyName
from coxveil_core.arrays import Floats

Terms = tuple[Floats, Floats, Floats]
"""Each row's deviance, its residual y − μ, and the variance at μ."""


@dataclass(frozen=True)
class Family:
    """`terms` takes the response, the intercept and the rest of the linear predictor."""

    lowest: float
    highest: float
    link: Callable[[float], float]
    terms: Callable[[Floats, float, Floats], Terms]


def _binomial(y: Floats, intercept: float, rest: Floats) -> Terms:
    # Both tails are worked out apart, since 1 − μ would round to zero long before a separated fit ends.
    eta = intercept + rest
    odds = np.exp(-np.abs(eta))
    rarer, against = odds / (1 + odds), np.where(eta > 0, 1 - y, y)
    deviance = 2 * (against * np.abs(eta) + np.log1p(odds))
    if (between := (y > 0) & (y < 1)).any():
        share = y[between]
        deviance[between] += 2 * (share * np.log(share) + (1 - share) * np.log1p(-share))
    return deviance, np.where(eta > 0, rarer - against, against - rarer), rarer / (1 + odds)


def _poisson(y: Floats, intercept: float, rest: Floats) -> Terms:
    eta = intercept + rest
    mean, excess = np.exp(eta), eta - np.log(np.where(y > 0, y, 1.0))
    # The usual y·log(y/μ) − (y − μ) loses its digits when counts are large.
    return 2 * np.where(y > 0, y * (np.expm1(excess) - excess), mean), y - mean, mean


def _gaussian(y: Floats, intercept: float, rest: Floats) -> Terms:
    # The intercept comes off first, so that a response far from zero keeps its digits.
    residual = (y - intercept) - rest
    return residual**2, residual, np.ones(len(y))


FAMILIES: dict[FamilyName, Family] = {
    "binomial": Family(0.0, 1.0, lambda mean: math.log(mean / (1 - mean)), _binomial),
    "poisson": Family(0.0, math.inf, math.log, _poisson),
    "gaussian": Family(-math.inf, math.inf, lambda mean: mean, _gaussian),
}
