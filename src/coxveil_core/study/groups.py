"""Public groups of patients: the levels of categories, and numbers cut into intervals."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study.codes import label
from coxveil_core.study.dictionary import Category, Column, Dictionary, Event, Identifier, Number, Time, find_column
from coxveil_core.study.table import Table

MISSING = "(missing)"
SEVERAL = "(several groups)"
MAX_GROUPS = 4096
CutPoints = Mapping[str, Sequence[float]]
"""For a numeric column, the points that divide it. Each interval includes its upper end, as in R's `cut`."""


@dataclass(frozen=True)
class Split:
    """One column's groups. A category has no `cuts`."""

    column: str
    labels: tuple[str, ...]
    cuts: Floats | None

    def index(self, table: Table) -> Ints:
        """Each row's group. A missing value comes after the last label."""
        values = table.columns[self.column]
        known = values if self.cuts is None else np.searchsorted(self.cuts, values)
        return np.where(np.isnan(values), len(self.labels), known).astype(np.int64)


@dataclass(frozen=True)
class Members:
    """Patients in groups, in the order of the patients. One whose rows fall in two groups is two members.

    `rows` are the table's rows that count, and `member` says whose each is.
    """

    patient: Ints
    group: Ints
    rows: Ints
    member: Ints

    @property
    def several(self) -> Bools:
        """Which members are of a patient who has another."""
        return np.asarray(np.bincount(self.patient)[self.patient] > 1)

    def once_each(self, several: int) -> "Members":
        """One member for each patient. Those who had more are in the group numbered `several`."""
        patient, first, member = np.unique(self.patient, return_index=True, return_inverse=True)
        return Members(patient, np.where(self.several, several, self.group)[first], self.rows, member[self.member])

    def values(self, of_rows: Floats, column: Column) -> Floats:
        """Each member's value of a column."""
        return _summarised(of_rows[self.rows], self.member, len(self.patient), column)


class Groups:
    """Every combination of some columns' groups, the last column varying fastest. No columns make one group."""

    def __init__(self, by: Sequence[str], cuts: CutPoints, dictionary: Dictionary, *, missing: bool) -> None:
        """With `missing`, each column has one more group, for rows that lack its value."""
        if len(set(by)) < len(by):
            raise InputError("A column is named twice among the groups. Name each once.")
        for name in cuts.keys() - by:
            raise InputError(f"There are cut points for {name[:80]!r}, which is not among the grouping columns.")
        self._splits = [_split(name, cuts.get(name), dictionary) for name in by]
        self._missing = missing
        labels = [(*split.labels, f"{split.column}={MISSING}") if missing else split.labels for split in self._splits]
        if math.prod(map(len, labels)) > MAX_GROUPS:
            raise InputError(f"That makes more than {MAX_GROUPS:,} groups. Use fewer columns or cut points.")
        self.labels = tuple(", ".join(parts) or "all" for parts in itertools.product(*labels))
        lacks = ([index == len(split.labels) for index in range(len(split.labels) + missing)] for split in self._splits)
        self.lacking: Bools = np.array([any(parts) for parts in itertools.product(*lacks)])
        """Which groups are of those who lack a value."""
        self.columns = frozenset(by)
        self._columns = {name: dictionary[name] for name in by}
        self.may_overlap = has_ids(dictionary) and not all(map(_is_outcome, self._columns.values()))
        """Whether the study allows a patient to have rows in several groups."""

    def __len__(self) -> int:
        return len(self.labels)

    def index(self, table: Table) -> Ints:
        """Each row's group, or −1 if it has none."""
        index: Ints = np.zeros(table.rows, np.int64)
        lacking: Bools = np.zeros(table.rows, np.bool_)
        for split in self._splits:
            part, size = split.index(table), len(split.labels) + self._missing
            index = index * size + part
            lacking |= part >= size
        return np.where(lacking, -1, index)

    def members(self, table: Table, chosen: Bools) -> Members:
        """Who is in which group, by their chosen rows and nobody else's. Every row needs a group, if only `missing`.

        A row that lacks a value takes its patient's first, as when only the first visit records it. A time or an
        event describes a patient's whole stay in a group of the other columns, so it never parts their rows.
        """
        rows = np.flatnonzero(chosen)
        values = {name: table.columns[name][rows] for name in self._columns}
        if table.patient is None:
            return Members(rows, self.index(Table(values, len(rows))), rows, np.arange(len(rows)))
        patient, outcomes = table.patient[rows], [name for name, each in self._columns.items() if _is_outcome(each)]
        for name in values.keys() - outcomes:
            known = ~np.isnan(values[name])
            firsts = _firsts(values[name][known], patient[known], table.patients)
            values[name] = np.where(known, values[name], firsts[patient])
        stays = self.index(Table(values | dict.fromkeys(outcomes, np.zeros(len(rows))), len(rows)))
        _, first, member = np.unique(patient * len(self) + stays, return_index=True, return_inverse=True)
        values = {name: _summarised(values[name], member, len(first), each) for name, each in self._columns.items()}
        return Members(patient[first], self.index(Table(values, len(first))), rows, member)


def has_ids(dictionary: Dictionary) -> bool:
    """Whether a patient may have several rows."""
    return any(isinstance(column, Identifier) for column in dictionary.values())


def overlap_warning(patients: float, by: Sequence[str]) -> str:
    who = "1 patient has" if round(patients) == 1 else f"{patients:,.0f} patients have"
    return (
        f"{who} rows in more than one group of {', '.join(by)}. Such a patient counts in each of those groups, with "
        "their rows in that group alone, so the groups add up to more than the number of patients."
    )


def set_apart_warning(patients: float, by: Sequence[str]) -> str:
    """`patients` must come from a noisy release."""
    return (
        f"About {patients:,.0f} patients have rows in more than one group of {', '.join(by)}. Under noise a patient "
        f"counts once, so they are under {SEVERAL} and in no other group. To see them in a group, filter to its rows."
    )


def _is_outcome(column: Column) -> bool:
    return isinstance(column, Time | Event)


def _summarised(values: Floats, owner: Ints, owners: int, column: Column) -> Floats:
    """Of each owner's rows: the latest time, the first event, and otherwise the first row's value."""
    if isinstance(column, Time):
        latest = np.full(owners, np.nan)
        np.fmax.at(latest, owner, values)
        return latest
    firsts = _firsts(values, owner, owners)
    if isinstance(column, Event):
        events = _firsts(values[values > 0], owner[values > 0], owners)
        return np.where(np.isnan(events), firsts, events)
    return firsts


def _firsts(values: Floats, owner: Ints, owners: int) -> Floats:
    firsts = np.full(owners, np.nan)
    present, first = np.unique(owner, return_index=True)
    firsts[present] = values[first]
    return firsts


def analysable(name: str, dictionary: Dictionary) -> Column:
    column = find_column(dictionary, name)
    if isinstance(column, Identifier):
        raise InputError(f"{name!r} identifies patients, and cannot be analysed. Choose another column.")
    return column


def level_names(column: Category | Event) -> list[str]:
    """In the order of a table's codes."""
    return ["censored", *column.names] if isinstance(column, Event) else list(column.labels)


def public_range(column: Column) -> tuple[float, float] | None:
    if isinstance(column, Time):
        return 0.0, column.max
    return column.range if isinstance(column, Number) else None


def round_steps(low: float, high: float, most: int, *, least_step: float = 0.0) -> list[float]:
    """The multiples of 1, 2 or 5 times a power of ten from `low` to `high`, at most `most` steps apart."""
    rough = max((high - low) / most, least_step)
    if not 1e-300 < rough < 1e300:
        return [float(low)]
    power = math.floor(math.log10(rough))
    digit = next(digit for digit in (1, 2, 5, 10) if digit * 10.0**power >= rough * (1 - 1e-9))
    step = digit * 10.0**power
    multiples = range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)
    return [float(f"{digit * multiple}e{power}") for multiple in multiples]


def ordered_points(points: Sequence[float], what: str) -> Floats:
    if not len(points) or not all(map(math.isfinite, points)):
        raise InputError(f"{what} must be one or more finite numbers.")
    return np.unique(np.asarray(points, dtype=np.float64))


def first_rows(table: Table, chosen: Bools) -> tuple[Ints, Ints]:
    """The patients who have a chosen row, and the first such row of each."""
    rows = np.flatnonzero(chosen)
    if table.patient is None:
        return rows, rows
    patients, first = np.unique(table.patient[rows], return_index=True)
    return patients, rows[first]


def fewest(counts: Floats | Ints) -> int:
    """The smallest count that is not zero, for a census."""
    return int(counts[counts > 0].min()) if counts.any() else 0


def _split(name: str, cuts: Sequence[float] | None, dictionary: Dictionary) -> Split:
    column = analysable(name, dictionary)
    if isinstance(column, Category | Event):
        if cuts is not None:
            raise InputError(f"{name!r} has levels, so it takes no cut points. Leave them out.")
        return Split(name, tuple(f"{name}={level}" for level in level_names(column)), None)
    if cuts is None and isinstance(column, Number) and column.levels is not None:
        labels = tuple(f"{name}={label(level)}" for level in column.levels)
        return Split(name, labels, np.array(column.levels[:-1], np.float64))
    points = ordered_points(_default_cuts(name, column) if cuts is None else cuts, f"The cut points of {name!r}")
    ends = [f"{point:.12g}" for point in points]
    between = [f"{low}<{name}<={high}" for low, high in itertools.pairwise(ends)]
    return Split(name, (f"{name}<={ends[0]}", *between, f"{name}>{ends[-1]}"), points)


def _default_cuts(name: str, column: Column) -> list[float]:
    """Up to ten round intervals. A short range of whole numbers, such as a score's, gives one for each value."""
    if (span := public_range(column)) is None:
        raise InputError(
            f"{name!r} is a number with no range and no levels in the study. Give cut points, as in --cut {name}=50,65."
        )
    low, high = map(float, span)
    steps = round_steps(low, high, 10, least_step=float(low.is_integer() and high.is_integer()))
    return [step for step in steps if step < high and (step > low or high - low <= 10)] or [low]
