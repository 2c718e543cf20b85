"""Interval arithmetic on the study's ranges. The results are hints at scale, with NaN where there is none."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

Interval = tuple[float, float]
UNKNOWN = (math.nan, math.nan)
_LOG_SPAN = 1000
"""A range that reaches zero says nothing about the least logarithm, so its values are taken to span this ratio."""


def hull(values: Iterable[float]) -> Interval:
    points = [float(value) for value in values]
    return (min(points), max(points)) if all(map(math.isfinite, points)) else UNKNOWN


def image(function: Callable[..., Any], *operands: Interval) -> Interval:
    """The range of a numpy function that is monotonic in each operand on either side of zero."""
    low, high = operands[0]
    if function in (np.log, np.log2, np.log10) and low <= 0:
        operands = ((high / _LOG_SPAN, high),)
    elif function is np.log1p and low <= -1:
        operands = (((high + 1) / _LOG_SPAN - 1, high),)
    elif function is np.sqrt or (function is np.power and not float(operands[1][0]).is_integer()):
        operands = ((max(low, 0.0), high), *operands[1:])
    corners = np.meshgrid(*([low, high, 0.0] if low < 0 < high else [low, high] for low, high in operands))
    with np.errstate(all="ignore"):
        return hull(function(*corners).ravel())


def product(first: Interval, second: Interval) -> Interval:
    return hull(one * other for one in first for other in second)
