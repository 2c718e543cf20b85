"""Excel workbooks."""

import io
import warnings
from collections.abc import Collection
from itertools import islice, zip_longest
from typing import Any

import numpy as np

from coxveil_core.errors import DataError
from coxveil_core.study.codes import listed, quoted
from coxveil_site.files.cells import Cells, cell_text
from coxveil_site.files.layout import Layout
from coxveil_site.files.sheet import HEADER_SEARCH_ROWS, Sheet, find_header

_UNCALCULATED = "=formula never calculated"


def read_workbook(data: bytes, source: str, wanted: Collection[str], layout: Layout) -> Sheet:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # openpyxl warns of styles and extensions, which hold no data
            title, index = _find_table(_sheets(data, results=True), source, wanted, layout)
            records = _records(data, title)[index:]
    except DataError:
        raise
    except Exception as error:  # openpyxl raises whatever its zip and XML readers do
        raise DataError(f"{source} is not a readable xlsx workbook. Save it again as xlsx or CSV.") from error
    columns = list(zip_longest(*records))
    header = [cell_text(column[0]) for column in columns]
    rows = np.arange(len(records) - 1) + index + 2
    return Sheet(source, header, [Cells.from_values(column[1:]) for column in columns], rows, mark=None)


def _sheets(data: bytes, *, results: bool) -> dict[str, Any]:
    from openpyxl import load_workbook

    sheets: list[Any] = load_workbook(io.BytesIO(data), read_only=True, data_only=results).worksheets
    for sheet in sheets:
        sheet.reset_dimensions()  # Some programs state too small a size, which would cut rows off.
    return {sheet.title: sheet for sheet in sheets}


def _find_table(sheets: dict[str, Any], source: str, wanted: Collection[str], layout: Layout) -> tuple[str, int]:
    """The sheet that holds the table, and the index of its header."""
    if layout.sheet is not None and layout.sheet not in sheets:
        raise DataError(f"{source} has no sheet {quoted(layout.sheet)}. Its sheets are {listed(sheets)}.")
    found = {}
    for title in sheets if layout.sheet is None else [layout.sheet]:
        head = islice(sheets[title].values, max(HEADER_SEARCH_ROWS, layout.header_row or 0))
        (known, size), index = find_header([list(map(cell_text, row)) for row in head], wanted, layout.header_row)
        found[title] = (known, 0 if known else size), index
    best = max(merit for merit, _ in found.values())
    titles = [title for title, (merit, _) in found.items() if merit == best]
    if best == (0, 0) and layout.header_row is None:
        raise DataError(f"{source} has no sheet with a header row. Check that it is the right file.")
    if len(titles) > 1:
        raise DataError(f"{source}: the sheets {listed(titles)} all fit. Keep one, or name it as `sheet` in a layout.")
    return titles[0], found[titles[0]][1]


def _records(data: bytes, title: str) -> list[list[object]]:
    records = [list(row) for row in _sheets(data, results=False)[title].values]
    if not any(_is_formula(value) for record in records for value in record):
        return records
    for record, results in zip(records, _sheets(data, results=True)[title].rows, strict=True):
        for index, result in enumerate(results):
            if _is_formula(record[index]):
                # A script may write formulas without their results, and those must not pass for missing values.
                record[index] = _UNCALCULATED if result.value is None and result.data_type == "n" else result.value
    return records


def _is_formula(value: object) -> bool:
    return value.startswith("=") if isinstance(value, str) else type(value).__name__.endswith("Formula")
