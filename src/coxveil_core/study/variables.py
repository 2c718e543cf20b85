"""The variables of a formula: what stands between its operators."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.breaks import Breaks
from coxveil_core.study.codes import label, quoted
from coxveil_core.study.data_splines import STATED_KNOTS, DataSpline, are_knots, needs_data
from coxveil_core.study.dictionary import Category, Dictionary, Number, find_column
from coxveil_core.study.expressions import Values, code_indices, compile_expression, literal, literals, numbers
from coxveil_core.study.intervals import Interval
from coxveil_core.study.splines import NaturalSpline
from coxveil_core.study.syntax import Node


@dataclass(frozen=True)
class Numeric:
    """`evaluate` gives one row for each of the suffixes."""

    label: str
    evaluate: Callable[[Values], Floats]
    suffixes: tuple[str, ...]
    ranges: tuple[Interval, ...]


@dataclass(frozen=True)
class Factor:
    """`evaluate` gives the index of each row's level, or NaN. A `coerced` one is a number or a condition in R."""

    label: str
    evaluate: Callable[[Values], Floats]
    levels: tuple[str, ...]
    coerced: bool = False


Variable = Numeric | Factor


def compile_variable(node: Node, dictionary: Dictionary) -> Variable:
    column = dictionary.get(node.value) if node.kind == "name" else None
    if isinstance(column, Category):
        return Factor(str(node), lambda values: values[node.value], column.labels)
    if node.calls("ns"):
        return _spline(node, dictionary)
    if node.calls("factor", "as.factor"):
        return _factor(node, dictionary)
    if node.calls("cut"):
        return _cut(node, dictionary)
    if node.calls("relevel"):
        return _relevel(node, dictionary)
    if node.calls("strata"):
        return _strata(node, dictionary)
    expression = compile_expression(node, dictionary)
    if not node.names:
        raise InputError(f"{quoted(node)} must name a column.")
    if expression.logical:
        return Factor(str(node), expression.evaluate, ("FALSE", "TRUE"), coerced=True)
    return Numeric(str(node), lambda values: expression.evaluate(values)[None], ("",), (expression.range,))


def strata_factors(node: Node, dictionary: Dictionary) -> list[Factor]:
    if not node.parts or any(node.marks):
        raise InputError(f"{quoted(node)} must list one or more categories, and nothing else.")
    return [_categorical(part, dictionary) for part in node.parts]


def crossed(name: str, factors: Sequence[Factor], labels: Sequence[Sequence[str]]) -> Factor:
    """Every combination of levels, with the last factor varying fastest."""
    if math.prod(map(len, labels)) > bounds.STRATA:
        raise InputError(f"The strata have more than {bounds.STRATA:,} combinations of levels. Use fewer.")

    def evaluate(values: Values) -> Floats:
        codes = factors[0].evaluate(values)
        for factor in factors[1:]:
            codes = codes * len(factor.levels) + factor.evaluate(values)
        return codes

    return Factor(name, evaluate, tuple(map(", ".join, product(*labels))))


def named_levels(factor: Factor) -> list[str]:
    return [f"{factor.label}={level}" for level in factor.levels]


def _strata(node: Node, dictionary: Dictionary) -> Factor:
    """R shows bare levels if all the arguments are factors. Otherwise it names them, and pads all but the first."""
    factors = strata_factors(node, dictionary)
    if not any(factor.coerced for factor in factors):
        return crossed(str(node), factors, [factor.levels for factor in factors])
    first, *rest = map(named_levels, factors)
    padded = [[text.ljust(max(map(len, texts))) for text in texts] for texts in rest]
    return crossed(str(node), factors, [first, *padded])


def _categorical(node: Node, dictionary: Dictionary) -> Factor:
    if node.calls("strata"):
        raise InputError(f"{quoted(node)} may only be a term of a formula, and not part of another function.")
    column = dictionary.get(node.value) if node.kind == "name" else None
    if isinstance(column, Number) and column.levels is not None:
        factor = _recoded(node, lambda values: values[node.value], column.levels, list(map(label, column.levels)))
        return replace(factor, coerced=True)
    variable = compile_variable(node, dictionary)
    if not isinstance(variable, Factor):
        raise InputError(
            f"{quoted(node)} is a number, and levels are never taken from the data. Give it `levels` in the "
            f"study, or state them, as in {quoted(f'factor({node}, levels = c(0, 1))')}."
        )
    return variable


def _factor(node: Node, dictionary: Dictionary) -> Factor:
    given = node.arguments("x", "levels", "labels")
    factor = _levelled(node, given, dictionary)
    if "labels" not in given:
        return factor
    labels = tuple(map(label, literals(given["labels"])))
    if not len(set(labels)) == len(labels) == len(factor.levels):
        raise InputError(f"{quoted(node)} needs a different label for each of its {len(factor.levels)} levels.")
    return replace(factor, levels=labels)


def _levelled(node: Node, given: Mapping[str, Node], dictionary: Dictionary) -> Factor:
    subject = given["x"].bare
    if "levels" not in given:
        inner = _categorical(subject, dictionary)
        return Factor(str(node), inner.evaluate, inner.levels)
    column = find_column(dictionary, subject.value) if subject.kind == "name" else None
    if isinstance(column, Category):
        order = code_indices(subject.value, column, literals(given["levels"]))
        return _recoded(node, lambda values: values[subject.value], order, [column.labels[index] for index in order])
    if not subject.names:
        raise InputError(f"{quoted(node)} must name a column.")
    levels = numbers(given["levels"])
    return _recoded(node, compile_expression(subject, dictionary).evaluate, levels, list(map(label, levels)))


def _cut(node: Node, dictionary: Dictionary) -> Factor:
    given = node.arguments("x", "breaks", "labels", "include.lowest", "right", required=2)
    if not given["x"].names:
        raise InputError(f"{quoted(node)} must name a column.")
    subject, breaks = compile_expression(given["x"], dictionary), Breaks.of(node, given)
    return Factor(str(node), lambda values: breaks.index(subject.evaluate(values)), breaks.labels)


def _relevel(node: Node, dictionary: Dictionary) -> Factor:
    given = node.arguments("x", "ref", required=2)
    inner, reference = _categorical(given["x"], dictionary), literal(given["ref"])
    if reference not in inner.levels:
        # R reads a number as a position, which is too easily mistaken for a level.
        raise InputError(f"In {quoted(node)}, `ref` must be one of the levels, in quotes.")
    order = sorted(range(len(inner.levels)), key=lambda index: inner.levels[index] != reference)
    return _recoded(node, inner.evaluate, order, [inner.levels[index] for index in order])


def _recoded(node: Node, source: Callable[[Values], Floats], codes: Sequence[float], levels: Sequence[str]) -> Factor:
    if not 1 <= len(set(levels)) == len(levels) <= bounds.LEVELS:
        raise InputError(f"{quoted(node)} must list between 1 and {bounds.LEVELS:,} levels, each once.")
    order, ascending = np.argsort(codes), np.sort(codes)

    def evaluate(values: Values) -> Floats:
        found = source(values)
        nearest = np.searchsorted(ascending[:-1], found)
        return np.where(ascending[nearest] == found, order[nearest], np.nan)

    return Factor(str(node), evaluate, tuple(levels))


def _data_spline(spline: DataSpline, dictionary: Dictionary) -> Numeric:
    if spline.columns[0] not in dictionary:
        raise InputError(
            f"{quoted(spline.label)} takes its knots from the data, as only the terms of an exact model can. There is "
            f"no private form. State them all, as in {STATED_KNOTS}."
        )
    suffixes = tuple(str(index + 1) for index in range(spline.df)) if spline.df > 1 else ("",)
    unknown = ((math.nan, math.nan),) * spline.df
    return Numeric(spline.label, lambda values: np.array([values[name] for name in spline.columns]), suffixes, unknown)


def _spline(node: Node, dictionary: Dictionary) -> Numeric:
    if needs_data(node):
        return _data_spline(DataSpline(node, dictionary), dictionary)
    given = node.arguments("x", "df", "knots", "Boundary.knots")
    if not given["x"].names:
        raise InputError(f"{quoted(node)} must name a column.")
    inner = sorted(numbers(given["knots"])) if "knots" in given else []
    boundary = sorted(numbers(given["Boundary.knots"]))
    knots = [*boundary[:1], *inner, *boundary[1:]]
    if len(boundary) != 2 or len(inner) > bounds.KNOTS or knots != sorted(set(knots)):
        raise InputError(f"{quoted(node)} needs two boundary knots, and up to {bounds.KNOTS} distinct knots between.")
    if not are_knots(knots):
        raise InputError(f"The knots of {quoted(node)} are too close or too far apart. Rescale the column.")
    subject, spline = compile_expression(given["x"], dictionary), NaturalSpline(knots)
    suffixes = tuple(str(index + 1) for index in range(len(inner) + 1)) if inner else ("",)
    ranges = tuple(spline.ranges(subject.range))
    return Numeric(str(node), lambda values: spline.basis(subject.evaluate(values)), suffixes, ranges)
