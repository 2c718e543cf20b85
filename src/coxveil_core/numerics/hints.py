"""What a term's public range says about it, once its mean is roughly known."""

from collections.abc import Sequence

import numpy as np

from coxveil_core.arrays import Bools, Floats
from coxveil_core.errors import InputError


def require_ranges(terms: Sequence[str], ranges: Floats) -> None:
    if unhinted := [term for term, hint in zip(terms, ranges, strict=True) if not np.isfinite(hint).all()]:
        raise InputError(
            f"A private fit starts from a rough public range of each term, and has none for {', '.join(unhinted)}. "
            "In the study file give each number a `range: [low, high]` from general knowledge, not from the rows. "
            "A transform must be finite over it: log() needs a low above 0."
        )


def indicators(ranges: Floats) -> Bools:
    """Levels of a category, their interactions, and numbers coded like them."""
    found: Bools = ranges[:, 1] - ranges[:, 0] == 1
    return found


def edges(ranges: Floats, mean: Floats) -> Floats:
    """Two rows: the distance to the nearer end of each range, and to the farther."""
    return np.sort(np.abs(ranges.T - mean), axis=0)


def rare_levels(ranges: Floats, mean: Floats, scale: Floats) -> Bools:
    """Indicators that few patients have, or that few lack. Their small deviation is no guide to a typical change."""
    found: Bools = indicators(ranges) & (edges(ranges, mean)[0] < scale)
    return found


def tails(ranges: Floats, mean: Floats) -> Floats:
    """How far a skewed term reaches, and zero for others. A mean near one end of its range suggests a long tail."""
    near, far = edges(ranges, mean)
    lopsided = np.clip(far / np.maximum(near, 1e-100) / 2.5 - 1, 0, 1)
    return np.where(indicators(ranges), 0.0, far * lopsided)
