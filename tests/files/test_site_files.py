"""One small cohort, written in the ways that hospitals export it."""

import re
import subprocess
import sys
import zipfile
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from coxveil_core.errors import DataError, InputError
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_site.sources import Layout, read_table, site_files, table_from_frame
from tests.support.neighbours import checked_and_served

NA = np.nan
DICTIONARY = {
    "time": Time(2000.0),
    "status": Event(censored=0, event=1),
    "weight_loss": Number(),
    "größe": Category(("klein", "groß")),
}
PLAIN = "time,status,weight_loss,größe\n0.5,1,-2.25,groß\n1200,0,,klein\n30,1,4,\n"
EXPECTED = [[0.5, 1200, 30], [1, 0, 1], [-2.25, NA, 4], [1, 0, NA]]
HEADER, *ROWS = PLAIN.splitlines()


@pytest.fixture
def read(tmp_path):
    def read(content, dictionary=DICTIONARY, **layout):
        (tmp_path / "north.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return checked_and_served(tmp_path / "north.csv", dictionary, Layout(**layout))

    return read


def assert_cohort(table):
    np.testing.assert_array_equal(list(table.columns.values()), EXPECTED)


def each_line(pattern):
    return "".join(pattern.format(line) + "\n" for line in PLAIN.splitlines())


EXPORTS = {
    "plain": PLAIN,
    "tabs": PLAIN.replace(",", "\t"),
    "bars": PLAIN.replace(",", "|"),
    "decimal commas": PLAIN.replace(",", ";").replace(".", ",").replace(";1;", ";1,0;"),
    "quoted": "\n".join('"' + line.replace(",", '","') + '"' for line in PLAIN.splitlines()),
    "spaced and quoted": "\n".join('"' + line.replace(",", '", "') + '"' for line in PLAIN.splitlines()),
    "windows": PLAIN.replace("\n", "\r\n").encode("windows-1252") + b"\x1a",
    "old mac": PLAIN.replace("\n", "\r"),
    **{name: PLAIN.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")},
    "decomposed accents": PLAIN.replace("ö", "o\u0308"),
    "titles": "sep=,\nExport; ward 7\nstatus,final\n\n" + PLAIN,
    "blank rows": "\n".join([HEADER, "", ROWS[0], "   ", ROWS[1], ",,,", ROWS[2], "", ""]),
    "ruled line": "\n".join([HEADER, "----,---,-,-", *ROWS]),
    "case and spaces": PLAIN.upper().replace(",", " ,\u00a0").replace("_", " "),
    "trailing separator": each_line("{},"),
    "trailing separator below the header": HEADER + "\n" + ",\n".join(ROWS) + ",",
    "other columns": each_line('x,"a note\non two lines",{},x'),
    "missing spelled out": PLAIN.replace("0,,", "0,#N/A,").replace("4,\n", "4,Unknown\n"),
    "other numerals": PLAIN.replace("0.5", "5E-1").replace("-2", "−2").replace("1200", "1 200").replace("30", "３０"),
    "thousands": PLAIN.replace("1200", '"1,200"'),
    "R's write.table": '"time" "status" "weight_loss" "größe" "note"\n"1" 0.5 1 -2.25 "groß" "a 5\\" nail"\n'
    '"2" 1200 0 NA "klein" "b c"\n"7" 30 1 4 NA ""\n',
    "row names between tabs": "\n".join([HEADER, *(f"r{n},{row}" for n, row in enumerate(ROWS))]).replace(",", "\t"),
    "row names between commas": "\n".join([HEADER, *(f"{n},{row}" for n, row in enumerate(ROWS))]),
    "aligned": "A table of three\n time status weight_loss größe\n  0.5 1 -2.25  groß \n 1200 0    NA klein\n30 1 4 NA",
    "a long note": PLAIN.replace("\n", ",note\n").replace("groß,note", 'groß,"' + "one, two\n" * 20_000 + '"'),
    "a long note on one line": "\n \n".join(PLAIN.splitlines()).replace("\n \n", ',"' + "x " * 90_000 + '"\n \n')
    + ",x",
    "true and false": PLAIN.replace(",1,", ",TRUE,").replace(",0,", ",false,"),
}


@pytest.mark.slow
@pytest.mark.parametrize("export", EXPORTS)
def test_exports_read_the_same(read, export):
    assert_cohort(read(EXPORTS[export]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1200,0", "1200,2", "north.csv, row 3, column 'status': '2' is not an event code"),
        (
            "klein\n",
            "mittel\n",
            "row 3, column 'größe': 'mittel' is not a level of the study, which has 'klein', 'groß'",
        ),
        ("klein\n", "None\n", "'None' is not a level"),
        ("30,", "-30,", "row 4, column 'time': '-30' is a negative time"),
        ("1200", "2001", "row 3, column 'time': '2001' is past the study's `max` of 2000"),
        (",4,", ",<4,", "row 4, column 'weight_loss': '<4' is not a number"),
        (",4,", ",10³,", "is not a number"),
        (",4,", ",1_0,", "is not a number"),
        (",4,", ",-Inf,", "'-Inf' is infinite"),
        (",4,", ",1e999,", "is infinite"),
        (",4,", ',"4,5",', "does not fit the column's decimal point"),
        ("weight_loss", "weightloss", "has no column 'weight_loss'"),
        ("weight_loss", "time", "columns 1 and 3 are both headed 'time'"),
        ("30,1,4,", "30,1", "row 4: it has 2 fields, but the header has 4"),
        ("30,1,4,", "30,1,4,5,", "row 4: it has 5 fields, but the header has 4"),
        ("groß\n", '"groß\n', "row 2: a quote opens a value"),
        ("\n30,", "\n\n \nx,", "row 6, column 'time'"),
        (PLAIN, HEADER, "a header but no rows"),
        (PLAIN, "\n", "is empty"),
        (PLAIN, "PK\x03\x04", "not a readable xlsx"),
        (PLAIN, "PAR1\x15", "not a readable Parquet"),
        (PLAIN, "%PDF-1.7", "is a PDF"),
    ],
    ids=lambda text: text[:20],
)
def test_faults_are_named(read, old, new, message):
    with pytest.raises(DataError, match=re.escape(message)):
        read(PLAIN.replace(old, new))


def test_every_faulty_column_is_reported_at_once(read):
    with pytest.raises(DataError, match=r"(?s)row 2, column 'time'.*1 more bad row.*row 3, column 'status'"):
        read(f"{HEADER}\nx,1,1,\ny,7,1,")


def test_a_stray_quote_in_an_unread_column_does_not_swallow_rows(read):
    with pytest.raises(DataError, match="row 2: a quote"):
        read('time,note\n1,"5 inch\n2,fine\n3,"fine"\n', {"time": Time(9.0)})


def test_a_decimal_comma_in_every_row_is_not_taken_for_row_names(read):
    with pytest.raises(DataError, match=r"row 2: it has 3 fields.*`row_names: true`"):
        read("a,b\n30,1,5\n12,2,25", TWO)


def test_a_row_of_totals_is_not_a_patient(read):
    with pytest.raises(DataError, match="row 4: 'Total' marks a summary"):
        read("name,time\nA,1\nB,2\nTotal,3", {"time": Time(9.0)})


@pytest.mark.parametrize("encoding", ["utf-8", "windows-1252"])
@pytest.mark.parametrize("level", ["€", "Ñ", "²"])
def test_one_accent_far_down_a_table_settles_its_encoding(read, level, encoding):
    table = read(("g|x\n" + "a|1\n" * 60_000 + f"{level}|1\n").encode(encoding), {"g": Category(("a", level))})
    assert table.columns["g"][-1] == 1


def test_times_off_the_grid_are_kept(read):
    assert read("time\n0.37", {"time": Time(9.0)}).columns["time"].tolist() == [0.37]


def test_a_level_outranks_the_spellings_of_missing(read):
    table = read("g\nNA\n-\n+\nN/A\na\nA", {"g": Category(("NA", "-", "+", "a", "A"))})
    np.testing.assert_array_equal(table.columns["g"], [0, 1, 2, NA, 3, 4])


TWO = {"a": Number(), "b": Number()}


@pytest.mark.parametrize(
    ("text", "layout", "value"),
    [
        ("a,b\n1.234,1", {}, 1.234),
        ("a;b\n1.234;0.5", {}, 1.234),
        ("a;b\n1,234;0,5", {}, 1.234),
        ("a;b\n0,234;1", {}, 0.234),
        ("a;b\n1.234;1\n2,5;1", {}, 1234),
        ("a;b\n1.234.567;1", {}, 1234567),
        ("a;b\n1.234,567;1", {}, 1234.567),
        ("a;b\n1'234.5;1", {}, 1234.5),
        ("a;b\n1.234;1", {"decimal": ","}, 1234),
        ("a;b\n1,234;1", {"decimal": ","}, 1.234),
    ],
)
def test_decimal_marks_that_can_be_known(read, text, layout, value):
    assert read(text, TWO, **layout).columns["a"][0] == value


@pytest.mark.parametrize(
    "text",
    ["a;b\n1.234;1", "a\tb\n1,234\t1", 'a,b\n"1,234",1', "a;b\n1.234;0,5", 'a,b\n1.234,"0,5"', "a;b\n1.234;1\n1,234;1"],
)
def test_decimal_marks_that_cannot(read, text):
    with pytest.raises(DataError, match=r"row 2, column 'a'.* is ambiguous.*`decimal"):
        read(text, TWO)


def test_ids_number_the_patients(read):
    table = read("id,a\n007,1\n7,2\n 007 ,3", {"id": Identifier(), "a": Number()})
    assert (table.patient.tolist(), list(table.columns)) == ([0, 1, 0], ["a"])


@pytest.mark.parametrize(("value", "message"), [("", "is no id"), ("NA", "is no id"), ("1.23E+15", "has rounded")])
def test_unusable_ids(read, value, message):
    with pytest.raises(DataError, match=f"row 3, column 'id'.*{message}"):
        read(f"id,a\n1,1\n{value},2", {"id": Identifier(), "a": Number()})


def cohort_frame():
    return pd.DataFrame(
        {"time": [0.5, 1200, 30], "status": [1, 0, 1], "weight_loss": [-2.25, NA, 4], "größe": ["groß", "klein", None]}
    )


FRAMES = {
    "plain": lambda frame: frame,
    "nullable": lambda frame: frame.convert_dtypes(),
    "objects": lambda frame: frame.astype(object),
    "compact": lambda frame: frame.astype({"time": "float32", "status": bool, "größe": "category"}),
    "float codes": lambda frame: frame.astype({"status": float}),
    "indexed": lambda frame: frame.set_index("time"),
}


@pytest.mark.parametrize("form", FRAMES)
def test_frames_and_parquet(tmp_path, form):
    frame = FRAMES[form](cohort_frame())
    assert_cohort(table_from_frame(frame, DICTIONARY, "north"))
    frame.to_parquet(tmp_path / "north.parquet")
    assert_cohort(read_table(tmp_path / "north.parquet", DICTIONARY))


def test_single_precision_keeps_its_decimals():
    assert table_from_frame(pd.DataFrame({"a": np.float32([0.1])}), {"a": Number()}, "x").columns["a"][0] == 0.1


def test_durations_are_not_read_as_nanoseconds():
    with pytest.raises(DataError, match=r"north, row 1, column 'a'.*not a number"):
        table_from_frame(pd.DataFrame({"a": [timedelta(days=3)]}), {"a": Number()}, "north")


def workbook(path, **sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


CELLS = [["Export"], [], HEADER.split(","), [0.5, 1, "-2,25", "groß"], [], [1200, "0", "NA", "klein"], ["30", 1.0, 4]]


def test_the_table_is_found_in_a_workbook(tmp_path):
    assert_cohort(
        checked_and_served(workbook(tmp_path / "north.xlsx", notes=[["time", "in days"]], data=CELLS), DICTIONARY)
    )


def test_two_sheets_that_fit_need_a_choice(tmp_path):
    path = workbook(tmp_path / "north.xlsx", old=CELLS[:4], new=CELLS)
    with pytest.raises(DataError, match="'old', 'new' all fit"):
        read_table(path, DICTIONARY)
    assert_cohort(checked_and_served(path, DICTIONARY, Layout(sheet="new")))


def test_a_formula_is_read_by_its_stored_result_and_refused_without_one(tmp_path):
    path = workbook(tmp_path / "north.xlsx", data=[["a", "b"], [1, "=A2+1"]])
    with pytest.raises(DataError, match=r"row 2, column 'b'.*never calculated"):
        read_table(path, TWO)
    with zipfile.ZipFile(path) as old, zipfile.ZipFile(tmp_path / "saved.xlsx", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb"</f><v ?(/>|></v>)", b"</f><v>2</v>", old.read(name)))
    assert read_table(tmp_path / "saved.xlsx", TWO).columns["b"].tolist() == [2]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=80)
@given(st.lists(st.tuples(st.integers(0, len(PLAIN)), st.sampled_from([*b'",;\n\r\0.-e ', 0x81, 0xC3, 0xFF]))))
def test_a_damaged_file_is_read_or_refused(tmp_path_factory, damage):
    data = bytearray(PLAIN.encode())
    for position, byte in damage:
        data[position] = byte
    path = tmp_path_factory.getbasetemp() / "damaged.csv"
    path.write_bytes(data)
    try:
        table = checked_and_served(path, DICTIONARY)
    except DataError as error:
        assert "damaged.csv" in str(error)
    else:
        assert all(len(values) == table.rows for values in table.columns.values())


def test_reading_text_does_not_import_pandas():
    script = (
        "import sys; from coxveil import example; from coxveil_site.sources import *;"
        "[read_table(path, infer_dictionary([path])) for path in site_files(example.SITES).values()];"
        "sys.exit('pandas' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_sites_are_named_after_their_files(tmp_path):
    for name in (
        "Zürich (USZ).CSV",
        "b_2.xlsx",
        "北京.parquet",
        ".hidden.csv",
        "~$b_2.xlsx",
        "README.txt",
        "study.yaml",
    ):
        (tmp_path / name).touch()
    first, second, third = site_files(tmp_path)
    assert (first, second[:5], third) == ("b-2", "site-", "zurich-usz")


@pytest.mark.parametrize(
    ("names", "message"),
    [([], "no data file"), (["a.csv", "A.xlsx"], "both be the site"), (["a.csv", "b.xls"], "b.xls")],
)
def test_unusable_folders(tmp_path, names, message):
    for name in names:
        (tmp_path / name).touch()
    with pytest.raises(InputError, match=message):
        site_files(tmp_path)
