"""A site's own names, codes and dates."""

import numpy as np
import pytest

from coxveil_core.errors import DataError, InputError
from coxveil_core.study.dictionary import Category, Event, Number, Time
from tests.support.neighbours import checked_and_served

NA = np.nan
FOLLOW_UP = {"time": Time(4000.0), "status": Event(censored=0, event=1)}
DATED = "columns: {time: {from: seen, to: [died, last], unit: days}, status: {dated: died}}\n"
PEOPLE = {"sex": Category(("F", "M")), "age": Number()}


@pytest.fixture
def read(tmp_path):
    def read(text, dictionary, layout):
        (tmp_path / "north.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
        (tmp_path / "north.layout.yaml").write_text(layout, encoding="utf-8")
        return list(checked_and_served(tmp_path / "north.csv", dictionary).columns.values())

    return read


def test_names_codes_and_missing(read):
    layout = "missing: ['-99']\ncolumns: {age: Alter, sex: {column: Geschlecht, codes: {1: M, 2: F, 9: null}}}"
    found = read("Alter;Geschlecht;sex\n50;1;x\n-99,0;2;x\n60;9;x\n70;-99;x", PEOPLE, layout)
    np.testing.assert_array_equal(found, [[1, 0, NA, NA], [50, NA, 60, 70]])


def test_a_code_that_the_map_forgot_is_not_taken_for_the_studys(read):
    with pytest.raises(DataError, match="row 3, column 'status': '1' is not among the layout's `codes`"):
        read("time,status\n1,2\n2,1", FOLLOW_UP, "columns: {status: {codes: {2: 1}}}")


def test_words_can_stand_for_numbers(read):
    assert read("age\nyes\nNo", {"age": Number()}, "columns: {age: {codes: {yes: 1, no: 0}}}")[0].tolist() == [1, 0]


def test_a_column_may_be_absent_only_if_the_layout_says_so(read):
    np.testing.assert_array_equal(read("age\n50", PEOPLE, "absent: [sex]"), [[NA], [50]])
    with pytest.raises(DataError, match=r"no column 'sex'.*`absent`"):
        read("age\n50", PEOPLE, "")


def test_stated_encoding_delimiter_and_header(read):
    layout = "{encoding: windows-1250, delimiter: '~', header_row: 2, columns: {age: věk}}"
    assert read("věk~x\nx~věk\n1~2".encode("windows-1250"), {"age": Number()}, layout)[0].tolist() == [2]


@pytest.mark.parametrize(
    ("first", "second", "style"),
    [
        ("2024-02-01", "2024-03-13", ""),
        ("20240201", "2024/3/13", ""),
        ("2024-02-01T23:59:00+01:00", "2024-03-13 00:00:00", ""),
        ("01/02/2024", "13.3.2024", ""),
        ("2/1/2024 4:30 PM", "3/13/2024", ""),
        ("1 Feb 2024", '"March 13, 2024"', ""),
        ("01FEB2024:00:00:00", "13-Mar-2024", ""),
        ("01/02/24", "13/03/24", "dates: '%d/%m/%y'"),
    ],
)
def test_times_from_dates(read, first, second, style):
    text = f"seen,died,last\n{first},{second},{first}\n{first},,{second}\n{first},NA,"
    np.testing.assert_array_equal(read(text, FOLLOW_UP, DATED + style), [[41, 41, NA], [1, 0, 0]])


def test_the_order_of_day_and_month_is_never_guessed(read):
    text = "seen,died,last\n01/02/2024,01/03/2024,"
    with pytest.raises(DataError, match="row 2, column 'seen': '01/02/2024' is ambiguous"):
        read(text, FOLLOW_UP, DATED)
    assert [read(text, FOLLOW_UP, f"{DATED}dates: {order}")[0][0] for order in ("dmy", "mdy")] == [29, 1]


def test_years_have_365_and_a_quarter_days(read):
    assert read("seen,died,last\n2020-01-01,2024-01-01,", FOLLOW_UP, DATED.replace("days", "years"))[0][0] == 4


@pytest.mark.parametrize(
    ("dates", "message"),
    [
        ("13/01/2024,01/14/2024", "is not a date like"),
        ("2024-01-01,2024-02-30", "column 'died': '2024-02-30' is not a date"),
        ("13/01/24,14/01/24", "is not a date"),
        ("45000,45100", "is not a date"),
        ("2024-01-01,9999-12-31", "is not a date"),
        ("2024-01-02,2024-01-01", "from 'seen' to 'died', 'last' is a negative time"),
    ],
)
def test_bad_dates(read, dates, message):
    with pytest.raises(DataError, match=message):
        read(f"seen,died,last\n{dates},", FOLLOW_UP, DATED)


@pytest.mark.parametrize(
    ("layout", "message"),
    [
        ("columns: {agee: x}", "Did you mean 'age'"),
        ("columns: {sex: {codes: {1: male}}}", "no code 'male'"),
        ("columns: {age: {codes: {1: old}}}", "must lead to"),
        ("columns: {age: {from: a, to: b}}", "needs `from`, `to` and `unit`"),
        ("columns: {sex: {from: a, to: b, unit: days}}", "not a time or a number"),
        ("columns: {sex: {dated: a}}", "cannot be `dated`"),
        ("{absent: [age], columns: {age: x}}", "cannot be absent"),
        ("dates: DD/MM/YYYY", "dmy, mdy, ymd"),
        ("encoding: zip", "no encoding"),
        ("format: 2", "Upgrade"),
    ],
)
def test_bad_layouts(read, layout, message):
    with pytest.raises(InputError, match=message):
        read("sex,age\nF,1", PEOPLE, layout)
