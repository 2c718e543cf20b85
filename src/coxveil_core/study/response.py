"""The left-hand side of a formula."""

from dataclasses import dataclass
from typing import TypeVar

from coxveil_core.errors import InputError
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Dictionary, Event, Time, find_column, type_name
from coxveil_core.study.expressions import code_indices, literal
from coxveil_core.study.syntax import Node, parse

_Kind = TypeVar("_Kind", Time, Event)


@dataclass(frozen=True)
class Response:
    """The columns of `Surv(...)`. `choice` is what the event column is compared with, if anything."""

    start: str | None
    stop: str
    event: str
    choice: Node | None

    @property
    def columns(self) -> tuple[str, ...]:
        return (self.stop, self.event) if self.start is None else (self.start, self.stop, self.event)

    def resolve(self, dictionary: Dictionary) -> tuple[Time, Event, int | None]:
        """The stop time's and the event's descriptions, and the chosen cause."""
        if self.start is not None:
            _typed(dictionary, self.start, Time)
        time, event = _typed(dictionary, self.stop, Time), _typed(dictionary, self.event, Event)
        if self.choice is None:
            return time, event, None
        (cause,) = code_indices(self.event, event, [literal(self.choice)])
        if cause == 0:
            raise InputError(f"In {quoted(self.event)}, {self.choice} means censored. Compare it with an event's code.")
        return time, event, cause if event.causes else None


def split_formula(formula: str) -> tuple[Response, Node]:
    """The response and the right-hand side."""
    node = parse(formula, "formula")
    if node.kind != "chain" or node.marks != ("~",) or not node.parts[0].calls("Surv"):
        raise InputError(f"The formula {quoted(formula)} must have the form `Surv(time, status) ~ age + sex`.")
    call, side = node.parts
    parameters = ("time", "time2", "event") if len(call.parts) > 2 else ("time", "event")
    given = call.arguments(*parameters, required=len(parameters))
    *times, event = (given[name].bare for name in parameters)
    choice = None
    if event.kind == "chain" and event.marks == ("==",):
        event, choice = event.parts
    if any(part.kind != "name" for part in (*times, event)) or len({part.value for part in times}) < len(times):
        raise InputError(
            f"{quoted(call)} must name columns: Surv(time, status), Surv(start, stop, status) or "
            'Surv(time, status == "cause").'
        )
    return Response(times[0].value if len(times) == 2 else None, times[-1].value, event.value, choice), side


def _typed(dictionary: Dictionary, name: str, kind: type[_Kind]) -> _Kind:
    column = find_column(dictionary, name)
    if not isinstance(column, kind):
        raise InputError(
            f"Surv() needs a column of type {kind.__struct_config__.tag} where it has {quoted(name)}, whose type is "
            f"{type_name(column)}. Its arguments are one or two times and then the event."
        )
    return column
