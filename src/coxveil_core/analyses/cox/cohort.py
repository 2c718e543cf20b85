"""A site's rows, sorted and centred once for all the rounds of a job."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.study.design import Design
from coxveil_core.study.time_grid import TimeGrid

NEAR_TIE = 2.0**-26
"""Times this close, absolutely or relative to their mean, are one time. It is the tolerance of R's `aeqSurv`."""
_WIDEST_TIE = 0.25
_ROUNDING = 2.0**-49
"""A few units in the last place."""
_CHUNK_VALUES = 2**16
_CHUNK_ROWS = 512
_COPY_BYTES = 2**26
_CENTRE_SAMPLE = 101
Vector = TypeVar("Vector", Floats, Ints)


@dataclass(frozen=True)
class Stratum:
    """The rows of one of the model's strata, latest `stop` first.

    `centre` has been taken off the columns of `x` and, with its last entry, off the offset.
    """

    index: int
    centre: Floats
    x: Floats
    offset: Floats | None
    weights: Floats | None
    start: Floats | None
    stop: Floats
    event: Bools
    cluster: Ints | None
    competing: Bools | None = None
    """In a Fine–Gray model, the rows that end in another cause."""

    def predictor(self, beta: Floats) -> Floats:
        """The linear predictor. Given several β as rows, it has a row for each."""
        eta: Floats = beta @ self.x.T
        if self.offset is not None:
            eta += self.offset
        return eta

    def around(self, centre: Floats) -> "Stratum":
        """A copy with another centre."""
        move = self.centre - centre
        offset = None if self.offset is None else self.offset + move[-1]
        return replace(self, centre=centre, x=self.x + move[:-1], offset=offset)

    def event_times(self) -> Floats:
        """Latest first."""
        times = self.stop[self.event]
        return np.asarray(times[np.diff(times, prepend=np.inf) != 0])


def chunks(rows: int, columns: int) -> Iterator[slice]:
    """Runs of rows that fit the processor's cache."""
    size = max(_CHUNK_ROWS, _CHUNK_VALUES // max(columns, 1))
    return (slice(first, min(first + size, rows)) for first in range(0, rows, size))


def stratify(
    design: Design, grid: TimeGrid | None = None, *, by_patient: bool = False, fine_gray: bool = False
) -> list[Stratum]:
    """The strata that have rows. This takes over `design.x`, which it reorders in place.

    Times move onto the `grid` if there is one. `by_patient` makes patients the clusters of a model that has none.
    """
    order = np.argsort(-design.stop)
    sizes = np.bincount(design.stratum)
    if np.count_nonzero(sizes) > 1:
        order = order[np.argsort(design.stratum[order], kind="stable")]
    start, stop, event = _at(design.start, order), design.stop[order], design.event[order]
    if grid is None:
        start, stop = _merge_near_ties(start, stop)
    else:
        start, stop = None if start is None else grid.times(grid.index(start)), grid.times(grid.index(stop))
    if start is not None:
        # A row whose interval has shrunk to nothing is still at risk of its own event.
        start = np.where(event & (start >= stop), np.nextafter(stop, -np.inf), start)
    x, offset, weights = _reordered(design.x, order), _at(design.offset, order), _at(design.weights, order)
    cluster = _at(design.patient if by_patient and design.cluster is None else design.cluster, order)
    strata, ends = [], np.cumsum(sizes)
    for index in np.flatnonzero(sizes).tolist():
        rows = slice(ends[index] - sizes[index], ends[index])
        centre = np.append(_centre(x[rows]), 0.0 if offset is None else _centre(offset[rows]))
        vectors = _at(offset, rows), _at(weights, rows), _at(start, rows)
        competing = (design.cause[order[rows]] > 0) & ~event[rows] if fine_gray else None
        strata.append(Stratum(index, centre, x[rows], *vectors, stop[rows], event[rows], _at(cluster, rows), competing))
    return strata


def _at(values: Vector | None, rows: Ints | slice) -> Vector | None:
    return None if values is None else values[rows]


def _centre(values: Floats) -> Floats:
    """Subtract a middling value of each column. Unlike a mean, it ignores outliers and zeroes a constant exactly."""
    sample = np.sort(values[:: len(values) // _CENTRE_SAMPLE + 1], axis=0)
    middle: Floats = sample[len(sample) // 2].copy()
    values -= middle
    return middle


def _reordered(x: Floats, order: Ints) -> Floats:
    """A large matrix moves a few columns at a time, so that it never exists twice."""
    if x.nbytes <= _COPY_BYTES:
        return x.take(order, axis=0)
    width = -(-x.shape[1] // 4)
    buffer = np.empty(len(x) * width)
    for first in range(0, x.shape[1], width):
        columns = x[:, first : first + width]
        # As records, a row's few values move in one copy rather than one by one.
        records = columns.view(f"V{columns.shape[1] * x.itemsize}")[:, 0]
        unsorted = buffer[: columns.size].view(records.dtype)
        unsorted[:] = records
        for rows in chunks(*columns.shape):
            records[rows] = unsorted.take(order[rows])
    return x


def _merge_near_ties(start: Floats | None, stop: Floats) -> tuple[Floats | None, Floats]:
    """R's rule, kept from joining times that really differ, as it does with Unix seconds.

    The mean counts from the earliest time, and whole numbers never tie. An interval shorter than the tolerance shows
    that times are recorded more finely than that, so then only rounding makes a tie.
    """
    times = np.sort(stop if start is None else np.concatenate([start, stop]))
    times = times[np.diff(times, prepend=-np.inf) > 0]
    if len(times) < 2:
        return start, stop
    rounding = max(NEAR_TIE, _ROUNDING * max(-times[0], times[-1]))
    tolerance = min(max(NEAR_TIE * float(times.mean() - times[0]), rounding), _WIDEST_TIE)
    merged = _merged(start, stop, times, tolerance)
    if start is not None and merged[1] is not stop and ((merged[0] == merged[1]) & (stop - start > rounding)).any():
        return _merged(start, stop, times, rounding)
    return merged


def _merged(start: Floats | None, stop: Floats, times: Floats, tolerance: float) -> tuple[Floats | None, Floats]:
    cuts = times[np.diff(times, prepend=-np.inf) > tolerance]
    if len(cuts) == len(times):
        return start, stop

    def earliest(values: Floats) -> Floats:
        return cuts[np.searchsorted(cuts, values, "right") - 1]

    return None if start is None else earliest(start), earliest(stop)
