"""The left-hand side of a formula."""

from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Category, Dictionary, Event, Time, find_column, type_name
from coxveil_core.study.expressions import compile_condition
from coxveil_core.study.syntax import Node, parse

_Kind = TypeVar("_Kind", Time, Event)
_Times = TypeVar("_Times", float, Floats)


@dataclass(frozen=True)
class Unit:
    """A change of the times' unit, as in `days / 365.25`. Dividing as R does keeps a time of one year exactly 1."""

    factor: float = 1.0
    divisor: float = 1.0

    def convert(self, times: _Times) -> _Times:
        return times if self == Unit() else times * self.factor / self.divisor


@dataclass(frozen=True)
class Response:
    """The columns of `Surv(...)`. `choice` is a condition on the event column, if there is one."""

    start: str | None
    stop: str
    event: str
    choice: Node | None
    unit: Unit = Unit()

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.stop, self.event) if self.start is None else (self.start, self.stop, self.event)

    def stop_column(self, dictionary: Dictionary) -> Time:
        return _typed(dictionary, self.stop, Time)

    def resolve(self, dictionary: Dictionary) -> tuple[Time, Event]:
        """The descriptions of the stop time, in the formula's unit, and of the event."""
        if self.start is not None:
            _typed(dictionary, self.start, Time)
        time = self.stop_column(dictionary)
        try:
            time = Time(self.unit.convert(time.max), self.unit.convert(time.resolution), time.round_up)
        except ValueError as error:
            raise InputError(f"In this unit {quoted(self.stop)} is too large or too small. Choose another.") from error
        return time, _typed(dictionary, self.event, Event)

    def outcomes(self, column: Event | Category) -> tuple[int, ...]:
        """The values in a table that count as the event."""
        values = np.arange(len(column.codes), dtype=np.float64)
        if self.choice is None:
            return tuple(range(1, len(values)))
        with np.errstate(all="ignore"):
            truths = compile_condition(self.choice, {self.event: column}).evaluate({self.event: values})
        return tuple(np.flatnonzero(truths == 1).tolist())


def split_formula(formula: str) -> tuple[Response, Node]:
    """The response and the right-hand side."""
    node = parse(formula, "formula")
    if node.kind != "chain" or node.marks != ("~",) or not node.parts[0].calls("Surv"):
        raise InputError(f"The formula {quoted(formula)} must have the form `Surv(time, status) ~ age + sex`.")
    call, side = node.parts
    parameters = ("time", "time2", "event") if len(call.parts) > 2 else ("time", "event")
    given = call.arguments(*parameters, required=len(parameters))
    *scaled, event = (given[name].bare for name in parameters)
    times, units = zip(*map(_unscaled, scaled), strict=True)
    distinct = all(time.kind == "name" for time in times) and len(set(times)) == len(times)
    if not distinct or len(set(units)) > 1 or len(event.names) != 1:
        raise InputError(
            f"{quoted(call)} must name columns: Surv(time, status) or Surv(start, stop, status). The times may share "
            'a change of unit, such as `time / 365.25`, and the status may be a condition, such as `status == "cause"`.'
        )
    (name,), start = event.names, times[0].value if len(times) == 2 else None
    return Response(start, times[-1].value, name, None if event.kind == "name" else event, units[0]), side


def _unscaled(time: Node) -> tuple[Node, Unit]:
    if time.kind != "chain" or time.marks not in (("/",), ("*",)):
        return time, Unit()
    column, constant = time.parts[::-1] if time.marks == ("*",) and time.parts[0].kind == "number" else time.parts
    if constant.kind != "number" or not 1e-12 < constant.number < 1e12:
        return time, Unit()
    return column.bare, Unit(divisor=constant.number) if time.marks == ("/",) else Unit(constant.number)


def _typed(dictionary: Dictionary, name: str, kind: type[_Kind]) -> _Kind:
    column = find_column(dictionary, name)
    if not isinstance(column, kind):
        raise InputError(
            f"Surv() needs a column of type {kind.__struct_config__.tag} where it has {quoted(name)}, whose type is "
            f"{type_name(column)}. Its arguments are one or two times and then the event."
        )
    return column
