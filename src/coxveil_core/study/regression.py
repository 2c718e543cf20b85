"""A model `y ~ terms`, coded as R's glm codes it. Nothing is derived from the data."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study.captions import Captions, captions_of
from coxveil_core.study.codes import quoted
from coxveil_core.study.design import ModelRows
from coxveil_core.study.dictionary import Dictionary, Event, find_column
from coxveil_core.study.expressions import Values
from coxveil_core.study.predictors import ModelSpec, Predictors, SameColumns
from coxveil_core.study.response import split_sides
from coxveil_core.study.syntax import Node
from coxveil_core.study.table import Table
from coxveil_core.study.terms import Expansion
from coxveil_core.study.variables import Factor, Variable, compile_variable


@dataclass(frozen=True)
class RegressionDesign(ModelRows):
    """`x` has no column for the intercept."""

    y: Floats


class Regression(Predictors):
    """It always has an intercept, which is not among its `terms`.

    A category's first level is 0 and all others are 1. An event column is 1 for any cause. For such a `binary`
    response, `response_levels` has the two in words. `response_range` is a public hint, or NaN.
    """

    def __init__(self, spec: ModelSpec, dictionary: Dictionary) -> None:
        left, side = split_sides(spec.formula, "y ~ age + sex")
        left = left.bare
        _check_shape(left, side)
        for name in sorted(left.names | side.names | ({spec.weights} if spec.weights else set())):
            find_column(dictionary, name)
        self._response = _response(left, dictionary)
        self.response_label, self.response_levels = str(left), tuple[str, ...]()
        self.response_range = (0.0, 1.0)
        if isinstance(response := self._response, Factor):
            self.response_levels = response.levels[0], " or ".join(response.levels[1:])
        else:
            self.response_range = float(response.ranges[0][0]), float(response.ranges[0][1])
        self.binary = isinstance(response, Factor)
        self.is_category = isinstance(response, Factor) and not response.coerced
        """Whether R would take the response only as binomial."""
        super().__init__(spec, side, sorted(left.names), dictionary)

    @property
    def response_in_words(self) -> str:
        if not self.binary or self.response_levels[0] == "FALSE":
            return self.response_label
        return f"{self.response_label} ({self.response_levels[1]}, against {self.response_levels[0]})"

    def design(self, table: Table) -> RegressionDesign:
        """A row's fate and values depend on that row alone, and no value makes it raise."""
        y = self._evaluate(table.columns)

        def groups(kept: Bools) -> Iterator[Ints]:
            high = y[kept] == y[kept].max()
            if (high | (y[kept] == y[kept].min())).all():
                yield high.astype(np.int64)

        rows = self._rows(table, np.isfinite(y), True, groups)
        return RegressionDesign(**vars(rows), y=y[rows.kept])

    def captions(self) -> Captions:
        """For the `terms`."""
        return captions_of(self, self._dictionary)

    def _evaluate(self, values: Values) -> Floats:
        with np.errstate(all="ignore"):
            found = self._response.evaluate(values)
        return np.minimum(found, 1.0) if self.binary else found[0]


def parse_regression(spec: ModelSpec, dictionary: Dictionary) -> Regression:
    """Shared between callers, so treat it as read-only."""
    return _shared_regression(spec, SameColumns(dictionary))


@lru_cache(maxsize=32)
def _shared_regression(spec: ModelSpec, columns: SameColumns) -> Regression:
    return Regression(spec, columns.dictionary)


def _response(left: Node, dictionary: Dictionary) -> Variable:
    if left.kind == "name" and isinstance(column := dictionary[left.value], Event):
        return Factor(str(left), lambda values: values[left.value], ("censored", *column.names), coerced=True)
    response = compile_variable(left, dictionary)
    if isinstance(response, Factor) and len(response.levels) < 2:
        raise InputError(f"The response, {quoted(left)}, has a single level, so there is nothing to model.")
    return response


def _check_shape(left: Node, side: Node) -> None:
    if left.calls("Surv"):
        raise InputError("A response of the form Surv() needs a Cox model. Use `fit`.")
    if left.calls("cbind"):
        raise InputError("In place of cbind(), give successes as a proportion, with the numbers of trials as weights.")
    if left.calls("ns", "strata"):
        raise InputError(f"{quoted(left)} cannot be a response. Give a number, a condition or a category.")
    variables = Expansion(side).variables
    if str(left) in variables:
        raise InputError(f"{quoted(left)} is on both sides of the formula. Take it off the right.")
    if any(node.calls("strata") for node in variables.values()):
        raise InputError("strata() belongs to Cox models. Add the category as an ordinary term.")
    if _drops_intercept(side, added=True):
        raise InputError("This model always has an intercept. Take `- 1` or `0 +` out of the formula.")


def _drops_intercept(node: Node, *, added: bool) -> bool:
    node = node.bare
    if node.kind == "number":
        return node.number == (0 if added else 1)
    if node.kind not in ("prefix", "chain"):
        return False
    signs = [node.value] if node.kind == "prefix" else ["+", *node.marks]
    parts = zip(signs, node.parts, strict=True)
    return any(_drops_intercept(part, added=added != (sign == "-")) for sign, part in parts)
