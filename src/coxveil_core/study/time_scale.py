"""The times of `Surv(...)`: each row's values, and the horizon and grid step that the study alone implies."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.dictionary import Category, Dictionary, Event, Number, Time, type_name
from coxveil_core.study.expressions import ROUNDINGS, Expression, Values, compile_expression
from coxveil_core.study.response import Response
from coxveil_core.study.syntax import Node

_LARGEST_TERM = 10**60
"""Of a step as a fraction. It keeps the arithmetic quick, and the step within floating point."""


@dataclass(frozen=True)
class _Spacing:
    """Values are multiples of `step`, or may be rounded up to one if `round_up`. `broken_by` is what has no step."""

    step: Fraction = Fraction(0)
    round_up: bool = False
    broken_by: Node | None = None


class TimeScale:
    """`max`, `resolution` and `round_up` are those of a time column, for times that may be expressions.

    Many fits need neither a horizon nor a grid, so one that the study does not imply is refused only when asked for.
    `derived` times are more than a time column in some unit, so a row's may lie below zero or past `max`.
    """

    def __init__(self, response: Response, dictionary: Dictionary) -> None:
        entry, self._exit = response.entry, response.exit
        self._start = None if entry is None else _compile(entry, dictionary)
        self._stop = _compile(self._exit, dictionary)
        if self._stop.range[1] <= 0:
            raise InputError(f"The time {quoted(self._exit)} is never above zero within the study's ranges.")
        self._spacing = _spacing(self._exit, dictionary)
        # A start column is recorded on the stop time's grid, whatever resolution it states.
        if entry is not None and not _is_time_column(entry, dictionary):
            self._spacing = _common([self._spacing, _spacing(entry, dictionary)])
        nodes = [node for node in (entry, self._exit) if node]
        self.derived = not all(_is_time_column(node, dictionary) for node in nodes)
        named = {name: dictionary[name] for node in nodes for name in sorted(node.names)}
        self.numbers = {
            name: column for name, column in named.items() if isinstance(column, Number) and not column.levels
        }
        """The columns that only hint at their range, and are taken to hold whole numbers."""

    @property
    def max(self) -> float:
        if math.isfinite(horizon := self._stop.range[1]):
            return horizon
        unranged = [name for name, column in self.numbers.items() if column.range is None]
        fix = (
            f"Give {listed(unranged)} a `range` in the study file." if unranged else "Change it so that it is bounded."
        )
        raise InputError(f"This analysis needs a horizon, and the study implies none for {quoted(self._exit)}. {fix}")

    @property
    def resolution(self) -> float:
        if self._spacing.broken_by or not self._spacing.step:
            raise InputError(
                f"This analysis needs times on a grid, and {quoted(self._spacing.broken_by or self._exit)} lies on "
                "none. Round the time in the formula, as in ceiling(x) or ceiling(10 * x) / 10."
            )
        return float(self._spacing.step)

    @property
    def round_up(self) -> bool:
        return self._spacing.round_up

    def evaluate(self, values: Values, rows: int) -> tuple[Floats | None, Floats]:
        """Start and stop, which may be the table's own arrays. Call it with numpy's warnings off."""
        start = None if self._start is None else np.broadcast_to(self._start.evaluate(values), rows)
        return start, self._stop.evaluate(values)


def _compile(time: Node, dictionary: Dictionary) -> Expression:
    if time.kind == "name" and isinstance(column := dictionary.get(time.value), Event | Category):
        raise InputError(
            f"Surv() needs a column of type time where it has {quoted(time.value)}, whose type is "
            f"{type_name(column)}. Its arguments are one or two times and then the event."
        )
    expression = compile_expression(time, dictionary)
    if expression.logical:
        raise InputError(f"Surv() needs a time where it has the condition {quoted(time)}. The event comes last.")
    for node in time.walk():
        divisors = [part for mark, part in zip(node.marks, node.parts[1:], strict=False) if mark == "/"]
        if any(not part.names and not _constant(part) for part in divisors):
            raise InputError(f"The time {quoted(time)} divides by zero or by infinity.")
    return expression


def _is_time_column(node: Node, dictionary: Dictionary) -> bool:
    """In any unit."""
    parts = node.parts if node.kind == "chain" and node.marks in (("/",), ("*",)) else (node,)
    column, *others = sorted(parts, key=lambda part: part.kind == "number") if node.marks == ("*",) else parts
    named = column.bare.kind == "name" and isinstance(dictionary[column.bare.value], Time)
    return named and all(part.kind == "number" for part in others)


def _spacing(node: Node, dictionary: Dictionary) -> _Spacing:
    spacing = _unchecked_spacing(node.bare, dictionary)
    return spacing if _is_short(spacing.step) else _Spacing(broken_by=node)


def _unchecked_spacing(node: Node, dictionary: Dictionary) -> _Spacing:
    if not node.names:
        return _Spacing(_constant(node))
    if node.kind == "name":
        column = dictionary[node.value]
        if isinstance(column, Time):
            return _Spacing(_fraction(column.resolution), column.round_up)
        codes = column.codes if isinstance(column, Event) else column.levels if isinstance(column, Number) else None
        return _common(_Spacing(_fraction(float(code))) for code in codes or [1])
    mark = node.marks[0] if node.kind == "chain" else node.value if node.kind == "prefix" else ""
    if mark in ("+", "-") or node.calls("I", "as.numeric", "as.double", "abs", "pmin", "pmax"):
        operands = (part for part in node.parts if part.kind != "truth")
        return _common(_spacing(part, dictionary) for part in operands)
    if node.calls("ifelse"):
        given = node.arguments("test", "yes", "no")
        return _common(_spacing(given[key], dictionary) for key in ("yes", "no"))
    if mark in ("*", "/"):
        return _product(node, dictionary)
    whole = node.calls(*ROUNDINGS) or compile_expression(node, dictionary).logical
    return _Spacing(Fraction(1)) if whole else _Spacing(broken_by=node)


def _product(node: Node, dictionary: Dictionary) -> _Spacing:
    step, round_up = Fraction(1), False
    for mark, part in zip(("*", *node.marks), node.parts, strict=True):
        factor = _spacing(part, dictionary)
        if factor.broken_by or (mark == "/" and part.names) or not _is_short(step):
            return _Spacing(broken_by=factor.broken_by or node)
        step, round_up = step * factor.step if mark == "*" else step / factor.step, round_up or factor.round_up
    return _Spacing(step, round_up)


def _common(spacings: Iterable[_Spacing]) -> _Spacing:
    """That of a sum or a choice. Where the study lets times be rounded up, its own step serves."""
    given = list(spacings)
    if broken := [spacing for spacing in given if spacing.broken_by]:
        return broken[0]
    if rounded := [spacing.step for spacing in given if spacing.round_up and spacing.step]:
        return _Spacing(min(rounded), round_up=True)
    return _Spacing(reduce(_divisor, (spacing.step for spacing in given), Fraction(0)))


def _divisor(one: Fraction, other: Fraction) -> Fraction:
    """The greatest common one."""
    if not _is_short(one):
        return one
    return Fraction(math.gcd(one.numerator, other.numerator), math.lcm(one.denominator, other.denominator))


def _is_short(step: Fraction) -> bool:
    return max(step.numerator, step.denominator) < _LARGEST_TERM


def _constant(node: Node) -> Fraction:
    with np.errstate(all="ignore"):
        return _fraction(float(compile_expression(node, {}).evaluate({})))


def _fraction(value: float) -> Fraction:
    """The size of a number as it was meant: 4/1461 for 1/365.25. Infinity sets no step, like zero."""
    if not math.isfinite(value):
        return Fraction(0)
    written = Fraction(repr(abs(value)))
    simple = written.limit_denominator(10**6)
    return simple if math.isclose(simple, written, rel_tol=1e-15) else written
