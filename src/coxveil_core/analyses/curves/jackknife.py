"""The infinitesimal jackknife, which R's survfit uses for competing causes, clusters and fractional weights.

A cluster's influence on a state's probability P(t) is a(t) − P(t)·b(t) − w(t)·G(t). G is public, w is the
cluster's weight at risk, and a, b and w change only where one of its rows starts or stops. So the sum of squares
at every time follows from running totals of (a, b, w)'s outer products, with no array of clusters by times.
"""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.curves.estimator import LifeTable, just_before, ratio
from coxveil_core.arrays import Floats, Ints


@dataclass(frozen=True)
class Spells:
    """Rows of one group. A row is at risk at the life table's times `first` to `end` − 1, and fails at the last."""

    first: Ints
    end: Ints
    cause: Ints
    weight: Floats
    cluster: Ints


def jackknife_variances(table: LifeTable, spells: Spells) -> Floats:
    """These clusters' part of the variance of `table.states()`."""
    states, hazards = table.states(), table.hazards
    times, causes = hazards.shape
    per_survivor = ratio(np.ones(times), table.survivors)
    per_patient = ratio(just_before(states[:, 0]), table.at_risk)
    variances = np.zeros_like(states)
    for state, probability in enumerate(states.T):
        # What an event of each cause adds to a and to b, by time.
        jumps = np.zeros((2, times, causes))
        jumps[1] = per_survivor[:, None]
        if state:
            jumps[0] = (probability * per_survivor)[:, None]
            jumps[0, :, state - 1] += per_patient
        drift = np.pad(np.cumsum((jumps * hazards).sum(axis=2), axis=1), ((0, 0), (1, 0)))
        entering = np.vstack([drift[:, spells.first], np.ones(len(spells.first))])
        leaving = -np.vstack([drift[:, spells.end], np.ones(len(spells.end))])
        failed = spells.cause > 0
        leaving[:2, failed] += jumps[:, spells.end[failed] - 1, spells.cause[failed] - 1]
        moments = _running_moments(spells, entering, leaving, times)
        loadings = np.stack([np.ones(times), -probability, probability * drift[1, 1:] - drift[0, 1:]])
        variances[:, state] = np.einsum("it,ijt,jt->t", loadings, moments, loadings)
    return variances


def _running_moments(spells: Spells, entering: Floats, leaving: Floats, times: int) -> Floats:
    """The sum over clusters of the outer product of (a, b, w), at each time."""
    when, cluster = np.append(spells.first, spells.end - 1), np.tile(spells.cluster, 2)
    order = np.lexsort((when, cluster))
    when, cluster = when[order], cluster[order]
    changes = (np.hstack([entering, leaving]) * np.tile(spells.weight, 2))[:, order]
    totals = np.cumsum(changes, axis=1) - changes
    before = totals - totals[:, np.searchsorted(cluster, cluster)]
    after = before + changes
    steps = [
        [np.bincount(when, after[i] * after[j] - before[i] * before[j], minlength=times) for j in range(3)]
        for i in range(3)
    ]
    return np.asarray(np.cumsum(steps, axis=2), dtype=np.float64)
