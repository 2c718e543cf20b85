"""The cells of an xlsx sheet that hold something, at a cost that follows their number and not their places.

openpyxl's public rows are padded with every empty cell, and in its streaming mode it hides merged cells. Its parser has
neither fault. python-calamine allocates the whole rectangle, and reads `#DIV/0!` as an empty cell.
"""

import io
from collections.abc import Iterator
from typing import Any

from openpyxl import load_workbook
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange

_UNCALCULATED = "=formula never calculated"


class _Parser(WorkSheetParser):
    def parse_cell(self, element: Any) -> Any:
        cell = super().parse_cell(element)
        # A script may write formulas without their results, and those must not pass for missing values.
        if cell["value"] is None and cell["data_type"] == "n" and element.find(FORMULA_TAG) is not None:
            cell["value"] = _UNCALCULATED
        return cell


class Worksheet:
    """Rows and columns count from 1. The file lists `merged` after the rows, so it is known once they are read."""

    def __init__(self, sheet: Any) -> None:
        self._sheet = sheet
        self.merged: list[CellRange] = []

    def rows(self) -> Iterator[tuple[int, dict[int, object]]]:
        """Each row that holds something, with its values by column."""
        book = self._sheet.parent
        with self._sheet._get_source() as xml:
            parser = _Parser(
                xml,
                self._sheet._shared_strings,
                data_only=True,
                epoch=book.epoch,
                date_formats=book._date_formats,
                timedelta_formats=book._timedelta_formats,
            )
            for number, cells in parser.parse():
                if values := {cell["column"]: cell["value"] for cell in cells if cell["value"] not in (None, "")}:
                    yield number, values
        self.merged = list(parser.merged_cells.mergeCell) if parser.merged_cells else []


def open_worksheets(data: bytes) -> dict[str, Worksheet]:
    book = load_workbook(io.BytesIO(data), read_only=True, keep_links=False)
    return {sheet.title: Worksheet(sheet) for sheet in book.worksheets}
