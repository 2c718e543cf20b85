"""A file's header and cells, whatever its format."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.arrays import Bools, Ints
from coxveil_core.errors import DataError
from coxveil_core.study.codes import fold, listed, quoted, suggestion
from coxveil_site.files.cells import Cells

HEADER_SEARCH_ROWS = 100
_FIGURE = re.compile(r"[-+]?[0-9][-0-9 .,:/eE+]*")
_SUMMARIES = ("total", "totals", "grand total", "sum", "mean", "average")


@dataclass(frozen=True)
class Sheet:
    """`rows` numbers each row as a spreadsheet would. `mark` is the format's customary decimal mark, if any."""

    source: str
    header: Sequence[str]
    columns: Sequence[Cells]
    rows: Ints
    mark: str | None

    def patient_rows(self) -> "Sheet":
        """Without blank rows, or a row of dashes below the header."""
        blank = np.ones(len(self.rows), dtype=np.bool_)
        for cells in self.columns:
            if blank.any():
                blank[blank] = cells.where(blank).blank()
        if len(blank) and len(self.columns) > 1 and not any(cells.head(1)[0].strip("-=_") for cells in self.columns):
            blank[0] = True
        if blank.all():
            raise DataError(f"{self.source} has a header but no rows. Export it again.")
        filled = ~blank
        return replace(self, columns=[cells.where(filled) for cells in self.columns], rows=self.rows[filled])

    def refuse_summary_row(self) -> None:
        """A row of totals can pass for a patient when its label is in a column that nobody reads."""
        last = np.arange(len(self.rows)) == len(self.rows) - 1
        for cells in self.columns:
            if text := cells.where(last)[0]:
                if fold(text).rstrip(":") in _SUMMARIES and cells.where(~last).distinct()[0].count(text) == 0:
                    raise DataError(
                        f"{self.source}, row {self.rows[-1]}: {quoted(text)} marks a summary, not a patient. "
                        "Delete the row."
                    )
                return

    def locate(self, names: Collection[str]) -> dict[str, Cells]:
        """The column of each name that the header has: written the same, or else alike."""
        exact: dict[str, list[int]] = {}
        alike: dict[str, list[int]] = {}
        for index, title in enumerate(map(str.strip, self.header)):
            exact.setdefault(title, []).append(index)
            if title not in names:
                alike.setdefault(header_key(title), []).append(index)
        found = {}
        for name in names:
            first, *others = exact.get(name) or alike.get(header_key(name)) or [-1]
            if others:
                raise DataError(
                    f"{self.source}: columns {first + 1} and {others[0] + 1} are both headed {quoted(name)}. "
                    "Rename or delete one."
                )
            if first >= 0:
                found[name] = self.columns[first]
        return found

    def require(self, names: Collection[str]) -> dict[str, Cells]:
        found = self.locate(names)
        if lacking := [name for name in names if name not in found]:
            hint = suggestion(lacking[0], (title for title in self.header if title not in found))
            raise DataError(
                f"{self.source} has no column {listed(lacking)}. Its header reads {listed(self.header)}.{hint} Rename "
                "the column, give its name under `columns` in a layout, or list it there under `absent`."
            )
        return found

    def problem(self, column: str, bad: Bools, cause: str) -> DataError:
        """About the first of the bad rows."""
        others = np.count_nonzero(bad) - 1
        more = f" The column has {others:,} more bad {'row' if others == 1 else 'rows'}." if others else ""
        return DataError(f"{self.source}, row {self.rows[bad.argmax()]}, column {quoted(column)}: {cause}{more}")


def header_key(title: str) -> str:
    """`Weight loss`, `weight_loss` and `weight.loss` are one name."""
    return re.sub(r"(?<=[^\W_])[ _.-]+(?=[^\W_])", " ", fold(title))


def find_header(
    records: Sequence[Sequence[str]], wanted: Collection[str], stated: int | None
) -> tuple[tuple[int, int], int]:
    """How well the best record serves as a header, and its index.

    It is the first with the most wanted names or, if no record has any, the fullest of those without a figure.
    """
    keys = set(map(header_key, wanted))

    def merit(index: int) -> tuple[int, int]:
        titles = [title for title in map(str.strip, records[index]) if title] if index < len(records) else []
        known = len(keys.intersection(map(header_key, titles))) if keys else 0
        return known, 0 if any(map(_FIGURE.fullmatch, titles)) else len(titles)

    best = stated - 1 if stated else max(range(HEADER_SEARCH_ROWS), key=merit)
    return merit(best), best
