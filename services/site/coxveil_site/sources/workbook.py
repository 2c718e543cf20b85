"""Excel workbooks."""

import io
import warnings
import zipfile
from bisect import bisect_right
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import takewhile
from typing import TYPE_CHECKING

import numpy as np
from msgspec import structs

from coxveil_core.errors import DataError
from coxveil_core.study.codes import listed, quoted
from coxveil_site.sources.cells import Cells, cell_text
from coxveil_site.sources.headers import HEADER_SEARCH_ROWS, find_header, guess_header
from coxveil_site.sources.layout import Layout
from coxveil_site.sources.sheet import Sheet

if TYPE_CHECKING:
    from coxveil_site.sources.worksheet import Worksheet

_MIB = 2**20
_MOST_UNPACKED = 1024 * _MIB
_SMALL_UNPACKED = 64 * _MIB
_SMALL_TABLE = 5_000_000
_MOST_GROWTH = 100
"""Past the small sizes: bytes unpacked for each one packed, and cells in the table for each one filled."""

_Rows = dict[int, dict[int, object]]


class MergedCellsError(DataError):
    """One row would be read from another, which only a layout can allow."""


def read_workbook(data: bytes, source: str, wanted: Collection[str], layout: Layout) -> Sheet:
    with _opened(data, source) as sheets:
        title, header_row = _find_table(sheets, source, wanted, layout)
        rows = {number: values for number, values in sheets[title].rows() if number >= header_row}
    header = {column: cell_text(value) for column, value in rows.pop(header_row, {}).items()}
    # What stands to the right of the last title is a note, and makes no row a patient's.
    last = max(header, default=0)
    rows = {number: rows[number] for number in sorted(rows) if min(rows[number]) <= last}
    places = sorted(column for column in set(header).union(*rows.values()) if column <= last)
    if len(rows) * len(places) > max(_SMALL_TABLE, _MOST_GROWTH * sum(map(len, rows.values()))):
        raise DataError(
            f"{source} has {len(rows):,} rows of {len(places):,} columns, and under 1 in {_MOST_GROWTH} of those cells "
            "is filled. Delete the columns that the study does not need, or save it as CSV."
        )
    borrowed: dict[int, tuple[int, str]] = {}
    for number, column, value, span in _merged_down(sheets[title], rows):
        borrowed.setdefault(column, (number, span))
        rows[number][column] = value
    columns = {column: Cells.from_values([values.get(column) for values in rows.values()]) for column in places}
    titles = [header.get(column, "") for column in places]
    sheet = Sheet(source, titles, list(columns.values()), np.fromiter(rows, np.int64), mark=None, hand_edited=True)
    if borrowed and layout.merged_cells is None:
        needed = sheet.locate(wanted).values() if wanted else sheet.columns
        for column, (number, span) in borrowed.items():
            if column in header and columns[column] in needed:
                raise MergedCellsError(
                    f"{source}, row {number}, column {quoted(header[column])}: the cells {span} are merged, so this "
                    "row has no value of its own. Put `merged_cells: fill` in a layout if the value holds for each row."
                )
    return sheet


def propose_table(data: bytes, source: str, wanted: Collection[str], layout: Layout) -> Layout:
    """The layout, with the sheet and row of a header that lies below a title."""
    if layout.header_row is not None:
        return layout
    with _opened(data, source) as sheets:
        title, header_row = _find_table(sheets, source, wanted, layout, guess=True)
        if next(number for number, _ in sheets[title].rows()) == header_row:
            return layout
        return structs.replace(layout, header_row=header_row, sheet=title if len(sheets) > 1 else layout.sheet)


@contextmanager
def _opened(data: bytes, source: str) -> Iterator[Mapping[str, "Worksheet"]]:
    from coxveil_site.sources.worksheet import open_worksheets

    try:
        _check_unpacked(data, source)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions, which hold no data
            yield open_worksheets(data)
    except DataError:
        raise
    except Exception as error:  # openpyxl raises whatever its zip and XML readers do
        raise DataError(f"{source} is not a readable xlsx workbook. Save it again as xlsx or CSV.") from error


def _check_unpacked(data: bytes, source: str) -> None:
    """By the sizes that the archive states, past which Python unpacks nothing."""
    size = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(data)).infolist())
    if size > (most := min(_MOST_UNPACKED, max(_SMALL_UNPACKED, _MOST_GROWTH * len(data)))):
        raise DataError(
            f"{source} unpacks to {size / _MIB:,.0f} MiB, and the limit for a workbook of its size is "
            f"{most / _MIB:,.0f} MiB. Save the table as CSV or Parquet."
        )


def _find_table(
    sheets: Mapping[str, "Worksheet"], source: str, wanted: Collection[str], layout: Layout, *, guess: bool = False
) -> tuple[str, int]:
    """The sheet that holds the table, and the row of its header."""
    if layout.sheet is not None and layout.sheet not in sheets:
        raise DataError(f"{source} has no sheet {quoted(layout.sheet)}. Its sheets are {listed(sheets)}.")
    found, depth = {}, max(HEADER_SEARCH_ROWS, layout.header_row or 0)
    for title in sheets if layout.sheet is None else [layout.sheet]:
        head = dict(takewhile(lambda row: row[0] <= depth, sheets[title].rows()))
        records = [list(map(cell_text, head.get(number, {}).values())) for number in range(1, depth + 1)]
        (known, size), index = (
            guess_header(records, wanted) if guess else find_header(records, wanted, layout.header_row)
        )
        found[title] = (known, 0 if known else size), index + 1
    best = max(merit for merit, _ in found.values())
    titles = [title for title, (merit, _) in found.items() if merit == best]
    if best == (0, 0) and layout.header_row is None:
        raise DataError(f"{source} has no sheet with a header row. Check that it is the right file.")
    if len(titles) > 1:
        raise DataError(f"{source}: the sheets {listed(titles)} all fit. Keep one, or name it as `sheet` in a layout.")
    return titles[0], found[titles[0]][1]


def _merged_down(sheet: "Worksheet", rows: _Rows) -> Iterator[tuple[int, int, object, str]]:
    """The row and column of each empty cell that is merged with a value above it, that value, and the merged range."""
    numbers = list(rows)
    for span in sheet.merged:
        if (value := rows.get(span.min_row, {}).get(span.min_col)) is not None:
            for number in numbers[bisect_right(numbers, span.min_row) : bisect_right(numbers, span.max_row)]:
                if span.min_col not in rows[number]:
                    yield number, span.min_col, value, span.coord
