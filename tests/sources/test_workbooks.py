"""What a workbook costs to read, and cells that are not simply a value."""

import tracemalloc
import zipfile

import pytest
from openpyxl import Workbook
from openpyxl.styles import Font

from coxveil_core.errors import DataError
from coxveil_core.study.dictionary import Category, Number
from coxveil_site.sources import Layout, examine, read_table
from tests.support.neighbours import checked_and_served

DICTIONARY = {"arm": Category(("a", "b")), "age": Number()}


@pytest.fixture
def sheet():
    sheet = Workbook().active
    for row in [["arm", "age", "note"], ["a", 61, "seen twice"], ["a", 62], ["b", 63], ["b", 64]]:
        sheet.append(row)
    return sheet


@pytest.fixture
def read(sheet, tmp_path):
    def read(**layout):
        sheet.parent.save(tmp_path / "north.xlsx")
        table = read_table(tmp_path / "north.xlsx", DICTIONARY, Layout(**layout))
        return [values.tolist() for values in table.columns.values()]

    return read


COHORT = [[0, 0, 1, 1], [61, 62, 63, 64]]


@pytest.mark.parametrize("place", ["XFD20000", "XFD1048576", "XFD1", "XFD3"])
@pytest.mark.parametrize("value", [None, "checked"])
def test_a_far_cell_costs_nothing(sheet, read, place, value):
    read()  # so that imports are not counted
    sheet[place].font, sheet[place] = Font(bold=True), value
    tracemalloc.start()
    try:
        assert read() == COHORT
        assert tracemalloc.get_traced_memory()[1] < 10_000_000
    finally:
        tracemalloc.stop()


def test_a_vast_and_nearly_empty_table_is_refused(sheet, read):
    for place in range(4, 2400):
        sheet.cell(1, place, f"visit {place}")
        sheet.cell(place, 2, 60)
    with pytest.raises(DataError, match="2,398 rows of 2,399 columns"):
        read()


def test_a_workbook_that_unpacks_past_the_limit_is_refused(sheet, tmp_path):
    sheet.parent.save(tmp_path / "north.xlsx")
    with zipfile.ZipFile(tmp_path / "north.xlsx", "a", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("xl/worksheets/sheet2.xml", b" " * 65 * 2**20)
    with pytest.raises(DataError, match=r"unpacks to 65 MiB, and the limit .* is 64 MiB"):
        read_table(tmp_path / "north.xlsx", DICTIONARY)


def test_cells_merged_down_a_column_are_filled_only_if_the_layout_says_so(sheet, read, tmp_path):
    sheet.merge_cells("A2:A3")
    sheet.merge_cells("A4:A9")
    with pytest.raises(DataError, match=r"row 3, column 'arm': the cells A2:A3 are merged.*`merged_cells: fill`"):
        read()
    assert read(merged_cells="fill") == COHORT
    assert examine(tmp_path / "north.xlsx", DICTIONARY).layout.merged_cells == "fill"


def test_merged_titles_and_notes_do_no_harm(sheet, read, tmp_path):
    sheet.insert_rows(1)
    sheet["A1"] = "Export"
    sheet.merge_cells("A1:C1")
    sheet.merge_cells("C3:C6")
    assert read(header_row=2) == COHORT
    assert checked_and_served(tmp_path / "north.xlsx", DICTIONARY).columns["age"].tolist() == COHORT[1]


def test_an_error_value_is_not_a_missing_value(sheet, read):
    sheet["B3"] = "#DIV/0!"
    with pytest.raises(DataError, match="row 3, column 'age': '#DIV/0!' is not a number"):
        read()
