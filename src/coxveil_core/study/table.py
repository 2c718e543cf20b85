"""A site's validated rows, in the study's codes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats, Ints


@dataclass(frozen=True)
class Table:
    """Columns of floats, with NaN for a missing value.

    A category holds the index of its level. An event holds 0 for censored and 1, 2, … for its causes. The id
    column is not among the columns: `patient` numbers each row's patient from 0 to `patients` − 1, and is None
    when every row is a patient of its own.
    """

    columns: Mapping[str, Floats]
    rows: int
    patient: Ints | None = None

    @property
    def patients(self) -> int:
        return self.rows if self.patient is None else int(self.patient.max(initial=-1)) + 1

    def only(self, names: Iterable[str]) -> "Table":
        return Table({name: self.columns[name] for name in names if name in self.columns}, self.rows, self.patient)

    def take(self, rows: Ints | slice) -> "Table":
        patient = None if self.patient is None else np.unique(self.patient[rows], return_inverse=True)[1]
        count = len(range(self.rows)[rows]) if isinstance(rows, slice) else len(rows)
        return Table({name: values[rows] for name, values in self.columns.items()}, count, patient)

    def blocks(self, patients: int) -> Iterator["Table"]:
        """Split into tables of at most this many whole patients."""
        if self.patient is None:
            for first in range(0, self.rows, patients):
                yield self.take(slice(first, first + patients))
        elif self.rows:
            order = np.argsort(self.patient, kind="stable")
            cuts = np.searchsorted(self.patient[order], np.arange(patients, self.patients, patients))
            yield from map(self.take, np.split(order, cuts))


@dataclass(frozen=True)
class Census:
    """What a site's policy checks before an unprotected release. It never leaves the site.

    `patients` counts those left after filters and missing values. `smallest_cell` is the fewest patients in any
    non-empty group that the analysis tells apart, such as a level, stratum or bin.
    """

    patients: int
    smallest_cell: int
    own_values: bool = False
    """Whether the job has found that no other site adds to some of its sums, and this site does."""
    smallest_gap: int | None = None
    """If the job opens like sums over different rows, the fewest patients by which two of them differ."""
