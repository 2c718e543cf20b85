"""What is imputed, on which scale and from what. Public facts only, so every party derives the same."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.imputation.result import Method
from coxveil_core.arrays import Bools, Floats
from coxveil_core.errors import InputError
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.codes import quoted
from coxveil_core.study.data_splines import needs_data
from coxveil_core.study.dictionary import Category, Column, Event, Identifier, Number, find_column
from coxveil_core.study.expressions import Values, numbers
from coxveil_core.study.model import Model
from coxveil_core.study.regression import Regression
from coxveil_core.study.response import split_sides
from coxveil_core.study.syntax import Node
from coxveil_core.study.terms import Expansion
from coxveil_core.study.variables import compile_variable

MOST_LEVELS = 12
"""Of an imputed category. A number with more is imputed as a number, and then rounded to a level."""
MOST_PREDICTORS = 200
_LOGARITHMS = "log", "log2", "log10", "log1p"
_SURVIVAL = (
    "the event",
    "its cumulative hazard",
    "that hazard adjusted for the complete columns",
    "competing events",
    "their cumulative hazard",
)
EVENT, HAZARD, ADJUSTED_HAZARD = 1, 2, 3
"""Their places among a survival model's predictors."""


@dataclass(frozen=True)
class Scale:
    """A number is modelled as the formula uses it, so that `log(bili)` is never imputed below zero."""

    node: Node
    forward: Callable[[Floats], Floats] = np.asarray
    back: Callable[[Floats], Floats] = np.asarray


@dataclass(frozen=True)
class Variable:
    """A column that predicts the others, and is imputed where it is missing. `block` is its place among predictors.

    A `discrete` one has an indicator for each of its `levels` but the first.
    """

    name: str
    scale: Scale
    levels: tuple[float, ...]
    discrete: bool
    block: slice

    @property
    def width(self) -> int:
        return int(self.block.stop - self.block.start)

    @property
    def outputs(self) -> int:
        """The linear predictors in its model, or zero if it has too many levels for one."""
        return self.width if self.width < MOST_LEVELS else 0

    @property
    def method(self) -> Method:
        return "linear" if not self.discrete else "logistic" if self.width == 1 else "multinomial"

    def encode(self, values: Floats) -> Floats:
        if self.discrete:
            return np.asarray(values[:, None] == np.array(self.levels[1:]), np.float64)
        return self.scale.forward(values)[:, None]

    def decode(self, coded: Floats) -> Floats:
        levels = np.array(self.levels)
        if self.discrete:
            return np.asarray(levels[np.rint(coded @ np.arange(1, len(levels))).astype(np.int64)])
        values = self.scale.back(coded[:, 0])
        return levels[np.searchsorted((levels[1:] + levels[:-1]) / 2, values)] if self.levels else values


class Equations:
    """`outcome` is the analysis with only the terms that are never imputed. It chooses the rows.

    The predictors are a constant, the outcome's columns, any indicators of the sites, and then the variables.
    """

    def __init__(self, scope: Scope, outcome: Model | Regression, sides: Sequence[Node], *, by_site: bool) -> None:
        self.outcome, self.sites = outcome, len(scope.sites) if by_site else 0
        expansions = [Expansion(side) for side in sides]
        nodes = [_subject(node) for one in expansions for node in one.variables.values() if not node.calls("cluster")]
        self._terms = [compile_variable(node, scope.dictionary) for node in nodes]
        self._reads = [node.names for node in nodes]
        survival = isinstance(outcome, Model)
        responses = split_sides(outcome.spec.formula, "")[0].names
        names = frozenset[str]().union(*self._reads) - {*responses, *outcome.covariates.columns}
        self.columns = outcome.columns.union(*self._reads)
        self.response_width = len(_SURVIVAL) if survival else 1
        first = 1 + self.response_width + len(outcome.terms)
        self.site_block = slice(first, first + self.sites)
        self.variables: list[Variable] = []
        self.width: int = self.site_block.stop
        for name in sorted(names):
            self.variables.append(_variable(name, find_column(scope.dictionary, name), nodes, self.width))
            self.width = self.variables[-1].block.stop
        if not self.variables:
            raise InputError("The model has no covariate to impute. Its response is never imputed.")
        if self.width > MOST_PREDICTORS:
            raise InputError(f"Imputation takes {MOST_PREDICTORS} predictors, counting levels, and not {self.width}.")
        self.layout = Layout(
            imputation=(),
            cycle=(),
            centre=self.width,
            spread=self.width,
            complete=self.width,
            noise=len(self.variables),
            coefficients=(sum(one.outputs for one in self.variables), self.width),
        )
        ends = np.cumsum([one.outputs for one in self.variables]).tolist()
        self.models = [slice(end - one.outputs, end) for one, end in zip(self.variables, ends, strict=True)]
        """Each variable's rows of `coefficients`."""

    @property
    def predictors(self) -> list[str]:
        outcome = self.outcome
        response = _SURVIVAL[: 5 if outcome.competing else 3] if isinstance(outcome, Model) else ["the response"]
        sites = ["the site"] * bool(self.sites)
        return [*response, *outcome.labels, *sites, *(str(one.scale.node) for one in self.variables)]

    def complete(self, incomplete: Iterable[int]) -> Bools:
        """The predictors that are covariates and that no site lacks, given the variables that some site does."""
        chosen = np.arange(self.width) > self.response_width
        for block in (self.site_block, *(self.variables[index].block for index in incomplete)):
            chosen[block] = False
        return chosen

    def others(self, variable: Variable) -> Bools:
        """The predictors in its model."""
        chosen = np.ones(self.width, dtype=np.bool_)
        chosen[variable.block] = False
        return chosen

    def undefined(self, values: Values, rows: int) -> Bools:
        """The rows in which some term has all its values and no result, as log(0) has none."""
        found = np.zeros(rows, dtype=np.bool_)
        for term, reads in zip(self._terms, self._reads, strict=True):
            known = np.logical_and.reduce([~np.isnan(values[name]) for name in reads])
            found |= known & ~np.isfinite(np.atleast_2d(term.evaluate(values))[0])
        return found


def only_clusters(formula: str) -> str:
    """The formula with no other term. A row needs its cluster, which cannot be imputed."""
    left, side = split_sides(formula, "y ~ age")
    clusters = (str(node) for node in Expansion(side).variables.values() if node.calls("cluster"))
    return " + ".join([f"{left} ~ 1", *clusters])


def _subject(node: Node) -> Node:
    """What must have a value for the term to have one."""
    if node.calls("offset"):
        return node.arguments("x")["x"]
    return node.arguments("x", "df", "knots", "Boundary.knots")["x"] if needs_data(node) else node


def _variable(name: str, column: Column, nodes: Sequence[Node], first: int) -> Variable:
    calls = [part for node in nodes for part in node.walk() if part.kind == "call" and name in part.names]
    if isinstance(column, Identifier):
        raise InputError(f"The id, {quoted(name)}, cannot predict missing values.")
    if any(call.calls("is.na") for call in calls):
        raise InputError(f"Once {quoted(name)} is imputed it is never missing. Take is.na() out, or do not impute.")
    plain = Scale(Node("name", name))
    if isinstance(column, Category | Event):
        scale, levels, discrete = plain, tuple(map(float, range(len(column.codes)))), True
    else:
        scale = next(filter(None, map(_scale, calls)), plain)
        levels = tuple(map(float, column.levels or ())) if isinstance(column, Number) else ()
        stated = next(filter(None, map(_stated_levels, calls)), ())
        levels = stated or levels
        discrete = bool(stated) or (0 < len(levels) <= MOST_LEVELS and scale is plain)
    width = len(levels) - 1 if discrete else 1
    return Variable(name, plain if discrete else scale, levels, discrete, slice(first, first + width))


def _stated_levels(call: Node) -> tuple[float, ...]:
    given = call.arguments("x", "levels", "labels") if call.calls("factor", "as.factor") else {}
    return tuple(sorted(numbers(given["levels"]))) if "levels" in given and given["x"].bare.kind == "name" else ()


def _scale(call: Node) -> Scale | None:
    """For sqrt(x), log(x) and log(x + 1). Any base gives the same model."""
    if not call.calls("sqrt", *_LOGARITHMS):
        return None
    subject, shift = call.arguments("x", "base")["x"].bare, float(call.calls("log1p"))
    if subject.marks == ("+",) and sorted(part.kind for part in subject.parts) == ["name", "number"]:
        shift += sum(part.number for part in subject.parts if part.kind == "number")
    elif subject.kind != "name":
        return None
    if call.calls("sqrt"):
        return Scale(call, lambda x: np.sqrt(x + shift), lambda root: np.maximum(root, 0) ** 2 - shift)
    return Scale(call, lambda x: np.log(x + shift), lambda log: np.exp(log) - shift)
