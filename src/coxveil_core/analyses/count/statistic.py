"""Which cell each patient falls in, for each query of a batch."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Scope, Statistic
from coxveil_core.analyses.count.options import CountOptions
from coxveil_core.analyses.groups import Groups, fewest, first_rows
from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.table import Census, Table

MAX_COUNTS = 4096


class Batch:
    """The public layout of the counts: the groups of the first query, then those of the next."""

    def __init__(self, options: CountOptions, dictionary: Dictionary) -> None:
        self.groups = Groups(options.by, options.cuts, dictionary, missing=True)
        self.queries = max(1, len(options.filters))
        self.length = self.queries * len(self.groups)
        if self.length > MAX_COUNTS:
            raise InputError(f"That is {self.length:,} counts, and a job takes {MAX_COUNTS:,}. Ask for fewer.")
        self.filters = [parse_filter(text, dictionary) for text in options.filters]
        self.columns = self.groups.columns.union(*(each.columns for each in self.filters))


@dataclass(frozen=True)
class Cells:
    """For each query, the patients who count and the slot of each."""

    patients: int
    length: int
    members: list[tuple[Ints, Ints]]


class NoParameters(Struct, frozen=True, forbid_unknown_fields=True):
    pass


def prepare(table: Table, scope: Scope, options: CountOptions, _site: int) -> Cells:
    """A patient counts once for a query, in the group of their first row that passes its filter."""
    batch = Batch(options, scope.dictionary)
    group = batch.groups.index(table)
    masks = [each.mask(table) for each in batch.filters] or [np.ones(table.rows, np.bool_)]
    firsts = [first_rows(table, mask) for mask in masks]
    members = [(patients, query * len(batch.groups) + group[rows]) for query, (patients, rows) in enumerate(firsts)]
    return Cells(table.patients, batch.length, members)


def census(cells: Cells) -> Census:
    """Those whom a filter leaves out are a cell too, since they follow by subtraction."""
    kept = np.array([len(patients) for patients, _ in cells.members])
    return Census(int(kept.min()), fewest(np.append(_totals(cells, NoParameters()), cells.patients - kept)))


def census_of_everyone(cells: Cells) -> Census:
    """Randomized response asks every patient, and tells no group apart exactly."""
    return Census(cells.patients, cells.patients)


def _totals(cells: Cells, _parameters: NoParameters) -> Floats:
    slots = np.concatenate([slots for _, slots in cells.members])
    return np.bincount(slots, minlength=cells.length).astype(np.float64)


def _answers(cells: Cells, _parameters: NoParameters) -> Floats:
    answers = np.zeros((cells.patients, cells.length))
    for patients, slots in cells.members:
        answers[patients, slots] = 1
    return answers


TOTALS = Statistic("totals", NoParameters, _totals)
ANSWERS = Statistic("answers", NoParameters, _answers, per_patient=True)
