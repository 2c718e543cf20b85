"""The data dictionary: the public description of each column."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Literal

from msgspec import Struct

from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import Code as Code
from coxveil_core.study.codes import Codebook, fold, label, listed, quoted, suggestion


class _Column(Struct, frozen=True, tag_field="type", forbid_unknown_fields=True, omit_defaults=True):
    pass


class Time(_Column, frozen=True, tag="time"):
    """`max` is the public horizon. `resolution` spaces the grid of pooled risk sets and curves. `unit` labels axes."""

    max: float
    resolution: float = 1.0
    round_up: bool = False
    unit: Literal["hours", "days", "weeks", "months", "years"] | None = None

    def __post_init__(self) -> None:
        if not (0 < self.max < math.inf and 0 < self.resolution < math.inf):
            raise ValueError("`max` and `resolution` must be positive, finite numbers")


class Event(_Column, frozen=True, tag="event", dict=True):
    """Either one `event` code, or `causes`: the code of each competing cause, by name.

    `censored` may list several codes, which a table does not tell apart.
    """

    censored: Code | tuple[Code, ...]
    event: Code | None = None
    causes: dict[str, Code] | None = None

    def __post_init__(self) -> None:
        if (self.event is None) == (self.causes is None) or self.causes == {}:
            raise ValueError("give either `event`, with one code, or `causes`, with a code for each cause's name")
        if not self.censoring_codes:
            raise ValueError("list at least one code under `censored`")
        _check_codes(self.every_code, "code")
        _check_codes(("censored", *self.names), "name")
        book = Codebook(self._meanings)
        for index, name in enumerate(self.causes or (), 1):
            if book.find(name) not in (None, index):
                raise ValueError(f"the cause {quoted(name)} is named like the code of another outcome; rename it")

    @property
    def codes(self) -> tuple[Code, ...]:
        """One for each of a table's values: the first censoring code, and then those of the causes."""
        return (self.censoring_codes[0], *((self.causes or {}).values() if self.event is None else [self.event]))

    @property
    def censoring_codes(self) -> tuple[Code, ...]:
        return tuple(self.censored) if isinstance(self.censored, tuple | list) else (self.censored,)

    @property
    def every_code(self) -> tuple[Code, ...]:
        return (*self.censoring_codes, *self.codes[1:])

    @property
    def names(self) -> tuple[str, ...]:
        """Of the causes."""
        return tuple(self.causes or ("event",))

    @cached_property
    def _codebook(self) -> Codebook[int]:
        return Codebook(self._meanings + [(name, index) for index, name in enumerate(self.causes or (), 1)])

    @property
    def _meanings(self) -> list[tuple[Code, int]]:
        causes = [(code, index) for index, code in enumerate(self.codes[1:], 1)]
        return [(code, 0) for code in self.censoring_codes] + causes


class Number(_Column, frozen=True, tag="number"):
    """`range` is a rough public hint at scale. An exact analysis never clamps to it.

    `levels` lists every value of a score or a code, which can then also make factors, strata and groups.
    """

    range: tuple[float, float] | None = None
    levels: tuple[int | float, ...] | None = None

    def __post_init__(self) -> None:
        if self.range is not None and not -math.inf < self.range[0] < self.range[1] < math.inf:
            raise ValueError("`range` must be [low, high]: two finite numbers, the smaller first")
        if self.levels is not None:
            _check_codes(self.levels, "level")
            if list(self.levels) != sorted(self.levels) or any(abs(level) > 2**53 for level in self.levels):
                raise ValueError("a number's `levels` must be in rising order, and of at most 15 digits")


class Category(_Column, frozen=True, tag="category", dict=True):
    """The first level is the reference."""

    levels: tuple[Code, ...]

    def __post_init__(self) -> None:
        _check_codes(self.levels, "level")

    @property
    def codes(self) -> tuple[Code, ...]:
        """In the order of a table's values, like an event's."""
        return self.levels

    @cached_property
    def labels(self) -> tuple[str, ...]:
        return tuple(map(label, self.levels))

    @cached_property
    def _codebook(self) -> Codebook[int]:
        return Codebook([(level, index) for index, level in enumerate(self.levels)])


class Identifier(_Column, frozen=True, tag="id"):
    """Rows that share a value belong to one patient. Ids are local to a site."""


Column = Time | Event | Number | Category | Identifier
Dictionary = Mapping[str, Column]


def type_name(column: Column) -> str:
    return str(column.__struct_config__.tag)


def codebook(column: Event | Category) -> Codebook[int]:
    """From a level, an event code or a cause's name to the value that a table holds for it."""
    return column._codebook


def spellings(column: Event | Category) -> str:
    """The valid codes, for a message."""
    if isinstance(column, Category):
        return listed(column.labels)
    return listed(dict.fromkeys([*map(label, column.every_code), *(column.causes or ())]))


def find_column(dictionary: Dictionary, name: str) -> Column:
    if name not in dictionary:
        hint = suggestion(name, dictionary) or f" Its columns are {listed(dictionary)}."
        raise InputError(f"The study has no column {quoted(name)}.{hint}")
    return dictionary[name]


def check_dictionary(dictionary: Dictionary, source: str) -> None:
    """What no single column can check."""
    if not 1 <= len(dictionary) <= bounds.COLUMNS:
        raise InputError(f"{source}: list between 1 and {bounds.COLUMNS:,} columns under `columns`.")
    for name in dictionary:
        if not _is_name(name) or "`" in name:
            raise InputError(f"{source}: the column name {quoted(name)} must be {_NAME_RULE}, and hold no backtick.")
        if not unicodedata.is_normalized("NFC", name):
            raise InputError(f"{source}: {quoted(name)} has accents stored apart from their letters. Type it again.")
    ids = [name for name, column in dictionary.items() if isinstance(column, Identifier)]
    if len(ids) > 1:
        raise InputError(f"{source}: only one column may have the type id, but {listed(ids)} do. Keep the patient's.")


_NAME_RULE = f"1 to {bounds.NAME_LENGTH} printable characters with no space at either end"


def _is_name(text: str) -> bool:
    return bool(fold(text)) and len(text) <= bounds.NAME_LENGTH and text == text.strip() and text.isprintable()


def _check_codes(codes: tuple[Code, ...], noun: str) -> None:
    if not 1 <= len(codes) <= bounds.LEVELS:
        raise ValueError(f"list between 1 and {bounds.LEVELS:,} {noun}s")
    for code in codes:
        if isinstance(code, float) and not math.isfinite(code):
            raise ValueError(f"the {noun} {code} is not a finite number")
        if not _is_name(label(code)):
            raise ValueError(f"the {noun} {quoted(code)} must be {_NAME_RULE}")
    for repeated in (*_repeats(map(label, codes)), *_repeats(codes)):
        raise ValueError(f"the {noun} {quoted(repeated)} appears twice; put quotes round text that looks like a number")


def _repeats(codes: Iterable[Code]) -> list[Code]:
    return [code for code, count in Counter(codes).items() if count > 1]
