"""Patients' rows in blocks of bounded size, and sums over one patient's rows that no other patient can touch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.study.table import Table

PATIENT_ROWS = 4096
"""A private job reads this many of a patient's rows, the first in the file. That is a row a day for eleven years."""
BLOCK_ROWS = 8192
_BATCH_VALUES = 2**17


def blocks(table: Table) -> Iterator[Table]:
    """Whole patients: at most `BLOCK_ROWS` of them, with fewer than `BLOCK_ROWS + PATIENT_ROWS` rows."""
    if table.patient is None:
        yield from table.blocks(BLOCK_ROWS)
    elif table.rows:
        order = np.argsort(table.patient, kind="stable")
        rank = Patients.of(table.patient[order]).rank
        order, rank = order[rank < PATIENT_ROWS], rank[rank < PATIENT_ROWS]
        firsts = np.flatnonzero(rank == 0)
        cuts = firsts[np.flatnonzero(np.diff(firsts // BLOCK_ROWS)) + 1]
        yield from map(table.take, np.split(order, cuts))


@dataclass(frozen=True)
class Patients:
    """Whose each row is. A patient's rows are adjacent, and `rank` counts that patient's earlier rows."""

    rank: Ints

    @classmethod
    def of(cls, patient: Ints) -> "Patients":
        """`patient` numbers each row's patient, in rising order."""
        return cls(np.arange(len(patient)) - np.searchsorted(patient, patient))

    def __getitem__(self, rows: Ints) -> "Patients":
        """`rows` lists those of whole patients, in order."""
        return Patients(self.rank[rows])

    def earlier(self, values: Floats) -> Floats:
        """For each row, the sum over the same patient's earlier rows.

        This is a scan by doubling. Differences of one running sum would carry other patients' rounding and infinities.
        """
        sums = np.where(self.rank > 0, np.roll(values, 1), 0.0)
        step = 1
        while (later := np.flatnonzero(self.rank > step)).size:
            sums[later] += sums[later - step]
            step *= 2
        return sums

    def sums(self, values: Floats) -> Floats:
        """For each patient, the sum of a number over their rows."""
        return np.add.reduceat(values, np.flatnonzero(self.rank == 0)) if self.rank.any() else values

    def totals(self, values: Floats) -> Floats:
        """For each row, the sum over all the same patient's rows."""
        totals: Floats = self.sums(values)[np.cumsum(self.rank == 0) - 1]
        return totals

    def row_counts(self) -> Floats:
        """For each row, how many its patient has."""
        return self.totals(np.ones(len(self.rank)))

    def vectors(self, length: int, of_rows: Callable[[slice], Floats]) -> Floats:
        """For each patient, the sum of their rows' vectors, which `of_rows` makes a few at a time.

        Made all at once, they would let one patient's many rows decide whether a site runs out of memory. A patient's
        rows are cut into runs by their own rank, so the order of addition does not depend on anyone else.
        """
        rows, size = len(self.rank), max(1, _BATCH_VALUES // max(length, 1))
        if not self.rank.any():
            return of_rows(slice(0, rows))
        starts = np.flatnonzero(self.rank % size == 0)
        owners, ends = np.cumsum(self.rank[starts] == 0) - 1, np.append(starts[1:], rows)
        sums = np.zeros((owners[-1] + 1, length))
        # A patient's runs start `size` rows apart, so no batch holds two of them.
        for runs in np.split(np.arange(len(starts)), np.flatnonzero(np.diff(starts // size)) + 1):
            first = starts[runs[0]]
            batch = np.ascontiguousarray(of_rows(slice(first, ends[runs[-1]])))  # numpy's order follows the layout
            sums[owners[runs]] += np.add.reduceat(batch, starts[runs] - first, axis=0)
        return sums
