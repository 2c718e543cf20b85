"""A site's half of the private curves: where each patient leaves, roughly and then in the life table."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.curves.curve_set import CurveSet, GridRows
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.private.life_table import Followed, patient_vectors
from coxveil_core.arrays import Bools, Floats, Ints, Thresholds
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import PatientStatistic, Scope
from coxveil_core.study.table import Table

OFF_GRID_WEIGHT = 0.5
MAX_SLOTS = 8192


@dataclass(frozen=True)
class FirstSpells:
    curve_set: CurveSet
    patients: Followed
    off_grid: Bools


class Cuts(Struct, frozen=True, forbid_unknown_fields=True):
    """The ends of intervals, as steps of the grid. The first interval starts at zero."""

    steps: Thresholds

    def __post_init__(self) -> None:
        # numpy starts each search where the last one ended, so in unsorted cuts a patient's place would depend on
        # the patient before.
        if self.steps.ndim != 1 or not (np.isfinite(self.steps).all() and (np.diff(self.steps, prepend=0) > 0).all()):
            raise ValueError("the cuts must rise from above zero")


def outline_layout(intervals: int) -> Layout:
    """Histograms of the censored and of the events, and then a mark for a time off the grid."""
    return Layout(censored=intervals, events=intervals, off_grid=())


def table_layout(curve_set: CurveSet, intervals: int) -> Layout:
    """For each curve and interval, the censored and then the events of each cause."""
    return Layout(cells=(len(curve_set.labels), intervals, 1 + len(curve_set.causes)))


def prepare(table: Table, scope: Scope, options: CurveOptions, _site: int) -> FirstSpells:
    curve_set = CurveSet(options, scope.dictionary)
    rows = curve_set.rows(table)
    first, last = _first_spells(rows)
    start = None if rows.start is None else rows.start[first]
    patients = Followed(rows.curve[first], start, rows.stop[last], rows.cause[last])
    return FirstSpells(curve_set, patients, rows.off_grid[first] | rows.off_grid[last])


def _first_spells(rows: GridRows) -> tuple[Ints, Ints]:
    """Each patient's first row, and the last that carries on from it with no event, gap or change of curve."""
    design = rows.design
    if design.start is None:
        first = np.unique(design.patient, return_index=True)[1]
        return first, first
    order = np.lexsort((design.start, design.patient))
    this, following = order[:-1], order[1:]
    carries_on = (
        (design.patient[this] == design.patient[following])
        & (rows.cause[this] == 0)
        & (rows.curve[this] == rows.curve[following])
        & np.isclose(design.stop[this], design.start[following], rtol=1e-9, atol=0)
    )
    firsts, ends = np.unique(design.patient[order], return_index=True)[1], np.flatnonzero(np.append(~carries_on, True))
    return order[firsts], order[ends[np.searchsorted(ends, firsts)]]


def _outline(spells: FirstSpells, cuts: Cuts) -> Floats:
    patients, intervals = spells.patients, len(cuts.steps)
    leaves = np.searchsorted(cuts.steps[:-1], patients.stop)[:, None] == np.arange(intervals)
    failed = patients.cause[:, None] > 0
    return outline_layout(intervals).pack_rows(
        len(leaves), censored=leaves & ~failed, events=leaves & failed, off_grid=spells.off_grid * OFF_GRID_WEIGHT
    )


def _life_table(spells: FirstSpells, cuts: Cuts) -> Floats:
    curve_set = spells.curve_set
    layout = table_layout(curve_set, len(cuts.steps))
    if layout.length > MAX_SLOTS:
        raise ValueError("too many intervals")
    cells = patient_vectors(spells.patients, cuts.steps, len(curve_set.labels), len(curve_set.causes))
    return layout.pack_rows(len(cells), cells=cells)


OUTLINE = PatientStatistic("outline", Cuts, _outline)
LIFE_TABLE = PatientStatistic("life-table", Cuts, _life_table)
