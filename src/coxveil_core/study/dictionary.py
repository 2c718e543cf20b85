"""The data dictionary: the public description of each column."""

from collections.abc import Mapping

from msgspec import Struct

Code = str | int | float | bool


class _Column(Struct, frozen=True, tag_field="type", forbid_unknown_fields=True, omit_defaults=True):
    pass


class Time(_Column, frozen=True, tag="time"):
    """`max` is the public horizon. `resolution` spaces the grid of pooled risk sets and curves."""

    max: float
    resolution: float = 1.0
    round_up: bool = False


class Event(_Column, frozen=True, tag="event"):
    """Either one `event` code, or `causes`: the code of each competing cause, by name."""

    censored: Code
    event: Code | None = None
    causes: dict[str, Code] | None = None


class Number(_Column, frozen=True, tag="number"):
    """`range` is a rough public hint at scale. An exact analysis never clamps to it."""

    range: tuple[float, float] | None = None


class Category(_Column, frozen=True, tag="category"):
    """The first level is the reference."""

    levels: tuple[Code, ...]


class Identifier(_Column, frozen=True, tag="id"):
    """Rows that share a value belong to one patient. Ids are local to a site."""


Column = Time | Event | Number | Category | Identifier
Dictionary = Mapping[str, Column]
