"""How one site's file differs from the study: its own column names, codes and dates."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct

from coxveil_core.errors import InputError
from coxveil_core.study.codes import Code, quoted
from coxveil_core.study.dictionary import (
    Category,
    Column,
    Dictionary,
    Event,
    Identifier,
    Number,
    Time,
    codebook,
    find_column,
    spellings,
)
from coxveil_core.study.documents import load_yaml
from coxveil_site.sources.numerals import Mark

DAYS = {"days": 1.0, "weeks": 7.0, "months": 365.25 / 12, "years": 365.25}
DATE_ORDERS = ("dmy", "mdy", "ymd")


class Source(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, rename={"start": "from"}):
    """Where one of the study's columns comes from."""

    column: str | None = None
    codes: dict[str, Code | None] | None = None
    """Every value in the file, with the study's code for it, or None for missing."""
    missing: tuple[Code, ...] = ()
    decimal: Mark | None = None
    start: str | None = None
    to: str | tuple[str, ...] = ()
    """The time runs from the date in `start` to the date in the first of these columns that has one."""
    unit: Literal["days", "weeks", "months", "years"] | None = None
    dated: str | None = None
    """The event happened if this column holds a date."""

    def __post_init__(self) -> None:
        span = [self.start is not None, bool(self.to), self.unit is not None]
        if any(span) != all(span):
            raise ValueError("a time between dates needs `from`, `to` and `unit`")
        if all(span) + (self.dated is not None) + (self.column is not None or self.codes is not None) > 1:
            raise ValueError("use only one of `column` with `codes`, `from` with `to`, and `dated`")

    @property
    def dates(self) -> tuple[str, ...]:
        """The file's date columns that it reads, with the start first."""
        if self.start is not None:
            return (self.start, self.to) if isinstance(self.to, str) else (self.start, *self.to)
        return () if self.dated is None else (self.dated,)


class Layout(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    """Everything is optional. `columns` is keyed by the study's names, and plain text there is the file's name."""

    format: int = 1
    columns: dict[str, str | Source] = {}
    absent: tuple[str, ...] = ()
    missing: tuple[Code, ...] = ()
    decimal: Mark | None = None
    dates: str | None = None
    delimiter: Annotated[str, Meta(pattern=r"\A[\t -!#-/:-@\[-`{-~]\Z")] | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_row: Annotated[int, Meta(ge=1, le=10_000)] | None = None
    row_names: bool = False
    """Each row starts with a field that the header has no title for."""
    fields: Annotated[int, Meta(ge=1, le=100_000)] | None = None
    """The number of fields in every row, if empty ones at the end make it differ from the header's."""
    multiline: bool = False
    """A quoted value may hold line breaks."""
    merged_cells: Literal["fill"] | None = None
    """A workbook's cell that is merged down a column belongs to each of its rows."""
    not_summaries: tuple[str, ...] = ()
    """Words such as Max or Total that a patient's id or first filled cell may hold."""

    def __post_init__(self) -> None:
        if self.dates is not None and self.dates not in DATE_ORDERS and not _is_date_pattern(self.dates):
            raise ValueError('`dates` must be dmy, mdy, ymd or a pattern with day, month and year such as "%d/%m/%y"')
        try:
            b"\n\n\n\n".decode(self.encoding or "utf-8", "ignore")
        except (LookupError, ValueError) as error:
            raise ValueError(f"there is no encoding {quoted(self.encoding)}; try utf-8 or windows-1250") from error

    def sources(self, dictionary: Dictionary) -> dict[str, Source]:
        """The source of each column that the file must hold."""
        try:
            for name in self.absent:
                if isinstance(find_column(dictionary, name), Identifier) or name in self.columns:
                    raise InputError(f"{quoted(name)} cannot be absent, because it is the id or is under `columns`.")
            for name, source in self.columns.items():
                _check(name, _as_source(source), find_column(dictionary, name))
        except InputError as error:
            raise InputError(f"The layout does not fit the study. {error}") from error
        return {name: _as_source(self.columns.get(name, Source())) for name in dictionary if name not in self.absent}


def load_layout(path: str | Path) -> Layout:
    return load_yaml(path, Layout)


def layout_path(data: Path) -> Path:
    """The layout of `north.csv` is in `north.layout.yaml`, if it has one."""
    return data.parent / f"{data.stem}.layout.yaml"


def declared_layout(source: object, layout: Layout | None = None) -> Layout:
    """The given layout if it says anything, or else the one beside the file."""
    if layout in (None, Layout()) and isinstance(source, Path) and layout_path(source).exists():
        return load_layout(layout_path(source))
    return layout or Layout()


def _as_source(source: str | Source) -> Source:
    return Source(source) if isinstance(source, str) else source


def _is_date_pattern(text: str) -> bool:
    return all(any(f"%{letter}" in text for letter in part) for part in ("d", "mbB", "yY"))


def _check(name: str, source: Source, column: Column) -> None:
    if source.start is not None and not isinstance(column, Time | Number):
        raise InputError(f"{quoted(name)} is not a time or a number, so it cannot run `from` one date `to` another.")
    if isinstance(column, Time) and None not in (source.unit, column.unit) and source.unit != column.unit:
        raise InputError(f"The study has {quoted(name)} in {column.unit}, and the layout in {source.unit}.")
    if source.dated is not None and not (isinstance(column, Event) and column.causes is None):
        raise InputError(f"{quoted(name)} is not an event with a single cause, so it cannot be `dated`.")
    if source.codes is None:
        return
    targets = [code for code in source.codes.values() if code is not None]
    if isinstance(column, Category | Event):
        book = codebook(column)
        for code in (code for code in targets if book.find(code) is None):
            raise InputError(f"{quoted(name)} has no code {quoted(code)}. Choose from {spellings(column)}.")
    elif not isinstance(column, Number) or any(isinstance(code, str) for code in targets):
        raise InputError(f"The `codes` of {quoted(name)} must lead to a category's levels, event codes or numbers.")
