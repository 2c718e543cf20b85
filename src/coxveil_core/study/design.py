"""A model's view of one site's rows."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.study.table import Census

LEFT_OUT_REASONS = ("filter", "missing value", "undefined transform", "non-positive weight", "empty interval")
"""A row counts under the first that applies."""


@dataclass(frozen=True)
class ModelRows:
    """The rows that a model keeps, in the table's order. No array shares memory with the table.

    `patient` and `cluster` count from 0 with no gaps.
    """

    x: Floats
    stratum: Ints
    offset: Floats | None
    weights: Floats | None
    cluster: Ints | None
    patient: Ints
    patients: int
    left_out: dict[str, int]
    kept: Bools
    """Which of the table's rows these are."""
    groupings: Callable[[], Iterable[Ints]]
    """Each row's group, for each way in which the model tells rows apart."""

    @property
    def rows(self) -> Ints:
        """The index in the table of each kept row."""
        return np.flatnonzero(self.kept)

    def census(self) -> Census:
        if not self.patients:
            return Census(0, 0)
        with np.errstate(all="ignore"):
            return Census(self.patients, min(map(self.smallest_group, self.groupings()), default=self.patients))

    def smallest_group(self, group: Ints) -> int:
        """The fewest patients in any group that has some, given each row's group."""
        if group.max() > len(group):
            group = renumbered(group)[0]
        if self.patients < len(group):
            group = np.unique(group * self.patients + self.patient) // self.patients
        counts = np.bincount(group)
        return int(counts[counts > 0].min())

    def per_patient(self, row_vectors: Floats) -> Floats:
        """Sum rows by patient. Where each patient has one row, the result is the argument itself."""
        if self.patients == len(self.patient):
            return row_vectors
        order = np.argsort(self.patient, kind="stable")
        firsts = np.searchsorted(self.patient[order], np.arange(self.patients))
        return np.add.reduceat(row_vectors[order], firsts, axis=0, dtype=np.float64)


@dataclass(frozen=True)
class Design(ModelRows):
    """The rows of a survival model.

    `cause` is 0 for a censored row and otherwise the cause that occurred, whichever cause the formula chose.
    `event` marks those chosen, or any cause if none was.
    """

    stop: Floats
    start: Floats | None
    event: Bools
    cause: Ints


def renumbered(labels: Ints | Floats) -> tuple[Ints, int]:
    """Number the distinct labels from 0, and count them. Labels that are all distinct are numbered in row order."""
    distinct, numbers = np.unique(labels, return_inverse=True)
    return (np.arange(len(labels)) if len(distinct) == len(labels) else numbers), len(distinct)
