"""One value of each column for each patient, and its sums by group."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Scope, Statistic
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.groups import Groups, analysable, fewest, first_rows, level_names, patient_of, public_range
from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Category, Dictionary, Event, Identifier, Time
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.table import Census, Table

MAX_SLOTS = 8192


@dataclass(frozen=True)
class Slots:
    """A column's place in a group's vector: a count of missing values, then its levels, or two moments."""

    column: str
    first: int
    levels: list[str] | None
    span: tuple[float, float] | None

    @property
    def end(self) -> int:
        return self.first + 1 + (2 if self.levels is None else len(self.levels))


class Sheet:
    """The public layout. Each group's vector starts with its number of patients."""

    def __init__(self, options: DescribeOptions, dictionary: Dictionary, *, private: bool) -> None:
        self.groups = Groups(options.by, options.cuts, dictionary, missing=True)
        self.filter = None if options.where is None else parse_filter(options.where, dictionary)
        self.variables: list[Slots] = []
        self.unbounded: list[str] = []
        self.width = 1
        usual = [name for name in dictionary if not isinstance(dictionary[name], Identifier) and name not in options.by]
        for name in dict.fromkeys(options.columns or usual):
            column = analysable(name, dictionary)
            levels, span = level_names(column) if isinstance(column, Category | Event) else None, public_range(column)
            if private and levels is None and span is None:
                self.unbounded.append(name)
                continue
            self.variables.append(Slots(name, self.width, levels, span))
            self.width = self.variables[-1].end
        if self.unbounded and (options.columns or not self.variables):
            raise InputError(f"A private table needs a range in the study for {', '.join(self.unbounded)}. Add one.")
        if not self.variables:
            raise InputError("There is no column to describe. Name at least one.")
        self.length = len(self.groups) * self.width
        if self.length > MAX_SLOTS:
            raise InputError("The table is too large for one job. Use fewer columns or groups.")
        self.numbers = [variable for variable in self.variables if variable.levels is None]
        self.columns = self.groups.columns.union(
            (variable.column for variable in self.variables), self.filter.columns if self.filter else ()
        )


@dataclass(frozen=True)
class Patients:
    sheet: Sheet
    group: Ints
    values: dict[str, Floats]


class Centres(Struct, frozen=True, forbid_unknown_fields=True):
    """Both have a row for each group and a column for each number. Moments are of (value − centre) / scale."""

    centre: Floats
    scale: Floats


class FromRanges(Struct, frozen=True, forbid_unknown_fields=True):
    pass


def _prepare(table: Table, scope: Scope, options: DescribeOptions, _site: int, *, private: bool) -> Patients:
    """Among a patient's rows that pass the filter: the first one's values, the latest time, and the first event."""
    sheet = Sheet(options, scope.dictionary, private=private)
    kept = np.ones(table.rows, np.bool_) if sheet.filter is None else sheet.filter.mask(table)
    patients, rows = first_rows(table, kept)
    values = {}
    for variable in sheet.variables:
        column, of_rows = scope.dictionary[variable.column], table.columns[variable.column]
        of_patients = np.full(table.patients, np.nan)
        of_patients[patients] = of_rows[rows]
        if isinstance(column, Time):
            np.fmax.at(of_patients, patient_of(table)[kept], of_rows[kept])
        elif isinstance(column, Event):
            failed, at = first_rows(table, kept & (of_rows > 0))
            of_patients[failed] = of_rows[at]
        values[variable.column] = of_patients[patients]
    return Patients(sheet, sheet.groups.index(table)[rows], values)


def census(patients: Patients) -> Census:
    sheet = patients.sheet
    ones = np.ones((len(sheet.groups), len(sheet.numbers)))
    totals = _totals(patients, Centres(ones, ones)).reshape(-1, sheet.width)
    for variable in sheet.numbers:
        totals[:, variable.first + 1 : variable.end] = totals[:, :1] - totals[:, variable.first, None]
    return Census(len(patients.group), fewest(totals))


def _totals(patients: Patients, centres: Centres) -> Floats:
    sheet, group = patients.sheet, patients.group
    totals = np.zeros((len(sheet.groups), sheet.width))
    totals[:, 0] = np.bincount(group, minlength=len(totals))
    for variable in sheet.variables:
        values = patients.values[variable.column]
        known = ~np.isnan(values)
        totals[:, variable.first] = np.bincount(group[~known], minlength=len(totals))
        if variable.levels is not None:
            np.add.at(totals, (group[known], variable.first + 1 + values[known].astype(np.int64)), 1)
            continue
        place = group[known], sheet.numbers.index(variable)
        scaled = (values[known] - centres.centre[place]) / centres.scale[place]
        for power in (1, 2):
            totals[:, variable.first + power] = np.bincount(group[known], scaled**power, minlength=len(totals))
    return totals.ravel()


def _vectors(patients: Patients, _parameters: FromRanges) -> Floats:
    """Each column adds at most 1 to the squared norm. A number is clamped to its range and mapped to z in [−1, 1]."""
    sheet, group = patients.sheet, patients.group
    vectors, everyone = np.zeros((len(group), len(sheet.groups), sheet.width)), np.arange(len(group))
    vectors[everyone, group, 0] = 1
    for variable in sheet.variables:
        values = patients.values[variable.column]
        known = ~np.isnan(values)
        vectors[everyone, group, variable.first] = ~known
        if variable.levels is not None:
            vectors[known, group[known], variable.first + 1 + values[known].astype(np.int64)] = 1
        elif variable.span is not None:
            low, high = variable.span
            z = np.clip((2 * values[known] - low - high) / (high - low), -1, 1)
            vectors[known, group[known], variable.first + 1] = z / math.sqrt(2)
            vectors[known, group[known], variable.first + 2] = (2 * z**2 - 1) / math.sqrt(2)
    return vectors.reshape(len(group), sheet.length)


prepare_exact, prepare_private = partial(_prepare, private=False), partial(_prepare, private=True)
TOTALS = Statistic("totals", Centres, _totals)
VECTORS = Statistic("vectors", FromRanges, _vectors, per_patient=True)
