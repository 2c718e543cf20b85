"""Curves and the log-rank test from noisy life tables. Every variance is sampling plus noise, by the delta method."""

from collections.abc import Sequence

import numpy as np

from coxveil_core.analyses.curves.estimator import just_before, ratio
from coxveil_core.analyses.curves.log_rank import Score, score
from coxveil_core.analyses.private_curves.life_table import NoisyTable
from coxveil_core.arrays import Floats


def states(table: NoisyTable) -> Floats:
    """Survival and each cause's incidence at the end of each interval.

    Noisy hazards may be negative. Raising each to zero would bias the curve downward, so the incidence is
    accumulated first, and then replaced by the nearest curve that never falls.
    """
    from scipy.optimize import isotonic_regression

    raw = table.usable().states()[:, 1:]
    incidence = np.maximum(np.column_stack([isotonic_regression(column).x for column in raw.T]), 0)
    steps = np.diff(incidence, axis=0, prepend=0)
    total = np.minimum(incidence.sum(axis=1), 1)
    steps *= ratio(np.diff(total, prepend=0), steps.sum(axis=1))[:, None]
    return np.column_stack([1 - total, np.cumsum(steps, axis=0)])


def standard_errors(table: NoisyTable, estimate: Floats) -> Floats:
    """Of `estimate`, which is `states(table)`."""
    at_risk, incidence, before = table.usable().at_risk, estimate[:, 1:], just_before(estimate[:, 0])
    intervals, causes = incidence.shape
    hazards = ratio(np.diff(incidence, axis=0, prepend=0), before[:, None])
    per_patient = ratio(np.ones(intervals), at_risk)
    # The derivative of cause k's incidence at time t by cause c's hazard in interval j, indexed [t, k, j, c].
    later = ratio(incidence[:, :, None] - incidence.T, 1 - hazards.sum(axis=1))
    slopes = (before[:, None] * np.eye(causes)[:, None, :] - later[..., None]) * np.tri(intervals)[:, None, :, None]
    slopes = np.concatenate([-slopes.sum(axis=1, keepdims=True), slopes], axis=1).reshape(-1, intervals, causes)
    mean = (slopes * hazards).sum(axis=2)
    sampling = ((slopes**2 * hazards).sum(axis=2) - mean**2) @ per_patient
    noise = (table.noise_gradient(-mean * per_patient, slopes * per_patient[:, None]) ** 2).sum(axis=1)
    return np.asarray(np.sqrt(np.maximum(sampling, 0) + noise).reshape(estimate.shape), dtype=np.float64)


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
    return Score(exact.observed, exact.expected, covariance)
