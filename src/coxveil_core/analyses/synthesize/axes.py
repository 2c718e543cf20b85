"""The public cells that patients are counted in. They follow from the study file."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.dictionary import Category, Column, Dictionary, Event, Identifier, Number, Time
from coxveil_core.study.groups import analysable
from coxveil_core.study.time_grid import TimeGrid

MOST_COLUMNS = 20
_CELLS = 48
_MOST_LEVELS = 200
_LARGEST = 2.0**50


@dataclass(frozen=True)
class Scale:
    """A column's cells, each above one edge and up to the next. A value beyond the edges is in the nearest cell.

    Edges are in steps for a time, and are the places of the levels where a column has some.
    """

    column: Column
    edges: Floats
    whole: bool = True

    def __len__(self) -> int:
        return len(self.edges) - 1

    def cells(self, values: Floats) -> Ints:
        if isinstance(self.column, Time):
            values = TimeGrid(self.column).index(np.nan_to_num(values)).astype(np.float64)
        elif isinstance(self.column, Number) and self.column.levels is not None:
            values = np.searchsorted(self.column.levels, values).astype(np.float64)
        return np.searchsorted(self.edges[1:-1], values)

    def draw(self, cells: Ints, rng: np.random.Generator) -> Floats:
        """A value from anywhere in each cell, as a table would hold it."""
        low, high = self.edges[cells], self.edges[cells + 1]
        if not self.whole:
            decimals = 2 - math.floor(math.log10(self.edges[1] - self.edges[0]))
            return np.asarray(np.clip(np.round(rng.uniform(low, high), decimals), self.edges[0], self.edges[-1]))
        drawn = rng.integers(low.astype(np.int64), high.astype(np.int64)) + 1
        if isinstance(self.column, Time):
            return TimeGrid(self.column).times(drawn)
        if isinstance(self.column, Number) and self.column.levels is not None:
            return np.array(self.column.levels, np.float64)[drawn]
        return drawn.astype(np.float64)


@dataclass(frozen=True)
class Axis:
    """One column, or an event with its time. The last cell is for patients who lack a value."""

    scales: Mapping[str, Scale]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.scales.values()))

    @property
    def last(self) -> Scale:
        return list(self.scales.values())[-1]

    @property
    def ordered(self) -> bool:
        return isinstance(self.last.column, Time | Number)

    def __len__(self) -> int:
        return math.prod(self.shape) + 1

    def cells(self, values: Mapping[str, Floats]) -> Ints:
        known = np.ravel_multi_index([scale.cells(values[name]) for name, scale in self.scales.items()], self.shape)
        return np.where(np.any([np.isnan(values[name]) for name in self.scales], axis=0), len(self) - 1, known)

    def draw(self, cells: Ints, rng: np.random.Generator) -> dict[str, Floats]:
        lacking = cells == len(self) - 1
        places = np.unravel_index(np.where(lacking, 0, cells), self.shape)
        return {
            name: np.where(lacking, np.nan, scale.draw(np.asarray(at, np.int64), rng))
            for (name, scale), at in zip(self.scales.items(), places, strict=True)
        }


def imitated(names: Sequence[str], dictionary: Dictionary) -> dict[str, Column]:
    """The columns in the order asked for, if they can be imitated."""
    names = names or [name for name, column in dictionary.items() if not isinstance(column, Identifier)]
    if not 1 <= len(names) <= MOST_COLUMNS:
        raise InputError(f"A synthetic cohort has from 1 to {MOST_COLUMNS} columns. Name those that your plan needs.")
    columns = {name: analysable(name, dictionary) for name in names}
    if len(columns) < len(names):
        raise InputError("A column is named twice. Name each once.")
    if len(times := _of_type(columns, Time)) > 1:
        raise InputError(
            f"A synthetic patient has one row and one time, and {listed(times)} are times. Name the columns to "
            "imitate, with one of these."
        )
    for name, column in columns.items():
        if isinstance(column, Number) and column.levels is None:
            if column.range is None:
                raise InputError(f"{quoted(name)} has no range in the study, so it has no bins. Name other columns.")
            if max(map(abs, column.range)) > _LARGEST or column.range[1] - column.range[0] < 1 / _LARGEST:
                raise InputError(f"The range of {quoted(name)} is too extreme to divide. Name other columns.")
        elif len(_scale(column, whole=True)) > _MOST_LEVELS:
            raise InputError(f"{quoted(name)} has more than {_MOST_LEVELS} levels. Name other columns.")
    return columns


def may_be_whole(columns: Dictionary) -> list[str]:
    """Numbers of which the study does not say whether they take fractions. A 0/1 column often has only a range."""
    return [
        name
        for name, column in columns.items()
        if isinstance(column, Number) and column.levels is None and column.range is not None
        if math.floor(column.range[1]) > math.ceil(column.range[0])
    ]


def axes_of(columns: Dictionary, whole: Collection[str]) -> list[Axis]:
    """The outcome comes first, if there is one: the first event column, and the time."""
    whole = set(whole).intersection(may_be_whole(columns))
    scales = {name: _scale(column, name in whole) for name, column in columns.items()}
    outcome = {name: scales.pop(name) for name in (*_of_type(columns, Event)[:1], *_of_type(columns, Time))}
    return [Axis(part) for part in (outcome, *({name: scale} for name, scale in scales.items())) if part]


def _of_type(columns: Dictionary, kind: type) -> list[str]:
    return [name for name, column in columns.items() if isinstance(column, kind)]


def _scale(column: Column, whole: bool) -> Scale:
    if isinstance(column, Time):
        last = max(1, math.floor(min(column.max / column.resolution + 1e-7, _LARGEST)))
        return Scale(column, _whole_edges(1, last))
    if isinstance(column, Event | Category):
        return Scale(column, np.arange(-1, len(column.codes), dtype=np.float64))
    assert isinstance(column, Number)
    if column.levels is not None:
        return Scale(column, np.arange(-1, len(column.levels), dtype=np.float64))
    assert column.range is not None
    low, high = column.range
    if whole:
        return Scale(column, _whole_edges(math.ceil(low), math.floor(high)))
    return Scale(column, np.linspace(low, high, _CELLS + 1, dtype=np.float64), whole=False)


def _whole_edges(first: int, last: int) -> Floats:
    cells = min(last - first + 1, _CELLS)
    return np.array([first - 1 + (last - first + 1) * at // cells for at in range(cells + 1)], np.float64)
