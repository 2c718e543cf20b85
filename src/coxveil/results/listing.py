"""A plain table, from which the text, HTML, CSV and DataFrame of a result are all made."""

import csv
import io
import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Cell = str | int | float | bool | None
MISSING = "NA"
WIDTH = 100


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


@dataclass(frozen=True)
class Listing:
    """The first `index` fields name a row."""

    title: str
    fields: Sequence[Field]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    index: int = 1

    @property
    def headings(self) -> list[str]:
        return [field.key if field.heading is None else field.heading for field in self.fields]

    @property
    def cells(self) -> list[list[str]]:
        return [
            [MISSING if cell is None else field.show(cell) for field, cell in zip(self.fields, row, strict=True)]
            for row in self.rows
        ]

    def text(self) -> str:
        grid = [[printable(cell) for cell in row] for row in (self.headings, *self.cells)]
        widths = [max(map(len, column)) for column in zip(*grid, strict=True)]
        lines = [
            "  ".join(
                cell.ljust(width) if place < self.index else cell.rjust(width)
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

    def frame(self) -> "pd.DataFrame":
        import pandas as pd

        keys = [field.key for field in self.fields]
        frame = pd.DataFrame([[math.nan if cell is None else cell for cell in row] for row in self.rows], columns=keys)
        return frame.set_index(keys[: self.index]) if self.index else frame


def _inert(cell: Cell) -> Cell:
    """Put a quote before text that a spreadsheet would run as a formula. Numbers stay numbers."""
    if not isinstance(cell, str) or not (
        cell.lstrip().startswith(tuple("=+-@＝＋－＠")) or cell.startswith(("\t", "\r"))
    ):
        return cell
    digits = cell.removeprefix("-").replace(".", "", 1)
    return cell if digits.isascii() and digits.isdigit() else f"'{cell}"
