"""Each axis by itself: its shares from a noisy histogram, and the few groups in which it is crossed with others."""

from typing import NamedTuple

import numpy as np

from coxveil_core.analyses.synthesize.axes import Axis
from coxveil_core.arrays import Floats, Ints
from coxveil_core.study.dictionary import Time

MOST_GROUPS = 10
_FEWEST_BINS = 4
_CLEAR_OF_NOISE = 3.0
_ROUGHNESS = 2000.0
"""The integral over a unit range of a log density's squared curvature, for a typical bell shape."""
_LOG_SD, _LOG_SD_IN_TAILS = 3.0, 20.0
"""Priors on how far a log share is from even. They keep it finite where there are no patients."""
_STEPS, _DAMPING = 80, 0.02


class Grouped(NamedTuple):
    """`trend` has length 1, and is how the groups' shares would move if patients with higher scores were favoured."""

    of_cells: Ints
    shares: Floats
    trend: Floats


def even_bins(axis: Axis, signal: float) -> Ints:
    """Each cell's bin. `signal` is the number of patients over the noise on a count."""
    cells, runs = len(axis.last), (len(axis) - 1) // len(axis.last)
    bins = min(cells, max(_FEWEST_BINS, int(signal / _CLEAR_OF_NOISE / 2 / runs))) if axis.ordered else cells
    within = np.arange(cells) * bins // cells
    return np.append(np.add.outer(bins * np.arange(runs), within), bins * runs)


def smoothed_shares(axis: Axis, bins: Ints, counts: Floats, sd: float, patients: float) -> Floats:
    """The cells' shares, by penalised least squares on their logarithms.

    Cutting negative counts to zero would leave noise in every empty bin, and so outliers in every column.
    """
    lacking = counts[-1] if counts[-1] > _CLEAR_OF_NOISE * sd else 0.0
    present, cells = max(patients - lacking, sd), len(axis.last)
    runs = (len(axis) - 1) // cells
    widths = np.tile(np.diff(axis.last.edges), runs)
    even = present * widths / widths.sum()
    summing, seen = np.equal.outer(np.arange(bins[-1]), bins[:-1]) / sd, counts[:-1] / sd
    if axis.ordered and cells > _FEWEST_BINS:
        if not isinstance(axis.last.column, Time):  # times fill their range thinly, and a late one does no harm
            seen = seen * _belief(seen)
        curvature = np.kron(np.eye(runs), np.diff(np.eye(cells), 2, axis=0))
        penalty = curvature.T @ curvature * cells**3 / _ROUGHNESS + np.eye(len(even)) / (cells * _LOG_SD_IN_TAILS**2)
    else:
        summing, seen = np.vstack([summing, np.ones(len(even)) / sd]), np.append(seen, present / sd)
        penalty = np.eye(len(even)) / _LOG_SD**2
    logs, damping = np.zeros(len(even)), _DAMPING * np.eye(len(even))
    for _ in range(_STEPS):
        fitted = even * np.exp(logs)
        slopes = summing * fitted
        gradient = slopes.T @ (seen - summing @ fitted) - penalty @ logs
        step = np.linalg.solve(slopes.T @ slopes + penalty + damping, gradient)
        logs += step / (2 + np.abs(step).max())
    fitted = even * np.exp(logs)
    return np.asarray(np.append(present * fitted / fitted.sum(), lacking) / (present + lacking))


def _belief(counts: Floats) -> Floats:
    """How far to believe each count, in units of noise. A small one needs support from its neighbours.

    Negative counts keep some weight, to offset the noise that is believed. Tails then come out a little thin.
    """
    padded = np.pad(counts, 1)
    support = np.maximum(counts, (padded[:-2] + counts + padded[2:]) / np.sqrt(3))
    return np.where(counts > 0, np.clip((support - 1) / _CLEAR_OF_NOISE, 0, 1), 0.5)


def grouped(axis: Axis, shares: Floats, wanted: int) -> Grouped:
    groups, scores = _groups(axis, shares, wanted), _scores(axis, shares[:-1] / shares[:-1].sum())
    trend = np.bincount(groups, np.append(shares[:-1] * (scores - np.average(scores, weights=shares[:-1])), 0))
    return Grouped(
        groups, np.bincount(groups, shares).astype(np.float64), trend / np.maximum(np.linalg.norm(trend), 1e-9)
    )


def _scores(axis: Axis, shares: Floats) -> Floats:
    """Ranks, or for an outcome the log-rank scores, along which proportional hazards would show."""
    if not isinstance(axis.last.column, Time) or len(axis.shape) == 1:
        return np.asarray(shares.cumsum() - shares / 2)
    by_cause = shares.reshape(axis.shape)
    hazard = by_cause[1:].sum(axis=0) / by_cause.sum(axis=0)[::-1].cumsum()[::-1]
    return np.asarray(np.subtract.outer(1.0 * (np.arange(len(by_cause)) > 0), hazard.cumsum() - hazard / 2).ravel())


def _groups(axis: Axis, shares: Floats, wanted: int) -> Ints:
    """Each cell's group: about `wanted` for a number, and half as many for each event and its time."""
    known: Floats = shares[:-1].reshape(-1, len(axis.last))
    if axis.ordered and len(known) < MOST_GROUPS:
        if len(known) > 1:
            wanted = min(max(2, wanted // 2), (MOST_GROUPS - 1) // len(known))
        else:
            known = np.sqrt(known)  # a long tail has few patients and much leverage, so it gets a group
        middles = (known.cumsum(axis=1) - known / 2) / known.sum(axis=1, keepdims=True)
        within = np.arange(len(axis.last)) if len(axis.last) <= wanted else np.minimum(middles * wanted, wanted - 1)
        groups = (within.astype(np.int64) + wanted * np.arange(len(known))[:, None]).ravel()
    else:
        levels = known.sum(axis=1) if axis.ordered else known.ravel()
        ranks = np.argsort(np.argsort(-levels.round(9), kind="stable"))
        groups = np.repeat(np.minimum(ranks, MOST_GROUPS - 2), known.size // len(levels))
    groups = np.append(groups, MOST_GROUPS if shares[-1] else groups[0])
    return np.asarray(np.unique(groups, return_inverse=True)[1])
