"""Rows that count a patient's follow-up twice. They can be right, as for two eyes, so they draw only a warning."""

import math

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_site.sources.sheet import Sheet

_FALSE_ALARMS = 1e-4
_HASH_FACTOR = 0x1F3D5B79A3C4E681


def pasted_twice(sheet: Sheet, *, has_id: bool) -> tuple[Ints, Ints]:
    """The indices of rows that repeat an earlier one in every titled column, and of those earlier ones.

    Without an id two patients may look alike, so only a run of rows too long to recur by chance counts.
    """
    first = _first_alike(sheet)
    index = np.arange(len(first))
    if not has_id and (first != index).any():
        sizes = np.bincount(first).astype(np.float64)
        alike = min(float(sizes @ (sizes - 1)) / len(first) / (len(first) - 1), 0.9)
        run = math.ceil(math.log(_FALSE_ALARMS / len(first) ** 2) / math.log(alike))
        return _repeated_runs(first, run)
    return index[first != index], first[first != index]


def overlapping(patient: Ints, start: Floats, stop: Floats) -> tuple[Ints, Ints]:
    """The indices of rows that start before the patient's previous row stops, and of those previous ones."""
    rows = np.flatnonzero(start < stop)
    rows = rows[np.lexsort((start[rows], patient[rows]))]
    earlier, later = rows[:-1], rows[1:]
    overlap = (patient[earlier] == patient[later]) & (start[later] < stop[earlier])
    overlap &= ~np.isclose(start[later], stop[earlier], rtol=1e-12, atol=1e-8)
    return later[overlap], earlier[overlap]


def _first_alike(sheet: Sheet) -> Ints:
    """Each row's first twin, or itself. A row that has become unique is not looked at in further columns."""
    first = np.zeros(len(sheet.rows), dtype=np.int64)
    shared = np.ones(len(first), dtype=np.bool_)
    for title, cells in zip(sheet.header, sheet.columns, strict=True):
        if title.strip() and shared.any():
            rows = np.flatnonzero(shared)
            keys = first[rows] * len(first) + cells.where(shared).codes()
            _, leader, group, sizes = np.unique(keys, return_index=True, return_inverse=True, return_counts=True)
            first[rows], shared[rows] = rows[leader[group]], sizes[group] > 1
    return first


def _repeated_runs(kinds: Ints, run: int) -> tuple[Ints, Ints]:
    """Sorting puts like rows together, so a run counts only if it changes from row to row."""
    if 2 * run > len(kinds):
        return kinds[:0], kinds[:0]
    count = len(kinds) - run + 1
    hashes, changes = np.zeros(count, dtype=np.int64), np.zeros(count, dtype=np.int64)
    for step in range(run):
        hashes *= _HASH_FACTOR
        hashes += kinds[step : step + count]
        changes += kinds[step : step + count] != kinds[:count]
    _, leader, group = np.unique(hashes, return_index=True, return_inverse=True)
    starts = np.flatnonzero((np.arange(count) - leader[group] >= run) & (changes > 0))
    original = np.full(len(kinds), -1)
    for step in range(run):
        original[starts + step] = leader[group[starts]] + step
    return np.flatnonzero(original >= 0), original[original >= 0]
