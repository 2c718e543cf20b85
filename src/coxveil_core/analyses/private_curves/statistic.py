"""A site's half of the private curves: where each patient leaves, roughly and then in the life table."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Scope, Statistic
from coxveil_core.analyses.curves.cohort import Cohort, Rows
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.private_curves.life_table import Followed, patient_vectors
from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.study.table import Table

OFF_GRID_WEIGHT = 0.5
MAX_SLOTS = 8192


@dataclass(frozen=True)
class Block:
    cohort: Cohort
    patients: Followed
    off_grid: Bools


class Cuts(Struct, frozen=True, forbid_unknown_fields=True):
    """The ends of intervals, as steps of the grid. The first interval starts at zero."""

    steps: Floats

    def __post_init__(self) -> None:
        # numpy starts each search where the last one ended, so in unsorted cuts a patient's place would depend on
        # the patient before.
        if self.steps.ndim != 1 or not (np.isfinite(self.steps).all() and (np.diff(self.steps, prepend=0) > 0).all()):
            raise ValueError("the cuts must rise from above zero")


def prepare(table: Table, scope: Scope, options: CurveOptions, _site: int) -> Block:
    cohort = Cohort(options, scope.dictionary)
    rows = cohort.rows(table)
    first, last = _first_spells(rows)
    start = None if rows.start is None else rows.start[first]
    patients = Followed(rows.curve[first], start, rows.stop[last], rows.cause[last])
    return Block(cohort, patients, rows.off_grid[first] | rows.off_grid[last])


def _first_spells(rows: Rows) -> tuple[Ints, Ints]:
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


def _outline(block: Block, cuts: Cuts) -> Floats:
    """Histograms of the censored and of the events, and then a mark for a time off the grid."""
    patients, intervals = block.patients, len(cuts.steps)
    slot = (patients.cause > 0) * intervals + np.searchsorted(cuts.steps[:-1], patients.stop)
    return np.column_stack([slot[:, None] == np.arange(2 * intervals), block.off_grid * OFF_GRID_WEIGHT])


def _life_table(block: Block, cuts: Cuts) -> Floats:
    curves, causes = len(block.cohort.labels), len(block.cohort.causes)
    length = curves * len(cuts.steps) * (1 + causes)
    if length > MAX_SLOTS:
        raise ValueError("too many intervals")
    return patient_vectors(block.patients, cuts.steps, curves, causes).reshape(-1, length)


OUTLINE = Statistic("outline", Cuts, _outline, per_patient=True)
LIFE_TABLE = Statistic("life-table", Cuts, _life_table, per_patient=True)
