"""Declaring an option once, on its field of an options struct.

The field gives the type and the default, and `Option` the rest. Flags, a step's keys, `help()`, the reference page
and the refusal in other modes all follow from that.
"""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints

from msgspec import NODEFAULT, Struct, structs

from coxveil_core.errors import InputError

Mode = Literal["exact", "private"]
EXACT: frozenset[Mode] = frozenset({"exact"})
PRIVATE: frozenset[Mode] = frozenset({"private"})
BOTH = EXACT | PRIVATE


@dataclass(frozen=True)
class Option:
    """An option is refused in every mode that it does not list, so no private job can ignore a new one."""

    help: str
    modes: frozenset[Mode] = EXACT
    metavar: str = ""
    positional: bool = False
    """On the command line it has no flag."""
    argument: str = ""
    """Its name in Python and in a step, where that is not the field's."""
    flag: str = ""
    """Its flag, where that does not follow from the argument's name."""
    derived: bool = False
    """The command works it out, and no user gives it."""


Formula = Annotated[str, Option("The model, as R writes it.", BOTH, positional=True)]
Where = Annotated[str | None, Option("Keep only these rows, as in 'age >= 50'.", BOTH, "FILTER")]
Weights = Annotated[str | None, Option("The column of case weights.", EXACT, "COLUMN")]
Level = Annotated[float, Option("The probability that an interval or a bound holds.", BOTH, "P")]
By = Annotated[tuple[str, ...], Option("Group by these columns.", BOTH, "COLUMN")]
Cuts = Annotated[
    dict[str, tuple[float, ...]],
    Option(
        "Where to divide each number into groups. By default, at round steps over its range.",
        BOTH,
        "COLUMN=X,...",
        flag="--cut",
    ),
]


@dataclass(frozen=True)
class Declared:
    """A field with its `Option`. One that is required has the default `NODEFAULT`."""

    field: str
    kind: Any
    default: Any
    option: Option

    @property
    def argument(self) -> str:
        return self.option.argument or self.field


@cache
def declared(options: type[Struct]) -> tuple[Declared, ...]:
    """The struct's own options. A field with no `Option` holds a struct that has more of them."""
    hints, found = get_type_hints(options, include_extras=True), []
    for field in structs.fields(options):
        if get_origin(hints[field.name]) is Annotated:
            kind, *notes = get_args(hints[field.name])
            default = field.default if field.default_factory is NODEFAULT else field.default_factory()
            found += [Declared(field.name, kind, default, note) for note in notes if isinstance(note, Option)]
    return tuple(found)


def require_mode(options: object, private: bool) -> None:
    """Refuse options that are set in a mode which does not take them."""
    if not isinstance(options, Struct):
        return
    mode: Mode = "private" if private else "exact"
    misplaced = [
        each.argument
        for each in declared(type(options))
        if mode not in each.option.modes and getattr(options, each.field) != each.default
    ]
    if misplaced:
        raise wrong_mode(misplaced, private)
    for part in structs.astuple(options):
        require_mode(part, private)


def wrong_mode(arguments: list[str], private: bool) -> InputError:
    named = ", ".join(arguments)
    if private:
        return InputError(
            f"For {named} there is no private form. Leave that out, or go without ε if the sites allow it."
        )
    return InputError(f"The option {named} needs an ε. Give it only with ε, or leave it out.")
