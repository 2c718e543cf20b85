import csv
import io

import pytest

from coxveil.analyst.views.listing import Field, Listing, decimals, number, p_value
from coxveil.analyst.views.privacy import ceiling


def cell_in_csv(cell):
    text = Listing("", [Field("name"), Field("value")], [("row", cell)]).csv()
    return list(csv.reader(io.StringIO(text, newline="")))[1][1]


@pytest.mark.parametrize("text", ["=1+1", "+1+1", "-1+1", "@SUM(A1)", " =1+1", "\t1", "\r1", "-inf+A1", "＝1"])
def test_text_that_a_spreadsheet_would_run_is_quoted(text):
    assert cell_in_csv(text) == f"'{text}"


@pytest.mark.parametrize("cell", [-1.5, -3, -1.2345678901234567e-12, "-2", "-0.5", "a=b", 'say "x", twice'])
def test_negative_numbers_and_plain_text_are_left_alone(cell):
    assert cell_in_csv(cell) == str(cell)


@pytest.mark.parametrize("text", ["x;=3+3", "x\t=3+3", 'x;"=3+3', "x; @A1;-1+1", "x\n=3+3", "\t=1", "\r=1"])
@pytest.mark.parametrize("delimiter", ",;\t")
def test_text_stays_text_however_a_spreadsheet_splits_the_line(text, delimiter):
    written = Listing("", [Field("name"), Field("value")], [(text, 1), ("row", text)]).csv()
    cells = [cell for row in csv.reader(io.StringIO(written, newline=""), delimiter=delimiter) for cell in row]
    assert not any(cell.lstrip(' "').startswith(tuple("=+-@")) for cell in cells)
    assert cell_in_csv(text).replace("'", "") == text


def test_chinese_names_line_up_in_a_terminal():
    assert Listing("", [Field("name"), Field("n")], [("对照", 1)]).text() == "name  n\n对照  1"


def test_headings_are_guarded_too():
    assert Listing("", [Field("=1+1")], []).csv().strip() == "'=1+1"


def test_a_missing_value_is_empty_in_csv_and_nan_in_a_frame():
    listing = Listing("", [Field("term"), Field("estimate")], [("age", None)])
    assert cell_in_csv(None) == ""
    assert listing.cells == [["age", "NA"]]
    assert listing.frame()["estimate"].dtype == float


def test_a_name_cannot_drive_the_terminal():
    text = Listing("", [Field("term")], [("a\x1b[2J\nb",)]).text()
    assert text == "term\na\\x1b[2J\\nb"


def test_formats_never_hide_a_value():
    assert [decimals(4)(value) for value in (0.0, -0.26387, 3.2e-9, 4.5e9)] == [
        "0.0000",
        "-0.2639",
        "3.2e-09",
        "4.5e+09",
    ]
    assert [number(value) for value in (1234567, 12345.6, 0.012346)] == ["1,234,567", "12,346", "0.01235"]
    assert [p_value(value) for value in (0.5, 3.21e-7, 0.0)] == ["0.500", "3.2e-07", "<2e-16"]


def test_a_stated_privacy_loss_is_never_rounded_down():
    assert [ceiling(value) for value in (1.0, 0.1, 1.00001, 0.37314, 1 + 1e-13)] == ["1", "0.1", "1.001", "0.3732", "1"]
