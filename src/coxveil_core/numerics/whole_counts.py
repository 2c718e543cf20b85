"""Noisy counts made fit to print."""

import numpy as np

from coxveil_core.arrays import Floats


def apportioned(counts: Floats, total: float) -> Floats:
    """The nearest counts that are not negative and have this total, made whole by largest remainders."""
    excess = ((np.cumsum(np.sort(counts)[::-1]) - total) / np.arange(1, len(counts) + 1)).max()
    whole, remainders = np.divmod(np.maximum(counts - excess, 0), 1)
    whole[np.argsort(-remainders, kind="stable")[: round(total - whole.sum())]] += 1
    return np.asarray(whole, dtype=np.float64)
