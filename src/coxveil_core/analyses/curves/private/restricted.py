"""The restricted mean and the risk from a noisy life table. It reads only what was released, so it spends nothing."""

import math

import numpy as np

from coxveil_core.analyses.curves.private.estimator import positions, states, variances
from coxveil_core.analyses.curves.private.life_table import NoisyTable
from coxveil_core.analyses.curves.restricted import Summary
from coxveil_core.arrays import Floats

_MOST_PIECES = 4096


def summarise(table: NoisyTable, ends: Floats, horizon: float, resolution: float) -> Summary | None:
    """None if the noise hides the curve before `horizon`. That and the intervals' `ends` are in steps of the grid."""
    knots, estimate = ends[table.clear.start : table.clear.stop + 1], states(table)
    survival, last = np.append(1.0, estimate[table.clear, 0]), math.floor(horizon * (1 + 1e-12))
    if not table.clear.stop or (last > knots[-1] and survival[-1] > 0):
        return None
    # Survival holds from one step of the grid to the next. On a fine grid, a piece's middle step stands for it.
    edges = np.append(np.unique(np.rint(np.linspace(0, last, _MOST_PIECES + 1))), max(horizon, last))
    steps = np.append((edges[:-2] + edges[1:-1] - 1) / 2, last)
    places = positions(steps, knots, survival)
    shares = np.maximum(1 - np.abs(places[:, None] - np.arange(len(knots))), 0)
    weights = np.array([resolution * np.diff(edges) @ shares, shares[-1]])
    mean, surviving = weights @ survival
    mixtures = np.zeros((2, *estimate.shape))
    mixtures[:, table.clear, 0] = weights[:, 1:]
    return Summary(np.array([mean, 1 - surviving]), variances(table, estimate, mixtures))
