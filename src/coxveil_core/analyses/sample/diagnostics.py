"""R-hat and effective sample sizes, as in Vehtari, Gelman, Simpson, Carpenter and Bürkner (2021).

Each function takes one parameter's draws, a row for each chain, and assumes that the chains are independent.
"""

import math

import numpy as np

from coxveil_core.arrays import Floats

MIN_DRAWS = 10


def r_hat(draws: Floats) -> float | None:
    """The larger of the rank-normalised split R-hat of the draws and of their distance from the median."""
    halves = _halves(draws)
    # The two middle draws are equally far from the median, and rounding must not decide which ranks first.
    low, high = np.sort(halves, axis=None)[halves.size // 2 - 1 :][:2]
    folded = np.maximum(halves - low, high - halves)
    ratio = max(_spread_ratio(_normal_scores(values)) for values in (halves, folded))
    return math.sqrt(ratio) if math.isfinite(ratio) else None


def bulk_ess(draws: Floats) -> float:
    return _effective_size(_normal_scores(_halves(draws)))


def tail_ess(draws: Floats) -> float:
    """The smaller of the effective sizes for the 5% and 95% quantiles."""
    return min(_effective_size(_halves((draws <= cut).astype(np.float64))) for cut in np.quantile(draws, [0.05, 0.95]))


def _halves(draws: Floats) -> Floats:
    half = draws.shape[1] // 2
    return np.vstack([draws[:, :half], draws[:, -half:]])


def _normal_scores(draws: Floats) -> Floats:
    from scipy.special import ndtri

    _, position, counts = np.unique(draws.ravel(), return_inverse=True, return_counts=True)
    ranks = np.cumsum(counts) - (counts - 1) / 2
    return np.asarray(ndtri((ranks - 3 / 8) / (draws.size + 1 / 4))[position].reshape(draws.shape))


def _variances(draws: Floats) -> tuple[float, float]:
    """The variance within chains, and the estimate of the posterior's variance from all of them."""
    within = float(draws.var(axis=1, ddof=1).mean())
    return within, within * (1 - 1 / draws.shape[1]) + float(draws.mean(axis=1).var(ddof=1))


def _spread_ratio(draws: Floats) -> float:
    within, overall = _variances(draws)
    return overall / within if np.ptp(draws, axis=1).any() else math.inf


def _effective_size(draws: Floats) -> float:
    """Autocorrelations are summed in pairs, while those stay positive and falling (Geyer, 1992)."""
    length = draws.shape[1]
    within, overall = _variances(draws)
    if not np.ptp(draws):
        return 1.0
    spectrum = np.abs(np.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length)) ** 2
    autocovariance = np.fft.irfft(spectrum.mean(axis=0))[:length] / length
    correlation = np.append(1.0, 1 - (within - autocovariance[1:]) / overall)
    pairs = correlation[: length // 2 * 2].reshape(-1, 2).sum(axis=1)
    time = 2 * float(np.minimum.accumulate(pairs).clip(0).sum()) - 1
    return draws.size / max(time, 1 / math.log10(draws.size))
