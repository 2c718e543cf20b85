"""What every model has beside its response: terms, a filter, weights and clusters."""

import math
from collections.abc import Callable, Iterable, Mapping
from itertools import chain

import numpy as np
from msgspec import Struct

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.covariates import Covariates
from coxveil_core.study.data_splines import Knots
from coxveil_core.study.design import LEFT_OUT_REASONS, ModelRows, renumbered
from coxveil_core.study.dictionary import Category, Dictionary, Event, Identifier, Number, find_column
from coxveil_core.study.expressions import code_indices
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.syntax import Node
from coxveil_core.study.table import Table

_BLOCK_ROWS = 4096
"""The matrix is filled a block at a time, which stays in the processor's cache while it is transposed."""


class ModelSpec(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    formula: str
    weights: str | None = None
    where: str | None = None


class Predictors:
    """Public facts only, so every party derives the same model.

    `terms` are R's coefficient names, `labels` the formula's terms, and `assign` each coefficient's index in
    `labels`. `ranges` holds a rough low and high for each coefficient's column, or NaN. `strata` labels every
    combination of levels. `columns` are those of a table that it reads, so the id is not among them.
    """

    def __init__(self, spec: ModelSpec, side: Node, responses: Iterable[str], dictionary: Dictionary) -> None:
        """`side` is the formula's right-hand side, and `responses` the columns that its left-hand side reads."""
        self.spec, self.side, self._responses, self._dictionary = spec, side, tuple(responses), dictionary
        self.covariates = covariates = Covariates(side, dictionary)
        self.terms, self.labels, self.assign = covariates.names, covariates.labels, covariates.assign
        self.ranges, self.strata = covariates.ranges, covariates.strata
        self.has_offset = covariates.has_offset
        self.has_weights, self.clustered = spec.weights is not None, covariates.cluster is not None
        self._filter = None if spec.where is None else parse_filter(spec.where, dictionary)
        if spec.weights is not None and not isinstance(find_column(dictionary, spec.weights), Number):
            raise InputError(f"The weights, {quoted(spec.weights)}, must be a column of type number.")
        self.cluster_column = _cluster_column(covariates.cluster, dictionary)
        self._essential = [name for name in (spec.weights, self.cluster_column) if name]
        filtered = self._filter.columns if self._filter else ()
        self.columns = covariates.columns.union(self._responses, self._essential, filtered)

    def _rows(
        self, table: Table, answered: Bools, lasting: Bools | bool, groups: Callable[[Bools], Iterable[Ints]]
    ) -> ModelRows:
        """A row's fate and values depend on that row alone, and no value makes it raise.

        The `answered` rows have a response, and those not `lasting` an empty interval. `groups` gives the ways in
        which the response divides the rows that are kept.
        """
        values = table.columns
        chosen = self._filter.mask(table) if self._filter else np.ones(table.rows, dtype=np.bool_)
        complete = chosen.copy()
        for name in self._essential:
            complete &= np.isfinite(values[name])
        weighted = complete & (values[self.spec.weights] > 0) if self.spec.weights else complete
        usable = weighted & answered & lasting
        with np.errstate(all="ignore"):
            x, stratum, offset, defined = self._fill(table, usable)
        defined &= answered
        kept = usable & defined

        doubtful = np.flatnonzero(complete & ~defined)
        lacking = np.zeros(len(doubtful), dtype=np.bool_)
        for name in self.covariates.columns - self.covariates.bases if len(doubtful) else ():
            lacking |= np.isnan(values[name][doubtful])
        for name in self._responses if len(doubtful) else ():
            lacking |= np.isnan(values[name][doubtful]) & ~answered[doubtful]
        with_values = np.count_nonzero(complete) - np.count_nonzero(lacking)
        later = map(np.count_nonzero, (complete & defined, weighted & defined, kept))
        survivors = [table.rows, np.count_nonzero(chosen), with_values, *later]

        patient, patients = (np.arange(len(x)), len(x)) if table.patient is None else renumbered(table.patient[kept])
        cluster = renumbered(values[self.cluster_column][kept])[0] if self.cluster_column else patient
        return ModelRows(
            x=x,
            stratum=stratum,
            offset=offset,
            weights=values[self.spec.weights][kept] if self.spec.weights else None,
            cluster=cluster if self.clustered else None,
            patient=patient,
            patients=patients,
            left_out=dict(zip(LEFT_OUT_REASONS, (-np.diff(survivors)).tolist(), strict=True)),
            kept=kept,
            groupings=lambda: chain(self.covariates.groupings(values, kept), groups(kept)),
        )

    def _fill(self, table: Table, usable: Bools) -> tuple[Floats, Ints, Floats | None, Bools]:
        """The covariates of the usable rows that have them, and which of all rows have them."""
        most, filled = np.count_nonzero(usable), 0
        x, stratum = np.empty((most, len(self.terms))), np.zeros(most, dtype=np.int64)
        offset = np.empty(most if self.has_offset else 0)
        defined = np.empty(table.rows, dtype=np.bool_)
        for first in range(0, table.rows, _BLOCK_ROWS):
            rows = slice(first, first + _BLOCK_ROWS)
            block = {name: table.columns[name][rows] for name in self.covariates.columns}
            coded = self.covariates.evaluate(block, len(usable[rows]))
            defined[rows] = coded.defined
            kept = usable[rows] & coded.defined
            source = slice(None) if kept.all() else kept
            target = slice(filled, filled := filled + np.count_nonzero(kept))
            x[target] = coded.x.T[source]
            if coded.stratum is not None:
                stratum[target] = coded.stratum[source]
            if coded.offset is not None:
                offset[target] = coded.offset[source]
        return x[:filled], stratum[:filled], offset[:filled] if self.has_offset else None, defined

    def encode(self, values: Mapping[str, object], knots: Knots | None = None) -> tuple[Floats, int, float]:
        """The covariates, stratum and offset of one profile, whose values are text or numbers.

        A model whose splines took their knots from the data needs those `knots`.
        """
        for name in values:
            find_column(self._dictionary, name)
        needed = self.covariates.columns - self.covariates.bases
        if absent := sorted(needed - set(values)):
            raise InputError(f"The profile needs a value for {listed(absent)}.")
        row = {name: np.array([self._profile_value(name, values[name])]) for name in needed}
        with np.errstate(all="ignore"):
            for spline in self.covariates.splines:
                row |= zip(spline.columns, spline.basis(row, (knots or {})[spline.label]), strict=True)
            coded = self.covariates.evaluate(row, 1)
        if not coded.defined[0]:
            raise InputError("A term of the formula is undefined for this profile, as log(0) is. Change its values.")
        stratum = 0 if coded.stratum is None else int(coded.stratum[0])
        return coded.x[:, 0], stratum, 0.0 if coded.offset is None else float(coded.offset[0])

    def _profile_value(self, name: str, value: object) -> float:
        column = self._dictionary[name]
        if isinstance(column, Category | Event):
            return float(code_indices(name, column, [value if isinstance(value, int | float) else str(value)])[0])
        try:
            number = float(value if isinstance(value, bool) else str(value))
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            raise InputError(f"The profile's {quoted(name)} must be a number, not {quoted(value)}.")
        return number


class SameColumns:
    """A dictionary as a cache's key. Columns are compared by identity, because the levels 0 and FALSE are equal."""

    def __init__(self, dictionary: Dictionary) -> None:
        self.dictionary = dict(dictionary)
        self._key = tuple(dictionary), tuple(map(id, self.dictionary.values()))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, SameColumns) and self._key == other._key


def _cluster_column(name: str | None, dictionary: Dictionary) -> str | None:
    """The column of a table that holds the clusters, unless they are the patients."""
    if name is None or isinstance(column := find_column(dictionary, name), Identifier):
        return None
    if not isinstance(column, Number):
        raise InputError(
            f"A cluster cannot span sites, so cluster() takes the id or a site-local number, not {quoted(name)}."
        )
    return name
