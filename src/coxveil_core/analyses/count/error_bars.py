"""The size of the Laplace mechanism's error, counting every site's noise."""

import math

import numpy as np

_WIDEST_SCALE = 100.0


def laplace_sd(scale: float, draws: float) -> float:
    """`draws` is sites / honest sites: how many whole discrete Laplace draws the sites' shares amount to."""
    return math.sqrt(2 * draws * math.exp(-1 / scale)) / -math.expm1(-1 / scale)


def laplace_margin(scale: float, draws: float, level: float) -> int:
    """The least whole number that the noise stays within, with probability `level`.

    The noise is a difference of two negative binomial draws. Beyond a scale of 100 its shape no longer changes,
    so the margin at that scale is stretched, rounding outward.
    """
    if scale > _WIDEST_SCALE:
        return math.ceil((laplace_margin(_WIDEST_SCALE, draws, level) + 1) * scale / _WIDEST_SCALE)
    size = math.ceil(scale * (2 * draws + 60)) + 1
    values = np.arange(1, size)
    log_mass = np.append(0, np.cumsum(np.log((values + draws - 1) / values) - 1 / scale))
    mass = np.exp(log_mass - log_mass.max())
    difference = np.fft.irfft(np.abs(np.fft.rfft(mass / mass.sum(), 2 * size)) ** 2)[:size]
    return int((2 * np.cumsum(difference) - difference[0] < level).sum())
