"""A plain table, from which the text, HTML, CSV and DataFrame of a result are all made."""

import csv
import io
import math
import re
import textwrap
import unicodedata
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Cell = str | int | float | bool | None
MISSING = "NA"
WIDTH = 100
# Where a spreadsheet would find a formula: at the start of a cell, or of a piece of one if it splits lines on
# semicolons or tabs. It then ignores the quotes that hold a comma-separated cell together.
_FORMULA = re.compile(r"""^(?=[\t\r])|(?:^|(?<=[;\t\r\n]))(?=[\s"]*[-=+@＝＋－＠])""")


def number(value: Cell, digits: int = 4) -> str:
    """A cell for people to read: `digits` significant figures, and every figure before the decimal point."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return MISSING
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, str):
        return value
    if isinstance(value, int) or 10 ** (digits - 1) <= abs(value) < 1e9:
        return f"{value:,.0f}"
    return f"{value:.{digits}g}"


def decimals(places: int) -> Callable[[float], str]:
    """A format that lines up the points, and falls back on exponents where it would hide the value."""

    def show(value: float) -> str:
        return f"{value:.{places}f}" if value == 0 or 10 ** (1 - places) <= abs(value) < 1e6 else f"{value:.3g}"

    return show


def p_value(value: float) -> str:
    if value < 2e-16:
        return "<2e-16"
    return f"{value:.1e}" if value < 1e-4 else f"{value:#.3g}"


def whole(count: float | None) -> float | None:
    """A count without its decimal point, unless weights or noise gave it a fraction."""
    return int(count) if count is not None and float(count).is_integer() else count


def with_whole_counts(fields: Any, keys: Collection[str], *, counting: bool = False) -> Any:
    """JSON in which every number under one of `keys` is `whole`."""
    if isinstance(fields, dict):
        return {key: with_whole_counts(value, keys, counting=key in keys) for key, value in fields.items()}
    if isinstance(fields, list | tuple):
        return [with_whole_counts(value, keys, counting=counting) for value in fields]
    return whole(fields) if counting else fields


def percent(share: float) -> str:
    return f"{100 * share:g}%"


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def in_words(items: Sequence[str]) -> str:
    return f"{', '.join(items[:-1])} and {items[-1]}" if len(items) > 1 else "".join(items)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(ascii(letter)[1:-1] if letter < " " or "\x7f" <= letter <= "\x9f" else letter for letter in text)


def paragraph(text: str) -> str:
    return textwrap.fill(printable(text), WIDTH, break_long_words=False, break_on_hyphens=False)


@dataclass(frozen=True)
class Field:
    """`key` heads the column in a CSV file or DataFrame, and `heading` for people. `show` never sees None."""

    key: str
    heading: str | None = None
    show: Callable[[Any], str] = number
    absent: str = MISSING


@dataclass(frozen=True)
class Listing:
    """The first `index` fields name a row."""

    title: str
    fields: Sequence[Field]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    index: int = 1
    is_check: bool = False
    """Whether it checks a model. A plan's report gathers those in one section."""

    @property
    def headings(self) -> list[str]:
        return [field.key if field.heading is None else field.heading for field in self.fields]

    @property
    def cells(self) -> list[list[str]]:
        return [
            [field.absent if cell is None else field.show(cell) for field, cell in zip(self.fields, row, strict=True)]
            for row in self.rows
        ]

    def text(self) -> str:
        grid = [[printable(cell) for cell in row] for row in (self.headings, *self.cells)]
        widths = [max(map(_columns, column)) for column in zip(*grid, strict=True)]
        lines = [
            "  ".join(
                (cell.ljust if place < self.index else cell.rjust)(width + len(cell) - _columns(cell))
                for place, (cell, width) in enumerate(zip(row, widths, strict=True))
            ).rstrip()
            for row in grid
        ]
        return "\n".join(filter(None, [printable(self.title), *lines, paragraph(self.note)]))

    def csv(self) -> str:
        """At full precision, with an empty cell for a missing value."""
        out = io.StringIO()
        csv.writer(out).writerows(map(_inert, row) for row in ([field.key for field in self.fields], *self.rows))
        return out.getvalue()

    def csv_file(self) -> bytes:
        # The byte-order mark makes Excel read UTF-8.
        text = self.csv()
        return text.encode("utf-8" if text.isascii() else "utf-8-sig")

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        keys = [field.key for field in self.fields]
        frame = pd.DataFrame([[math.nan if cell is None else cell for cell in row] for row in self.rows], columns=keys)
        return frame.set_index(keys[: self.index]) if self.index else frame


def is_inert(text: str) -> bool:
    return _inert(text) == text


def _inert(cell: Cell) -> Cell:
    """Put a quote before text that a spreadsheet would run as a formula. Numbers stay numbers."""
    if not isinstance(cell, str) or re.fullmatch(r"-([0-9]+\.?[0-9]*|\.[0-9]+)", cell):
        return cell
    return _FORMULA.sub("'", cell)


def _columns(text: str) -> int:
    """How wide a terminal draws it. A Chinese character takes two columns."""
    return sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text)
