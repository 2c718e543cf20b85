"""Curves and the log-rank test from noisy life tables. Every variance is sampling plus noise, by the delta method."""

from collections.abc import Sequence

import numpy as np

from coxveil_core.analyses.curves.estimator import LifeTable, just_before, ratio
from coxveil_core.analyses.curves.log_rank import Score, score
from coxveil_core.analyses.curves.private.life_table import NoisyTable
from coxveil_core.arrays import Floats


def states(table: NoisyTable) -> Floats:
    """Survival and each cause's incidence at the end of each interval.

    Noisy hazards may be negative. Raising each to zero would bias the curve downward, so the incidence is
    accumulated first, and then replaced by the nearest curve that never falls.
    """
    from scipy.optimize import isotonic_regression

    usable, bias = table.usable(), table.selection_bias()
    raw = usable.states()[:, 1:]
    # The noise that carried the curve to an interval is in every earlier number at risk too.
    for last in np.flatnonzero(bias[: table.clear.stop] > 0.01):
        raw[last:] = LifeTable(np.maximum(usable.at_risk - bias[last], 0), usable.events).states()[last:, 1:]
    incidence = np.maximum(np.column_stack([isotonic_regression(column).x for column in raw.T]), 0)
    steps = np.diff(incidence, axis=0, prepend=0)
    total = np.minimum(incidence.sum(axis=1), 1)
    steps *= ratio(np.diff(total, prepend=0), steps.sum(axis=1))[:, None]
    return np.column_stack([1 - total, np.cumsum(steps, axis=0)])


def positions(steps: Floats, knots: Floats, survival: Floats) -> Floats:
    """Where each step lies among the knots, counted from 0, by the share of its interval's events that precede it.

    The hazard is taken as constant within an interval. A straight line would lie above such a curve.
    """
    position = np.interp(steps, knots, np.arange(len(knots)))
    interval = np.minimum(position.astype(np.int64), len(knots) - 2)
    hazard = -np.log(np.clip(ratio(survival[1:], survival[:-1]), 0.05, 1 - 1e-9))[interval]
    return np.asarray(interval + np.expm1(-hazard * (position - interval)) / np.expm1(-hazard), dtype=np.float64)


def standard_errors(table: NoisyTable, estimate: Floats) -> Floats:
    """Of `estimate`, which is `states(table)`."""
    return np.sqrt(variances(table, estimate)).reshape(estimate.shape)


def variances(table: NoisyTable, estimate: Floats, mixtures: Floats | None = None) -> Floats:
    """Of each entry of `estimate`, or of each weighted sum of them whose weights `mixtures` lists."""
    at_risk, incidence, before = table.usable().at_risk, estimate[:, 1:], just_before(estimate[:, 0])
    intervals, causes = incidence.shape
    hazards = ratio(np.diff(incidence, axis=0, prepend=0), before[:, None])
    per_patient = ratio(np.ones(intervals), at_risk)
    # The derivative of cause k's incidence at time t by cause c's hazard in interval j, indexed [t, k, j, c].
    later = ratio(incidence[:, :, None] - incidence.T, 1 - hazards.sum(axis=1))
    slopes = (before[:, None] * np.eye(causes)[:, None, :] - later[..., None]) * np.tri(intervals)[:, None, :, None]
    slopes = np.concatenate([-slopes.sum(axis=1, keepdims=True), slopes], axis=1).reshape(-1, intervals, causes)
    if mixtures is not None:
        slopes = np.tensordot(mixtures.reshape(len(mixtures), -1), slopes, 1)
    mean = (slopes * hazards).sum(axis=2)
    sampling = ((slopes**2 * hazards).sum(axis=2) - mean**2) @ per_patient
    noise = (table.noise_gradient(-mean * per_patient, slopes * per_patient[:, None]) ** 2).sum(axis=1)
    return np.asarray(np.maximum(sampling, 0) + noise, dtype=np.float64)


def noisy_score(tables: Sequence[NoisyTable], cause: int) -> Score:
    """One stratum's log-rank score for a cause, counted from 0. Each group takes part over its clear stretch."""
    usable = [table.usable() for table in tables]
    at_risk = np.array([table.at_risk for table in usable])
    events = np.array([table.events[:, cause] for table in usable])
    everyone = at_risk.sum(axis=0)
    shares, hazard = ratio(at_risk, everyone), ratio(events.sum(axis=0), everyone)
    exact = score(at_risk, events)
    covariance = exact.covariance
    for group, table in enumerate(tables):
        contrast = (np.eye(len(tables))[:, [group]] - shares) * (at_risk[group] > 0)
        by_events = np.zeros((*contrast.shape, table.cells.shape[1] - 1))
        by_events[:, :, cause] = contrast
        gradient = table.noise_gradient(-hazard * contrast, by_events)
        covariance = covariance + gradient @ gradient.T
    # The covariance rests on noisy events, and too small a one makes the test eager. So it is raised by its error.
    by_event = (shares * (1 - shares)).sum(axis=0)
    error = tables[0].sd * np.sqrt(by_event**2 @ (at_risk > 0).sum(axis=0))
    return Score(exact.observed, exact.expected, covariance * (1 + error / max(np.trace(covariance), 1e-100)))
