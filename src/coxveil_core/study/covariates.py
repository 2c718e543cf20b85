"""The right-hand side of a formula, coded as R's coxph codes it."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study import bounds, intervals
from coxveil_core.study.codes import quoted
from coxveil_core.study.data_splines import data_splines
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.expressions import Values, compile_expression
from coxveil_core.study.intervals import Interval
from coxveil_core.study.syntax import Node
from coxveil_core.study.terms import Expansion, Term, has_margin, too_many_terms
from coxveil_core.study.variables import Factor, Variable, compile_variable, crossed, named_levels, strata_factors

_GLANCE = 64


@dataclass(frozen=True)
class _Part:
    """A variable within a term. `first` is 1 where a factor's reference level is left out."""

    variable: Variable
    first: int

    @property
    def names(self) -> list[str]:
        variable = self.variable
        suffixes = variable.levels[self.first :] if isinstance(variable, Factor) else variable.suffixes
        return [variable.label + suffix for suffix in suffixes]

    @property
    def ranges(self) -> Sequence[Interval]:
        return [(0.0, 1.0)] * len(self.names) if isinstance(self.variable, Factor) else self.variable.ranges

    def rows(self, evaluated: Values) -> Floats | Bools:
        values = evaluated[self.variable.label]
        if isinstance(self.variable, Factor):
            return np.asarray(values == np.arange(self.first, len(self.variable.levels))[:, None])
        return values


@dataclass(frozen=True)
class Coded:
    """Some rows' covariates, with one row of `x` for each coefficient. Only `defined` rows mean anything."""

    x: Floats
    stratum: Floats | None
    offset: Floats | None
    defined: Bools


class Covariates:
    def __init__(self, side: Node, dictionary: Dictionary) -> None:
        expansion = Expansion(side)
        nodes = expansion.variables
        offsets, clusters, strata = (
            {label for label, node in nodes.items() if node.calls(special)}
            for special in ("offset", "cluster", "strata")
        )
        if len(strata) > bounds.STRATA_CALLS:
            raise InputError(f"A formula may have {bounds.STRATA_CALLS} strata() terms. List the columns within one.")
        self.cluster = _cluster(expansion, clusters, offsets)
        self._offsets = [
            compile_expression(node.arguments("x")["x"], dictionary) for node in nodes.values() if node.calls("offset")
        ]
        self.has_offset = bool(offsets)
        self.columns = frozenset[str]().union(*(node.names for label, node in nodes.items() if label not in clusters))
        self.splines = data_splines(nodes.values(), dictionary)
        self.bases = frozenset(name for spline in self.splines for name in spline.columns)
        """Among the `columns`, those that are derived from knots."""
        self.columns |= self.bases
        self._variables = {
            label: compile_variable(node, dictionary)
            for label, node in nodes.items()
            if label not in offsets | clusters
        }
        factors = {
            factor.label: factor
            for label, node in nodes.items()
            if label in strata
            for factor in strata_factors(node, dictionary)
        }.values()
        self._strata = crossed("", list(factors), list(map(named_levels, factors))) if factors else None
        self.strata = self._strata.levels if self._strata else ("all",)

        # coxph removes cluster(), and strata() unless it interacts, by writing the formula out again. That reorders the
        # variables, which shows in the names of interactions. Labels are fixed between those two steps.
        terms = [term for term in expansion.terms if not term & (offsets | clusters)]
        if clusters:
            self._variables = _as_they_appear(self._variables, terms)
        variables = self._variables
        if strata and not any(len(term) > 1 and term & strata for term in terms):
            terms = [term for term in terms if not term & strata]
            variables = _as_they_appear(variables, terms)
        fitted = [index for index, term in enumerate(terms) if len(term) > 1 or not term & strata]
        self.labels = tuple(":".join(filter(terms[index].__contains__, self._variables)) for index in fitted)
        self._terms = [_parts(terms[index], variables, terms[:index]) for index in fitted]
        widths = [math.prod(len(part.names) for part in parts) for parts in self._terms]
        if sum(widths) > bounds.COEFFICIENTS:
            raise too_many_terms()
        self.assign = tuple(index for index, width in enumerate(widths) for _ in range(width))
        # Within a term, the first variable varies fastest.
        self.names = tuple(
            ":".join(reversed(names)) for parts in self._terms for names in product(*(p.names for p in parts[::-1]))
        )
        hints = (hint for parts in self._terms for hint in product(*(part.ranges for part in parts[::-1])))
        self.ranges = np.array([reduce(intervals.product, hint) for hint in hints], dtype=np.float64).reshape(-1, 2)

    def evaluate(self, values: Values, rows: int) -> Coded:
        """Call it with numpy's warnings off."""
        evaluated = {label: variable.evaluate(values) for label, variable in self._variables.items()}
        x, filled = np.empty((len(self.names), rows)), 0
        for first, *others in self._terms:
            block = first.rows(evaluated)
            for part in others:
                factor = part.rows(evaluated)
                block = (factor[:, None] * block).reshape(len(factor) * len(block), rows)
            x[filled : filled + len(block)] = block
            filled += len(block)
        defined = np.logical_and.reduce(np.isfinite(x))
        # A factor's indicators hide its missing values, and a removed term's variables are not in x at all.
        for found in evaluated.values():
            defined &= np.isfinite(found if found.ndim == 1 else found[0])
        offset = None
        if self._offsets:
            offset = sum((term.evaluate(values) for term in self._offsets), np.zeros(rows))
            defined &= np.isfinite(offset)
        return Coded(x, self._strata.evaluate(values) if self._strata else None, offset, defined)

    def groupings(self, values: Values, rows: Bools) -> Iterator[Ints]:
        """Each way in which the model divides these rows. A number that takes two values divides them as well."""
        codes: dict[str, Ints] = {}
        glance = np.flatnonzero(rows)[:_GLANCE]
        first_rows = {name: values[name][glance] for name in self.columns}
        for label, variable in self._variables.items():
            if isinstance(variable, Factor):
                codes[label] = variable.evaluate(values)[rows].astype(np.int16)
            elif len(np.unique(variable.evaluate(first_rows)[0])) <= 2:
                found = variable.evaluate(values)[0][rows]
                high = found == found.max()
                if (high | (found == found.min())).all():
                    codes[label] = high.astype(np.int16)
        if self._strata:
            yield self._strata.evaluate(values)[rows].astype(np.int64)
        for labels in {frozenset(part.variable.label for part in parts) & set(codes) for parts in self._terms}:
            if labels:
                yield reduce(_cross, (codes[label].astype(np.int64) for label in labels))


def _cross(first: Ints, second: Ints) -> Ints:
    return first * (int(second.max()) + 1) + second


def _as_they_appear(variables: dict[str, Variable], terms: list[Term]) -> dict[str, Variable]:
    return {label: variables[label] for term in terms for label in filter(term.__contains__, variables)}


def _parts(term: Term, variables: dict[str, Variable], earlier: list[Term]) -> list[_Part]:
    parts = [
        _Part(variables[label], has_margin(term, label, earlier)) for label in filter(term.__contains__, variables)
    ]
    for part in parts:
        if not part.names:
            raise InputError(f"{quoted(part.variable.label)} has one level, so there is nothing to compare. Drop it.")
    return parts


def _cluster(expansion: Expansion, clusters: set[str], offsets: set[str]) -> str | None:
    for label in clusters | offsets:
        if [term for term in expansion.terms if label in term] != [{label}]:
            raise InputError(f"{quoted(label)} must be added as a term of its own, with `+`.")
    subjects = [expansion.variables[label].arguments("x")["x"] for label in clusters]
    if len(subjects) > 1 or any(subject.kind != "name" for subject in subjects):
        raise InputError("A formula may have one cluster(), which names a column.")
    return subjects[0].value if subjects else None
