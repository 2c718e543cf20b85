"""Which cell of each table a patient falls in. A patient has at most one entry of size 1 in each."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.synthesize.axes import axes_of, imitated, may_be_whole
from coxveil_core.analyses.synthesize.options import SynthesisOptions
from coxveil_core.arrays import Bools, Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Nothing, PatientStatistic, Scope
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.groups import Groups
from coxveil_core.study.table import Table


@dataclass(frozen=True)
class Summarised:
    """One value of each column for each patient who passes the filter."""

    columns: Dictionary
    values: dict[str, Floats]
    patients: int


class Marginals(Struct, frozen=True, forbid_unknown_fields=True):
    """`groups` gives the group of each cell of each axis. Each of the `tables` crosses the groups of some axes."""

    whole: tuple[str, ...]
    groups: tuple[tuple[int, ...], ...]
    tables: tuple[tuple[int, ...], ...]

    def shape(self, table: tuple[int, ...]) -> tuple[int, ...]:
        return tuple(max(self.groups[axis]) + 1 for axis in table)

    @property
    def layout(self) -> Layout:
        return Layout(**{str(at): self.shape(table) for at, table in enumerate(self.tables)})


def prepare(table: Table, scope: Scope, options: SynthesisOptions, _site: int) -> Summarised:
    columns = imitated(options.columns, scope.dictionary)
    kept: Bools = np.ones(table.rows, np.bool_)
    if options.where is not None:
        kept = parse_filter(options.where, scope.dictionary).mask(table)
    members = Groups((), {}, scope.dictionary, missing=True).members(table, kept)
    values = {name: members.values(table.columns[name], column) for name, column in columns.items()}
    return Summarised(columns, values, len(members.patient))


def overview_layout(columns: Dictionary) -> Layout:
    return Layout(patients=(), whole=len(may_be_whole(columns)), here=1)


def _overview(data: Summarised, _parameters: Nothing) -> Floats:
    """Three blocks of norm at most 1. Each patient votes on whether each number is whole."""
    names = may_be_whole(data.columns)
    values = np.reshape([data.values[name] for name in names], (len(names), data.patients)).T
    votes = np.where(np.isnan(values), 0, np.where(values == np.rint(values), 1, -1)) / math.sqrt(max(len(names), 1))
    return overview_layout(data.columns).pack_rows(data.patients, patients=1, whole=votes, here=1)


def _cells(data: Summarised, asked: Marginals) -> Floats:
    axes = axes_of(data.columns, asked.whole)
    if [*map(len, asked.groups)] != [*map(len, axes)] or min(map(min, asked.groups)) < 0:
        raise ValueError("every cell needs a group")
    groups = [np.array(group)[axis.cells(data.values)] for axis, group in zip(axes, asked.groups, strict=True)]
    layout = asked.layout
    vectors = np.zeros((data.patients, layout.length))
    for table, part in zip(asked.tables, layout.slices.values(), strict=True):
        cells = np.ravel_multi_index([groups[axis] for axis in table], asked.shape(table))
        vectors[np.arange(data.patients), part.start + cells] = 1
    return vectors


OVERVIEW = PatientStatistic("overview", Nothing, _overview)
CELLS = PatientStatistic("cells", Marginals, _cells)
