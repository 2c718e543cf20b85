"""One value of each column for each patient, and its sums by group."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import PatientStatistic, Scope, Statistic
from coxveil_core.numerics.order import Ranges, Series, range_counts
from coxveil_core.study.codes import label, quoted
from coxveil_core.study.dictionary import Category, Column, Dictionary, Event, Identifier, Number
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.groups import Groups, Members, analysable, fewest, level_names, public_range
from coxveil_core.study.table import Census, Table

MAX_SLOTS = 8192
MAX_QUARTILES = 1000
"""Numbers times groups."""


@dataclass(frozen=True)
class Described:
    """A column of the study, summed as a count of missing values and then its levels, or else two moments.

    `pair` holds the values of a number that the study limits to two, which is counted like a category.
    """

    column: str
    levels: list[str] | None
    span: tuple[float, float] | None
    pair: tuple[float, float] | None = None

    @property
    def missing(self) -> str:
        """The name of its first block."""
        return f"missing {self.column}"

    @property
    def sums(self) -> str:
        """The name of its second block."""
        return f"sums {self.column}"


class TableShape:
    """The public layout. `row` is that of one group, and `layout` holds a row for each.

    Where a patient may have rows in several groups, there is one row more. In an exact table it is for everyone,
    whom the groups no longer add up to. In a private one it is for those patients, who are then in no other.
    """

    def __init__(self, options: DescribeOptions, dictionary: Dictionary, *, private: bool) -> None:
        self.groups = Groups(options.by, options.cuts, dictionary, missing=True)
        self.filter = None if options.where is None else parse_filter(options.where, dictionary)
        weights = [] if options.weights is None else [options.weights]
        if weights and not isinstance(analysable(weights[0], dictionary), Number):
            raise InputError(f"The weights, {quoted(weights[0])}, must be a column of type number.")
        if options.smd and not options.by:
            raise InputError("Standardised differences are between groups. Name a column to group by.")
        apart = *options.by, *weights
        usual = [name for name in dictionary if not isinstance(dictionary[name], Identifier) and name not in apart]
        asked = [_described(name, analysable(name, dictionary)) for name in dict.fromkeys(options.columns or usual)]
        self.unbounded = [each.column for each in asked if private and each.levels is None and each.span is None]
        self.variables = [each for each in asked if each.column not in self.unbounded]
        if self.unbounded and (options.columns or not self.variables):
            raise InputError(f"A private table needs a range in the study for {', '.join(self.unbounded)}. Add one.")
        if not self.variables:
            raise InputError("There is no column to describe. Name at least one.")
        blocks: dict[str, int | tuple[int, ...]] = {"patients": ()}
        for each in self.variables:
            blocks |= {each.missing: (), each.sums: 2 if each.levels is None else len(each.levels)}
        self.row = Layout(**blocks)
        if len(self.groups) * self.row.length > MAX_SLOTS:
            raise InputError("The table is too large for one job. Use fewer columns or groups.")
        self.rows = len(self.groups) + self.groups.may_overlap
        self.layout = Layout(rows=(self.rows, self.row.length), several=int(self.groups.may_overlap and not private))
        self.numbers = [variable for variable in self.variables if variable.levels is None]
        self.shown = 1 + len(self.groups) * bool(options.by)
        """The groups of the result: everyone, and then any others."""
        if options.quartiles and self.shown * len(self.numbers) > MAX_QUARTILES:
            raise InputError(f"A table may have {MAX_QUARTILES:,} medians. Use fewer columns or groups.")
        self.columns = self.groups.columns.union(
            weights, (variable.column for variable in self.variables), self.filter.columns if self.filter else ()
        )

    def blocks(self, values: Floats) -> dict[str, Floats]:
        """Views of each block of `row`, for every row."""
        return self.row.unpack(self.layout.unpack(values)["rows"])


def _described(name: str, column: Column) -> Described:
    if isinstance(column, Number) and column.levels is not None and len(column.levels) == 2:
        return Described(name, list(map(label, column.levels)), None, (column.levels[0], column.levels[1]))
    return Described(name, level_names(column) if isinstance(column, Category | Event) else None, public_range(column))


@dataclass(frozen=True)
class Entries:
    """What goes into the table: each entry's row of the layout, and its value of each column.

    A level is given by its index. In a private table each patient is one entry.
    """

    shape: TableShape
    row: Ints
    values: dict[str, Floats]
    patients: int
    several: int
    """The patients with rows in several groups."""
    weights: Floats | None = None

    def series(self) -> list[Series]:
        """Each number within each group of the result."""
        groups = len(self.shape.groups)
        everyone = self.row == groups if self.shape.groups.may_overlap else self.row < groups
        return [
            Series.of(self.values[number.column][mine], None if self.weights is None else self.weights[mine])
            for mine in [everyone, *(self.row == row for row in range(self.shape.shown - 1))]
            for number in self.shape.numbers
        ]

    def known(self) -> Iterator[tuple[Described, Ints, Floats]]:
        """Each variable, the entries that have a value of it, and those values."""
        for variable in self.shape.variables:
            entries = np.flatnonzero(~np.isnan(self.values[variable.column]))
            yield variable, entries, self.values[variable.column][entries]


class Centres(Struct, frozen=True, forbid_unknown_fields=True):
    """Both have a column for each number, in each row of the layout. Moments are of (value − centre) / scale."""

    centre: Floats
    scale: Floats
    weighted: bool = False


class FromRanges(Struct, frozen=True, forbid_unknown_fields=True):
    pass


def _prepare(table: Table, scope: Scope, options: DescribeOptions, _site: int, *, private: bool) -> Entries:
    shape = TableShape(options, scope.dictionary, private=private)
    kept = np.ones(table.rows, np.bool_) if shape.filter is None else shape.filter.mask(table)
    if options.weights is not None:
        kept &= table.columns[options.weights] > 0
    members, extra = shape.groups.members(table, kept), len(shape.groups)
    once = members.once_each(extra)
    parts: list[tuple[Members, Ints]] = [(once, once.group)]
    if shape.groups.may_overlap and not private:
        parts = [(members, members.group), (once, np.full_like(once.group, extra))]
    values = {}
    for variable in shape.variables:
        name = variable.column
        found = np.concatenate([part.values(table.columns[name], scope.dictionary[name]) for part, _ in parts])
        values[name] = found if variable.pair is None else np.where(np.isnan(found), np.nan, found > variable.pair[0])
    rows = np.concatenate([rows for _, rows in parts])
    weights = None
    if options.weights is not None:
        weights = np.concatenate([part.values(table.columns[options.weights], Number()) for part, _ in parts])
    return Entries(shape, rows, values, len(once.patient), np.count_nonzero(once.group == extra), weights)


def census(entries: Entries) -> Census:
    shape = entries.shape
    ones = np.ones((shape.rows, len(shape.numbers)))
    totals = _totals(entries, Centres(ones, ones))
    blocks = shape.blocks(totals)
    for variable in shape.numbers:
        blocks[variable.sums][:] = (blocks["patients"] - blocks[variable.missing])[:, None]
    return Census(entries.patients, fewest(totals))


def _totals(entries: Entries, centres: Centres) -> Floats:
    shape = entries.shape
    totals = shape.layout.pack(rows=0, several=entries.several)
    blocks = shape.blocks(totals)
    weights = entries.weights if centres.weighted and entries.weights is not None else np.ones(len(entries.row))
    blocks["patients"][:] = np.bincount(entries.row, weights, minlength=shape.rows)
    for variable, known, values in entries.known():
        row = entries.row[known]
        blocks[variable.missing][:] = np.bincount(
            entries.row, weights * np.isnan(entries.values[variable.column]), minlength=shape.rows
        )
        if variable.levels is not None:
            np.add.at(blocks[variable.sums], (row, values.astype(np.int64)), weights[known])
            continue
        place = row, shape.numbers.index(variable)
        scaled = (values - centres.centre[place]) / centres.scale[place]
        for power in (1, 2):
            blocks[variable.sums][:, power - 1] = np.bincount(row, weights[known] * scaled**power, minlength=shape.rows)
    return totals


def _vectors(entries: Entries, _parameters: FromRanges) -> Floats:
    """Each column adds at most 1 to the squared norm. A number is clamped to its range and mapped to z in [−1, 1]."""
    vectors, everyone = np.zeros((len(entries.row), entries.shape.layout.length)), np.arange(len(entries.row))
    blocks = entries.shape.blocks(vectors)
    blocks["patients"][everyone, entries.row] = 1
    for variable, known, values in entries.known():
        row = entries.row[known]
        blocks[variable.missing][everyone, entries.row] = np.isnan(entries.values[variable.column])
        if variable.levels is not None:
            blocks[variable.sums][known, row, values.astype(np.int64)] = 1
        elif variable.span is not None:
            low, high = variable.span
            z = np.clip((2 * values - low - high) / (high - low), -1, 1)
            blocks[variable.sums][known, row] = np.column_stack([z, 2 * z**2 - 1]) / math.sqrt(2)
    return vectors


prepare_exact, prepare_private = partial(_prepare, private=False), partial(_prepare, private=True)
TOTALS = Statistic("totals", Centres, _totals)
RANGE_COUNTS = Statistic[Entries, Ranges](
    "range-counts", Ranges, lambda entries, asked: range_counts(entries.series(), asked)
)
VECTORS = PatientStatistic("vectors", FromRanges, _vectors)
