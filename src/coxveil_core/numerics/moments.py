"""Weighted population deviations of a model's columns, from sums about a centre that all sites share."""

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout

_SAME = 1e-13
"""A deviation this small beside the column's mean is only rounding."""


def _layout(terms: int) -> Layout:
    return Layout(weight=(), first=terms, second=terms)


def moments(x: Floats, weights: Floats | None, centre: Floats) -> Floats:
    weights, centred = np.ones(len(x)) if weights is None else weights, x - centre
    return _layout(len(centre)).pack(weight=weights.sum(), first=weights @ centred, second=weights @ centred**2)


def moment_bounds(weight: float, reach: Floats) -> Floats:
    """From bounds on the total weight, and on each column's distance from the centre."""
    return weight * _layout(len(reach)).pack(weight=1.0, first=reach, second=reach**2)


def deviations(totals: Floats, centre: Floats) -> tuple[float, Floats]:
    """The total weight, and each column's deviation, which is exactly zero for a constant."""
    weight, first, second = _layout(len(centre)).unpack(totals).values()
    variances = second / weight - (first / weight) ** 2
    varies = variances > 1e-9 * second / weight + (_SAME * centre) ** 2
    return float(weight), np.sqrt(np.where(varies, variances, 0.0))
