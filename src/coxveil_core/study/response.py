"""The left-hand side of a survival formula, as it is written. `time_scale` and `events` give it a meaning."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from coxveil_core.errors import InputError
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Category, Dictionary, Event, Time
from coxveil_core.study.expressions import compile_condition, is_comparison, literal
from coxveil_core.study.syntax import Node, parse

_ANY_TRUTH = Node("truth", "TRUE")


@dataclass(frozen=True)
class Response:
    """The arguments of `Surv(...)`. With no `status` every row is an event. `multistate` asks for causes apart."""

    entry: Node | None
    exit: Node
    status: Node | None
    multistate: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        nodes = (node for node in (self.entry, self.exit, self.status) if node)
        return tuple(dict.fromkeys(name for node in nodes for name in sorted(node.names)))

    @property
    def roles(self) -> dict[str, Literal["time", "event", "covariate"]]:
        """What the formula alone says of each column. Codes that go into arithmetic are plain numbers, as in R."""
        times = {name for node in (self.entry, self.exit) if node for name in _uncompared(node)}
        status = self.status
        coded = status and len(status.names) == 1 and (status.kind == "name" or _only_compares(status))
        events = status.names if status and coded else frozenset()
        return {name: "time" if name in times else "event" if name in events else "covariate" for name in self.columns}

    def covariate_tests(self, dictionary: Dictionary) -> list[Node]:
        """The comparisons on other columns than times and events. They single out patients, as a term's levels do."""
        nodes = (part for node in (self.entry, self.exit, self.status) if node for part in node.walk())
        covariates = {name for name in self.columns if not isinstance(dictionary[name], Time | Event)}
        return [node for node in nodes if is_comparison(node) and node.names & covariates]

    @property
    def choice(self) -> Node | None:
        """The status, unless it is just a column."""
        return None if self.status is None or self.status.kind == "name" else self.status

    def outcomes(self, column: Category) -> tuple[int, ...]:
        """The levels for which `choice` holds, where that is a condition on one column."""
        assert self.choice is not None
        (name,), values = self.choice.names, np.arange(len(column.codes), dtype=np.float64)
        with np.errstate(all="ignore"):
            truths = compile_condition(self.choice, {name: column}).evaluate({name: values})
        return tuple(np.flatnonzero(truths == 1).tolist())

    @property
    def start(self) -> str | None:
        """The column at which rows begin, where that one and `stop` alone make their intervals."""
        if self.entry and len(self.entry.names) == len(self.exit.names) == 1 and self.entry.names != self.exit.names:
            return min(self.entry.names)
        return None

    @property
    def stop(self) -> str:
        """The column at which rows end, where there is a `start`."""
        return min(self.exit.names)

    def follow_up_columns(self, dictionary: Dictionary) -> tuple[str, str | None]:
        """The column that holds the time of leaving, and the one that says why, for a simulation to fill."""
        times = [name for name in sorted(self.exit.names) if isinstance(dictionary[name], Time)]
        if len(times) > 1 and self.entry:
            times = [name for name in times if name not in self.entry.names]
        events = [name for name in self.columns if isinstance(dictionary[name], Event)]
        if len(times) != 1 or len(events) != (self.status is not None):
            raise InputError(
                "A synthetic cohort has one time column and one event column, and this Surv() is built from others. "
                "Give it one of each, or use files of your own."
            )
        return times[0], events[0] if events else None


def split_sides(formula: str, form: str) -> tuple[Node, Node]:
    """What stands left and right of the `~`. `form` is an example for the message."""
    node = parse(formula, "formula")
    if node.kind != "chain" or node.marks != ("~",):
        raise _misshapen(formula, form)
    return node.parts[0], node.parts[1]


def split_formula(formula: str) -> tuple[Response, Node]:
    """The response and the right-hand side."""
    form = "Surv(time, status) ~ age + sex"
    call, side = split_sides(formula, form)
    if not call.calls("Surv"):
        raise _misshapen(formula, form)
    given = call.arguments("time", "time2", "event", "type", "origin")
    values = [_plain(given[name]) for name in ("time", "time2", "event") if name in given]
    times, status = (values[:-1], values[-1]) if len(values) > 1 else (values, None)
    if not times[-1].names or len(set(times)) < len(times) or (status and not status.names):
        raise InputError(f"{quoted(call)} must name columns, as in Surv(time, status) or Surv(start, stop, status).")
    if "origin" in given:
        times = [Node("chain", "", (time, Node("group", "", (given["origin"],))), ("-",)) for time in times]
    multistate = "type" in given and _is_multistate(call, given["type"], len(times))
    if status and status.calls("factor", "as.factor") and len(status.parts) == 1:
        status, multistate = _plain(status.parts[0]), True
    return Response(times[0] if len(times) == 2 else None, times[-1], status, multistate), side


def _misshapen(formula: str, form: str) -> InputError:
    return InputError(f"The formula {quoted(formula)} must have the form `{form}`.")


def _is_multistate(call: Node, given: Node, times: int) -> bool:
    kind, fitting = literal(given), "right" if times == 1 else "counting"
    if kind in ("left", "interval", "interval2"):
        raise InputError(f'Only right censoring is modelled, so Surv() cannot take `type = "{kind}"`.')
    if kind not in (fitting, "mstate"):
        raise InputError(f'The `type` of {quoted(call)} does not fit its times. Write "{fitting}", or leave it out.')
    return kind == "mstate"


def _plain(node: Node) -> Node:
    """Without the wrappers that change no value."""
    node = node.bare
    return _plain(node.arguments("x")["x"]) if node.calls("I", "as.numeric", "as.double") else node


def _only_compares(node: Node) -> bool:
    logic = node.kind == "group" or node.value == "!" or (node.kind == "chain" and node.marks[0] in "&|")
    return all(map(_only_compares, node.parts)) if logic else is_comparison(node)


def _uncompared(node: Node) -> frozenset[str]:
    """The columns whose values count, and not only the outcome of a test on them."""

    def without_tests(part: Node) -> Node | None:
        if part.calls("ifelse"):
            given = part.arguments("test", "yes", "no", required=3)
            return Node("call", "c", (given["yes"], given["no"]), ("", "")).rewritten(without_tests)
        return _ANY_TRUTH if is_comparison(part) or part.calls("is.na") else None

    return node.rewritten(without_tests).names
