"""A file's header and cells, whatever its format."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.arrays import Bools, Ints
from coxveil_core.errors import DataError
from coxveil_core.study.codes import listed, quoted, suggestion
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.headers import header_key
from coxveil_site.sources.numerals import Mark


@dataclass(frozen=True)
class Sheet:
    """`rows` numbers each row as a spreadsheet would. `mark` is the format's customary decimal mark, if any.

    A format is `hand_edited` if people can add rows of totals to it.
    """

    source: str
    header: Sequence[str]
    columns: Sequence[Cells]
    rows: Ints
    mark: Mark | None
    hand_edited: bool = False

    def patient_rows(self) -> "Sheet":
        """Without blank rows and ruled lines."""
        empty = np.ones(len(self.rows), dtype=np.bool_)
        # A workbook gains an untitled column from any one row's side note, so only titles count.
        several = sum(bool(title.strip()) for title in self.header) > 1
        for cells in self.columns:
            if empty.any():
                rest = cells.where(empty)
                empty[empty] = rest.ruled() if several else rest.blank()
        if empty.all():
            raise DataError(f"{self.source} has a header but no rows. Export it again.")
        filled = ~empty
        return replace(self, columns=[cells.where(filled) for cells in self.columns], rows=self.rows[filled])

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
