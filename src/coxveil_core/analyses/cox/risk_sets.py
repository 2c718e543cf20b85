"""Who is at risk at each event time, and sums over those rows that neither overflow nor cancel."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from coxveil_core.analyses.cox.cohort import Stratum, chunks
from coxveil_core.analyses.cox.hazard import Events, scaled
from coxveil_core.arrays import Floats, Ints

RUNNING_SPAN = 200.0
"""The widest range of linear predictors that can share one scale, with room to square their exponentials."""
_CANCELLATION = 1e5
_LONG_RUN = 8
"""From this many rows for each time, summing each run first beats a running sum over the rows."""
_SPARSE_VALUES = 2**20
"""A smaller matrix does not repay the import of scipy."""


class RiskSets:
    """A stratum's rows against event times, latest first. The times must include those of the stratum's own events.

    The first `ends[k]` rows stop no earlier than time k. Row i is at risk from time `first[i]` to just before
    `last[i]`, which is None without start times. `when` gives the time of each of the `event_rows`.
    """

    def __init__(self, stratum: Stratum, times: Floats, tied: Ints | None = None) -> None:
        self.stratum, self.size = stratum, len(times)
        self.ends = np.searchsorted(-stratum.stop, -times, "right")
        self.stopping = np.diff(self.ends, prepend=0, append=len(stratum.stop))
        """How many rows have each value of `first`."""
        self.event_rows = np.flatnonzero(stratum.event)
        self.when = self.first[self.event_rows]
        self.last = None if stratum.start is None else np.searchsorted(-times, -stratum.start)
        self.idle: Ints | slice = slice(self.ends[-1], None)
        """The rows that are never at risk."""
        if self.last is not None:
            self.idle = np.flatnonzero(self.last <= self.first)
            self.entry_order = np.argsort(self.last, kind="stable")
            self.waiting = np.cumsum(np.bincount(self.last, minlength=self.size))[: self.size]
            """How many rows, in `entry_order`, have not started by each time."""
        count = self.count()
        self.tied = np.flatnonzero(count > 1) if tied is None else tied
        """The times at which to sum over the events themselves."""
        wanted = np.zeros(self.size, bool)
        wanted[self.tied] = True
        self.tied_rows, self.tied_count = self.event_rows[wanted[self.when]], count[self.tied]

    @property
    def first(self) -> Ints:
        return np.repeat(np.arange(self.size + 1), self.stopping)

    @property
    def event_weights(self) -> Floats:
        weights = self.stratum.weights
        return np.broadcast_to(1.0, len(self.event_rows)) if weights is None else weights[self.event_rows]

    def count(self) -> Ints:
        return np.bincount(self.when, minlength=self.size)

    def weight(self) -> Floats:
        return np.asarray(np.bincount(self.when, self.event_weights, self.size), np.float64)

    def occupied(self) -> Ints:
        """The number of rows at risk at each time."""
        return self.ends if self.last is None else self.ends - self.waiting

    def events(self) -> Events:
        """The stratum's own events, for a baseline of its own."""
        return Events(self.count(), self.weight(), efron=len(self.tied) > 0)

    def at(self, beta: Floats) -> "Risks":
        eta = self.stratum.predictor(beta)
        active = eta[: self.ends[-1]] if self.last is None else np.delete(eta, self.idle)
        peak = float(active.max()) if len(active) else 0.0
        wide = peak - active.min(initial=peak) > RUNNING_SPAN
        eta[self.idle] = -np.inf
        if not wide:
            running = _Running(self, eta, peak)
            if running.accurate:
                return running
        return _Tree(self, eta)


class Risks(ABC):
    """The risks w·exp(η) at one β. At time k they are divided by exp(`shift[k]`), and their sum is `total[k]`."""

    sets: RiskSets
    eta: Floats
    shift: Floats
    total: Floats

    @abstractmethod
    def sums(self) -> Iterator[tuple[slice, Floats]]:
        """S₁, for consecutive runs of times."""

    @abstractmethod
    def spread(self, values: Floats) -> Floats:
        """For each row, the sum of risk × value over its times at risk. A value may be a vector."""

    @abstractmethod
    def _tied_risks(self) -> Floats: ...

    @abstractmethod
    def dying_sums(self) -> Floats:
        """D₁ at the tied times."""

    @cached_property
    def dying(self) -> Floats:
        """D₀ at the tied times."""
        return _run_sums(self._tied_risks(), self.sets.tied_count)

    def all_sums(self) -> Floats:
        return np.concatenate([sums for _, sums in self.sums()])

    def faced(self, values: Floats, spared: Floats) -> Floats:
        """Like `spread`, but a row with a tied event is spared a part of the value at its own time."""
        faced = self.spread(values)
        faced[self.sets.tied_rows] -= scaled(np.repeat(spared, self.sets.tied_count, axis=0), self._tied_risks())
        return faced

    def _weighted(self, risks: Floats, rows: Ints | slice = slice(None)) -> Floats:
        weights = self.sets.stratum.weights
        return risks if weights is None else risks * weights[rows]


class _Running(Risks):
    """Running sums on one scale, less those of the rows that have not started. This is the quick, usual case."""

    def __init__(self, sets: RiskSets, eta: Floats, peak: float) -> None:
        self.sets, self.eta, self.shift = sets, eta, np.broadcast_to(peak, sets.size)
        centred = eta - peak
        self._risk: Floats = self._weighted(np.exp(centred, out=centred))
        self.total = running_sums(self._risk)[sets.ends]
        self.accurate = True
        if sets.last is not None:
            waiting = running_sums(self._risk[sets.entry_order])[sets.waiting]
            self.total -= waiting
            self.accurate = bool((waiting <= _CANCELLATION * self.total)[sets.occupied() > 0].all())

    def sums(self) -> Iterator[tuple[slice, Floats]]:
        sets, x = self.sets, self.sets.stratum.x
        stopped = _prefixes(x, self._risk, None, sets.ends)
        if sets.last is None:
            return stopped
        waiting = np.concatenate([sums for _, sums in _prefixes(x, self._risk, sets.entry_order, sets.waiting)])
        return ((times, sums - waiting[times]) for times, sums in stopped)

    def dying_sums(self) -> Floats:
        sets = self.sets
        ends = np.append(0, np.cumsum(sets.tied_count))
        runs = _prefixes(sets.stratum.x, self._risk, sets.tied_rows, ends)
        return np.diff(np.concatenate([sums for _, sums in runs]), axis=0)

    def spread(self, values: Floats) -> Floats:
        cumulative = running_sums(values[::-1])[::-1]
        faced: Floats = np.repeat(cumulative, self.sets.stopping, axis=0)
        if self.sets.last is not None:
            faced -= cumulative[self.sets.last]
        np.multiply(faced.T, self._risk, out=faced.T)
        return faced

    def _tied_risks(self) -> Floats:
        return np.asarray(self._risk[self.sets.tied_rows])


class _Tree(Risks):
    """A segment tree over the times, each node on a scale of its own. It only adds, so any predictors will do."""

    def __init__(self, sets: RiskSets, eta: Floats) -> None:
        self.sets, self.eta = sets, eta
        self._times = np.arange(sets.size)
        self.shift = np.full(sets.size, -np.inf)
        for level, (rows, nodes) in enumerate(self._cover()):
            self.shift = np.maximum(self.shift, self._peaks(level, rows, nodes)[self._times >> level])
        self.shift[sets.occupied() == 0] = 0.0
        self.total = self._gather(np.ones((len(eta), 1)))[:, 0]

    def sums(self) -> Iterator[tuple[slice, Floats]]:
        yield slice(0, self.sets.size), self._gather(self.sets.stratum.x)

    def dying_sums(self) -> Floats:
        sets = self.sets
        return _run_sums(scaled(sets.stratum.x[sets.tied_rows], self._tied_risks()), sets.tied_count)

    def spread(self, values: Floats) -> Floats:
        faced = np.zeros((len(self.eta), *values.shape[1:]))
        for level, rows, nodes, risks, rescale in self._levels():
            by_node = np.add.reduceat(scaled(values, rescale), self._times[:: 1 << level], axis=0)
            np.add.at(faced, rows, scaled(by_node[nodes], risks))
        return faced

    def _tied_risks(self) -> Floats:
        sets = self.sets
        shift = np.repeat(self.shift[sets.tied], sets.tied_count)
        return self._weighted(np.exp(self.eta[sets.tied_rows] - shift), sets.tied_rows)

    def _gather(self, x: Floats) -> Floats:
        sums = np.zeros((x.shape[1], self.sets.size))
        for level, rows, nodes, risks, rescale in self._levels():
            above = self._times >> level
            for total, column in zip(sums, scaled(x[rows], risks).T, strict=True):
                total += np.bincount(nodes, column, above[-1] + 1)[above] * rescale
        return sums.T

    def _levels(self) -> Iterator[tuple[int, Ints, Ints, Floats, Floats]]:
        """Each level's rows and nodes, the rows' risks on their node's scale, and that scale on each time's."""
        for level, (rows, nodes) in enumerate(self._cover()):
            peaks = self._peaks(level, rows, nodes)
            risks = self._weighted(np.exp(self.eta[rows] - peaks[nodes]), rows)
            yield level, rows, nodes, risks, np.exp(peaks[self._times >> level] - self.shift)

    def _peaks(self, level: int, rows: Ints, nodes: Ints) -> Floats:
        peaks = np.full((self.sets.size >> level) + 1, -np.inf)
        np.maximum.at(peaks, nodes, self.eta[rows])
        return peaks

    def _cover(self) -> Iterator[tuple[Ints, Ints]]:
        """Level by level, the nodes that tile each row's times at risk. Node n of level l is times n·2^l onward."""
        rows: Ints = np.arange(len(self.eta))
        low = self.sets.first
        high = np.full(len(rows), self.sets.size) if self.sets.last is None else self.sets.last
        while (left := low < high).any():
            rows, low, high = rows[left], low[left], high[left]
            opens, closes = low & 1 == 1, high & 1 == 1
            yield np.concatenate([rows[opens], rows[closes]]), np.concatenate([low[opens], high[closes] - 1])
            low, high = (low + 1) >> 1, high >> 1


class Rescaled(Risks):
    """The same risks under another `shift`, which all sites share."""

    def __init__(self, risks: Risks, shift: Floats) -> None:
        self.sets, self.eta, self.shift, self._own = risks.sets, risks.eta, shift, risks
        self._factors: Floats = np.exp(np.where(self.sets.occupied() > 0, risks.shift - shift, -np.inf))
        self.total = risks.total * self._factors

    def sums(self) -> Iterator[tuple[slice, Floats]]:
        return ((times, scaled(sums, self._factors[times])) for times, sums in self._own.sums())

    def dying_sums(self) -> Floats:
        return scaled(self._own.dying_sums(), self._factors[self.sets.tied])

    def spread(self, values: Floats) -> Floats:
        return self._own.spread(scaled(values, self._factors))

    def _tied_risks(self) -> Floats:
        return self._own._tied_risks() * np.repeat(self._factors[self.sets.tied], self.sets.tied_count)


def running_sums(values: Floats) -> Floats:
    """The sums of the first 0, 1, 2, … rows."""
    sums = np.empty((len(values) + 1, *values.shape[1:]))
    sums[0] = 0
    np.cumsum(values, axis=0, out=sums[1:])
    return sums


def _run_sums(values: Floats, lengths: Ints) -> Floats:
    """The sums of consecutive runs of rows, some of which may be empty."""
    sums, filled = np.zeros((len(lengths), *values.shape[1:])), lengths > 0
    sums[filled] = np.add.reduceat(values, (np.cumsum(lengths) - lengths)[filled], axis=0)
    return sums


def _prefixes(x: Floats, risk: Floats, order: Ints | None, ends: Ints) -> Iterator[tuple[slice, Floats]]:
    """The sums of risk × x over the first `ends` rows in this `order`, for consecutive runs of the `ends`."""
    if _LONG_RUN * len(ends) < ends[-1] and x.size > _SPARSE_VALUES:
        yield slice(0, len(ends)), _sparse_run_sums(x, risk, order, ends).cumsum(axis=0)
        return
    carried, done = np.zeros(x.shape[1]), int(np.searchsorted(ends, 0, "right"))
    if done:
        yield slice(0, done), np.zeros((done, x.shape[1]))
    for chunk in chunks(int(ends[-1]), x.shape[1]):
        terms = scaled(x[chunk], risk[chunk]) if order is None else scaled(x.take(order[chunk], 0), risk[order[chunk]])
        times = slice(done, int(np.searchsorted(ends, chunk.stop, "right")))
        sums = _sums_before(terms, np.append(ends[times], chunk.stop) - chunk.start)
        sums += carried
        carried, done = sums[-1], times.stop
        yield times, sums[:-1]


def _sparse_run_sums(x: Floats, risk: Floats, order: Ints | None, ends: Ints) -> Floats:
    """One pass over the rows, with no copy of them."""
    from scipy.sparse import csr_array

    rows = np.arange(ends[-1]) if order is None else order[: ends[-1]]
    return np.asarray(csr_array((risk[rows], rows, np.append(0, ends)), shape=(len(ends), len(x))) @ x)


def _sums_before(terms: Floats, ends: Ints) -> Floats:
    """The sums of the first `ends` rows. The last end is the number of rows, and `terms` is overwritten."""
    if _LONG_RUN * len(ends) < len(terms):
        lengths = ends.copy()
        lengths[1:] -= ends[:-1]
        return _run_sums(terms, lengths).cumsum(axis=0)
    # numpy accumulates one number at a time, so it is twice as quick on pairs of columns.
    pairs = terms if terms.shape[1] % 2 else terms.view(np.complex128)
    np.cumsum(pairs, axis=0, out=pairs)
    return terms.take(ends - 1, axis=0)
