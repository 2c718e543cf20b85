"""A site's concordant, discordant and tied pairs, and their second moments over its clusters."""

import numpy as np

from coxveil_core.analyses.cox.cohort import Stratum, chunks
from coxveil_core.analyses.cox.risk_sets import RiskSets, running_sums
from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.analyses.cox.statistics.derivatives import Beta
from coxveil_core.arrays import Floats, Ints
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Statistic

PAIRS_LAYOUT = Layout(counts=3, moments=3)


def _pairs(site: SiteModel, at: Beta) -> Floats:
    """The three counts, and the second moments over clusters of their concordant-less-discordant and total counts."""
    counts, moments, by_cluster = np.zeros(3), np.zeros((2, 2)), np.zeros((2, site.clusters))
    for stratum in (part for part in site.strata if part.event.any()):
        own = _pairs_of_rows(stratum, at.beta)
        counts += own.sum(axis=1) / 2
        influence = np.array([own[0] - own[1], own.sum(axis=0)])
        if stratum.cluster is None:
            moments += influence @ influence.T
        else:
            for total, values in zip(by_cluster, influence, strict=True):
                np.add.at(total, stratum.cluster, values)
    moments += by_cluster @ by_cluster.T
    return PAIRS_LAYOUT.pack(counts=counts, moments=[moments[0, 0], moments[0, 1], moments[1, 1]])


def _pairs_of_rows(stratum: Stratum, beta: Floats) -> Floats:
    """The weight of the concordant, discordant and tied pairs that each row is in.

    A pair is an event, and a row at risk at its time that does not have an event then.
    """
    sets = RiskSets(stratum, stratum.event_times())
    # BLAS may round two equal rows differently, which would break their tie.
    eta = np.concatenate([(stratum.x[rows] * beta).sum(axis=1) for rows in chunks(*stratum.x.shape)])
    ranks = np.unique(eta if stratum.offset is None else eta + stratum.offset, return_inverse=True)[1]
    weights = np.ones(len(eta)) if stratum.weights is None else stratum.weights
    events, outlived = sets.event_rows, sets.first + stratum.event
    event_ranks, none = ranks[events], np.zeros(len(events), np.int64)

    order = np.argsort(outlived, kind="stable")
    comparators = np.searchsorted(outlived[order], sets.when, "right")
    as_event = _compare(ranks[order], weights[order], none, comparators, event_ranks)
    if sets.last is not None:
        order = sets.entry_order
        as_event -= _compare(ranks[order], weights[order], none, sets.waiting[sets.when], event_ranks)

    before = np.append(0, np.cumsum(sets.count()))
    until = np.full(len(eta), len(events)) if sets.last is None else before[sets.last]
    pairs = _compare(event_ranks, weights[events], before[outlived], until, ranks)[[1, 0, 2]]
    pairs[:, events] += as_event
    return np.asarray(pairs * weights)


def _compare(values: Ints, weights: Floats, low: Ints, high: Ints, bounds: Ints) -> Floats:
    """For each query, the weight of the values[low:high] that are below, above and equal to its bound.

    This is a wavelet matrix walked by all queries at once: one linear pass for each bit.
    """
    mass = running_sums(weights)
    total, below = mass[high] - mass[low], np.zeros(len(bounds))
    for bit in reversed(range(int(max(values.max(), bounds.max())).bit_length())):
        clear, upward = values >> bit & 1 == 0, bounds >> bit & 1 == 1
        count, mass = np.append(0, np.cumsum(clear)), running_sums(weights * clear)
        below += (mass[high] - mass[low]) * upward
        low, high = (np.where(upward, count[-1] + end - count[end], count[end]) for end in (low, high))
        order = np.argsort(~clear, kind="stable")
        values, weights = values[order], weights[order]
    mass = running_sums(weights)
    equal = mass[high] - mass[low]
    return np.array([below, total - below - equal, equal])


PAIRS: Statistic[SiteModel, Beta] = Statistic("pairs", Beta, _pairs)
