"""Arithmetic and conditions on one row's values, built from a fixed list of operations.

A condition is 1, 0, or NaN where a missing value leaves it unknown.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study import intervals
from coxveil_core.study.codes import Code, label, listed, quoted
from coxveil_core.study.dictionary import (
    Category,
    Dictionary,
    Event,
    Identifier,
    Number,
    Time,
    codebook,
    find_column,
    spellings,
    type_name,
)
from coxveil_core.study.intervals import Interval
from coxveil_core.study.syntax import COMPARISONS, Node

Values = Mapping[str, Floats]
_Operation = Callable[..., Any]

ROUNDINGS: dict[str, _Operation] = {"floor": np.floor, "ceiling": np.ceil, "round": np.rint, "as.integer": np.trunc}
FUNCTIONS: dict[str, _Operation] = {
    "log": np.log,
    "log2": np.log2,
    "log10": np.log10,
    "log1p": np.log1p,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    **ROUNDINGS,
}
_EXTREMES: dict[str, _Operation] = {"pmin": np.minimum, "pmax": np.maximum}
_EXTREMES_PRESENT: dict[str, _Operation] = {"pmin": np.fmin, "pmax": np.fmax}
_ARITHMETIC: dict[str, _Operation] = {"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power}
_COMPARE = dict(
    zip(COMPARISONS, (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal), strict=True)
)
_MEMBERSHIP = ("%in%", "in", "not in")
_INSTEAD = {
    "poly": "Write the powers out, as in x + I(x^2).",
    "scale": "State the centre and scale, as in I((x - 60)/10).",
    "bs": "Use ns() with stated knots.",
    "rcs": "Use ns() with stated knots.",
    "pspline": "Use ns() with stated knots.",
    "ridge": "Ask for a ridge penalty among the fit's options.",
    "tt": "Split follow-up into start-stop rows.",
    **dict.fromkeys(
        ("ns", "cut", "factor", "relevel", "strata", "offset", "cluster"), "It may only be a term of a formula."
    ),
}


@dataclass(frozen=True)
class Expression:
    """`evaluate` gives an array, or a scalar if no column is involved. Call it with numpy's warnings off."""

    evaluate: Callable[[Values], Any]
    range: Interval
    logical: bool = False


def compile_expression(node: Node, dictionary: Dictionary) -> Expression:
    node = node.bare
    if len(names := node.names) == 1:
        (name,) = names
        column = dictionary.get(name)
        if isinstance(column, Event) and len(column.censoring_codes) > 1:
            return _tabulated(node, name, column)
    if node.kind == "name":
        return _column(node.value, dictionary)
    if node.kind in ("number", "truth"):
        value = np.float64(node.number if node.kind == "number" else node.value.startswith("T"))
        return Expression(lambda _values: value, (value, value), node.kind == "truth")
    if node.kind == "call":
        return _call(node, dictionary)
    if node.kind == "prefix" and node.value == "!":
        inner = compile_condition(node.parts[0], dictionary).evaluate
        return _condition(lambda values: 1 - inner(values))
    if node.kind == "prefix" and node.value in "+-":
        return _apply(np.negative if node.value == "-" else np.positive, compile_expression(node.parts[0], dictionary))
    mark = node.marks[0] if node.kind == "chain" else ""
    if mark in _ARITHMETIC:
        operands = [compile_expression(part, dictionary) for part in node.parts]
        return _fold([_ARITHMETIC[mark] for mark in node.marks], operands)
    if mark in ("&", "|"):
        conditions = [compile_condition(part, dictionary) for part in node.parts]
        return _condition(_chained([_both if mark == "&" else _either] * len(node.marks), conditions))
    if is_comparison(node):
        return _comparison(node.parts[0].bare, mark, node.parts[1].bare, dictionary)
    raise InputError(f"{quoted(node)} is neither a number nor a condition. Text can only be compared with a category.")


def compile_condition(node: Node, dictionary: Dictionary) -> Expression:
    """As in R, an event column or a number with levels is true wherever it is not 0."""
    expression = compile_expression(node, dictionary)
    if expression.logical:
        return expression
    column = dictionary[node.bare.value] if node.bare.kind == "name" else None
    if isinstance(column, Event) and 0 not in column.every_code:
        raise InputError(
            f"{quoted(node)} has the codes {spellings(column)}, all of which R takes as true. Compare it with one, "
            f"as in {quoted(f'{node} == {label(column.codes[1])}')}."
        )
    levels = (column.levels or ()) if isinstance(column, Number) else ()
    if not (isinstance(column, Event) or 0 in levels or levels == (1,)):
        raise InputError(f"{quoted(node)} is not a condition. Compare it with a value, as in `age >= 60`.")
    return _condition(lambda values: np.abs(np.sign(expression.evaluate(values))))


def is_comparison(node: Node) -> bool:
    return node.kind == "chain" and len(node.marks) == 1 and node.marks[0] in (*_COMPARE, *_MEMBERSHIP)


def literal(node: Node) -> Code:
    """A value that is written out."""
    node = node.bare
    if node.kind == "text":
        return node.value
    if node.kind == "truth":
        return node.value.startswith("T")
    if node.kind == "number":
        return node.number
    if node.kind == "prefix" and node.value in "+-" and node.parts[0].kind == "number":
        return node.parts[0].number * (-1 if node.value == "-" else 1)
    raise InputError(f"{quoted(node)} must be a plain number, or text in quotes.")


def literals(node: Node) -> list[Code]:
    """The values of `c(...)`, of a run such as `1:3`, or one alone."""
    node = node.bare
    if node.marks == (":",) and node.kind == "chain":
        first, last = (literal(part) for part in node.parts)
        if isinstance(first, float) and isinstance(last, float) and abs(last - first) < 100:
            return [first + math.copysign(step, last - first) for step in range(int(abs(last - first)) + 1)]
    return [literal(part) for part in node.parts] if node.calls("c") else [literal(node)]


def numbers(node: Node) -> list[float]:
    codes = literals(node)
    if any(isinstance(code, str) for code in codes):
        raise InputError(f"{quoted(node)} must hold numbers, without quotes.")
    return [float(code) for code in codes]


def code_indices(name: str, column: Event | Category, codes: Sequence[Code]) -> list[int]:
    """The values that a table holds for these levels or event codes."""
    book, indices = codebook(column), []
    for code in codes:
        if (index := book.find(code)) is None:
            shown = quoted(f"{code:g}" if isinstance(code, float) else code)
            raise InputError(f"The column {quoted(name)} has no value {shown}. Choose from {spellings(column)}.")
        indices.append(index)
    return indices


def _column(name: str, dictionary: Dictionary) -> Expression:
    if name == "NA" and name not in dictionary:
        raise InputError("Nothing can be compared with NA. Use is.na(column).")
    column = find_column(dictionary, name)
    if isinstance(column, Identifier):
        raise InputError(f"The id column {quoted(name)} may appear only in cluster().")
    if isinstance(column, Category | Event) and all(isinstance(code, bool) for code in column.codes):
        return _condition(_decoded(name, column))
    if isinstance(column, Event) and not any(isinstance(code, str) for code in column.codes):
        return Expression(_decoded(name, column), intervals.hull(map(float, column.codes)))
    if not isinstance(column, Number | Time):
        raise InputError(
            f"{quoted(name)} has the type {type_name(column)}, so it is not a number. "
            f"Compare it, by `==`, `!=` or `in`, with one of {spellings(column)}."
        )
    if isinstance(column, Time):
        return Expression(lambda values: values[name], (0.0, column.max))
    unstated = intervals.hull(column.levels) if column.levels else intervals.UNKNOWN
    return Expression(lambda values: values[name], column.range or unstated)


def _decoded(name: str, column: Category | Event) -> Callable[[Values], Floats]:
    """The reader of the codes themselves, which must be numbers or truths."""
    return _looked_up(name, np.array([*column.codes, np.nan], np.float64))


def _looked_up(name: str, results: Floats) -> Callable[[Values], Floats]:
    """`results` has an entry for each of a coded column's values, and then one for a missing value."""
    return lambda values: results[np.nan_to_num(values[name], nan=-1).astype(np.int64)]


def _tabulated(node: Node, name: str, column: Event) -> Expression:
    """An expression in an event column alone, which must be the same for all its censoring codes."""
    reasons, causes = len(column.censoring_codes), column.codes[1:]

    def by_code(part: Node) -> Node | None:
        index = codebook(column).find(part.value) if part.kind == "text" else None
        return Node("text", label(column.codes[index])) if index else None

    # Each other censoring code stands in as a cause, so that the expression can tell it from the first.
    others = (*column.censoring_codes[1:], *causes)
    apart = Event(column.codes[0], causes={f"{label(code)[:100]} ({index})": code for index, code in enumerate(others)})
    try:
        expression = compile_expression(node.rewritten(by_code), {name: apart})
    except InputError as error:
        raise InputError(str(error).replace(spellings(apart), spellings(column))) from error
    with np.errstate(all="ignore"):
        results = expression.evaluate({name: np.append(np.arange(len(apart.codes)), np.nan)})
    if len(np.unique(results[:reasons])) > 1:
        raise InputError(
            f"{quoted(node)} tells apart the censoring codes {listed(column.censoring_codes)}, which the study takes "
            f"as one. Compare {quoted(name)} with the event's code, {quoted(label(causes[0]))}, or with all of those."
        )
    return replace(expression, evaluate=_looked_up(name, results[reasons - 1 :]))


def _call(node: Node, dictionary: Dictionary) -> Expression:
    if node.calls("I"):
        return compile_expression(node.arguments("x")["x"], dictionary)
    if node.calls("as.numeric", "as.double"):
        return replace(compile_expression(node.arguments("x")["x"], dictionary), logical=False)
    if node.calls("ifelse"):
        return _choice(node.arguments("test", "yes", "no", required=3), dictionary)
    if node.calls("is.na"):
        argument = node.arguments("x")["x"].bare
        inner = _coded(argument, dictionary) or compile_expression(argument, dictionary).evaluate
        return _condition(lambda values: np.isnan(inner(values)) * 1.0)
    if node.calls("log") and len(node.parts) == 2:
        given = node.arguments("x", "base")
        return _fold([np.divide], [_apply(np.log, compile_expression(given[key], dictionary)) for key in ("x", "base")])
    if node.value in FUNCTIONS:
        return _apply(FUNCTIONS[node.value], compile_expression(node.arguments("x")["x"], dictionary))
    if node.value in _EXTREMES:
        return _extreme(node, dictionary)
    known = f"The functions are {', '.join(['I', 'is.na', 'ifelse', 'as.numeric', *FUNCTIONS, *_EXTREMES])}."
    raise InputError(f"The function {quoted(node.value)} is not available here. {_INSTEAD.get(node.value, known)}")


def _extreme(node: Node, dictionary: Dictionary) -> Expression:
    given = list(zip(node.marks, node.parts, strict=True))
    operands = [compile_expression(part, dictionary) for mark, part in given if mark != "na.rm"]
    skips = [literal(part) for mark, part in given if mark == "na.rm"]
    if len(operands) < 2 or skips not in ([], [True], [False]):
        raise InputError(f"{quoted(node)} needs two or more values, and may add `na.rm = TRUE`.")
    if not any(skips):
        return _fold([_EXTREMES[node.value]] * (len(operands) - 1), operands)
    # Any one of them may be all that a row has.
    hint = intervals.hull(end for operand in operands for end in operand.range)
    return Expression(_chained([_EXTREMES_PRESENT[node.value]] * (len(operands) - 1), operands), hint)


def _choice(given: Mapping[str, Node], dictionary: Dictionary) -> Expression:
    test = compile_condition(given["test"], dictionary).evaluate
    yes, no = (compile_expression(given[key], dictionary) for key in ("yes", "no"))

    def evaluate(values: Values) -> Any:
        truth = test(values)
        return np.where(np.isnan(truth), np.nan, np.where(truth == 1, yes.evaluate(values), no.evaluate(values)))

    return Expression(evaluate, intervals.hull([*yes.range, *no.range]), yes.logical and no.logical)


def _coded(node: Node, dictionary: Dictionary) -> Callable[[Values], Floats] | None:
    """The reader of a category or event column, if the node names one."""
    if node.kind == "name" and isinstance(dictionary.get(node.value), Category | Event):
        return lambda values: values[node.value]
    return None


def _comparison(left: Node, mark: str, right: Node, dictionary: Dictionary) -> Expression:
    if mark in ("==", "!=") and _coded(right, dictionary) and not _coded(left, dictionary):
        left, right = right, left
    column = dictionary.get(left.value) if left.kind == "name" else None
    if isinstance(column, Category | Event) and mark in ("==", "!=", *_MEMBERSHIP):
        codes = literals(right) if mark in _MEMBERSHIP else [literal(right)]
        return _membership(lambda values: values[left.value], mark, code_indices(left.value, column, codes))
    if isinstance(column, Category | Event) and not any(isinstance(code, str) for code in column.codes):
        first = _decoded(left.value, column)
    else:
        first = compile_expression(left, dictionary).evaluate
    if mark in _MEMBERSHIP:
        return _membership(first, mark, numbers(right))
    second, compare = compile_expression(right, dictionary).evaluate, _COMPARE[mark]

    def evaluate(values: Values) -> Any:
        one, other = first(values), second(values)
        return np.where(np.isnan(one) | np.isnan(other), np.nan, compare(one, other))

    return _condition(evaluate)


def _membership(subject: Callable[[Values], Any], mark: str, members: Sequence[float]) -> Expression:
    # R's %in% is false for a missing value, and a formula or filter copied from R must select the same rows.
    if_missing = 0.0 if mark == "%in%" else np.nan

    def evaluate(values: Values) -> Any:
        found = subject(values)
        return np.where(np.isnan(found), if_missing, np.isin(found, members, invert=mark in ("!=", "not in")))

    return _condition(evaluate)


def _condition(evaluate: Callable[[Values], Any]) -> Expression:
    return Expression(evaluate, (0.0, 1.0), logical=True)


def _both(one: Any, other: Any) -> Any:
    return np.where((one == 0) | (other == 0), 0.0, one * other)


def _either(one: Any, other: Any) -> Any:
    return np.where((one == 1) | (other == 1), 1.0, one + other)


def _apply(function: _Operation, operand: Expression) -> Expression:
    return Expression(lambda values: function(operand.evaluate(values)), intervals.image(function, operand.range))


def _fold(operations: Sequence[_Operation], operands: Sequence[Expression]) -> Expression:
    hint = operands[0].range
    for operation, operand in zip(operations, operands[1:], strict=True):
        hint = intervals.image(operation, hint, operand.range)
    return Expression(_chained(operations, operands), hint)


def _chained(operations: Sequence[_Operation], operands: Sequence[Expression]) -> Callable[[Values], Any]:
    def evaluate(values: Values) -> Any:
        result = operands[0].evaluate(values)
        for operation, operand in zip(operations, operands[1:], strict=True):
            result = operation(result, operand.evaluate(values))
        return result

    return evaluate
