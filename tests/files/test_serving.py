"""A serving site reads each row from that row, the header and its layout alone."""

import csv
import io
import re
import shlex

import numpy as np
import openpyxl
import pytest
from click.testing import CliRunner

from coxveil.cli import main
from coxveil_core.errors import DataError
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_site.extract import Extract
from coxveil_site.policy import Allowance, Policy
from coxveil_site.sources import Layout, Source, numerals
from coxveil_site.sources.cells import Cells
from coxveil_site.sources.missing import Missing
from tests.support.neighbours import DICTIONARY, HEADER, ODD_TEXTS, assert_rows_are_read_alone, cohort


@pytest.fixture
def serve(tmp_path):
    def serve(content, dictionary=DICTIONARY, **layout):
        (tmp_path / "north.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        data = str(tmp_path / "north.csv")
        policy = Policy(dataset="north", data=data, layout=Layout(**layout), analysts="all", budget=Allowance(1.0))
        return Extract.read(policy, dictionary).table

    return serve


def written(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([HEADER, *rows])
    return text.getvalue()


def joined(rows, delimiter=","):
    """As a script writes that never quotes."""
    return "".join(delimiter.join(row) + "\n" for row in [HEADER, *rows])


STYLES = {
    "plain": (written, {}),
    "all quoted": (lambda rows: written(rows, quoting=csv.QUOTE_ALL), {}),
    "line breaks allowed": (written, {"multiline": True}),
    "never quoted": (joined, {}),
    "never quoted, line breaks allowed": (joined, {"multiline": True}),
    "tabs": (lambda rows: joined(rows, "\t"), {}),
    "semicolons": (lambda rows: written(rows, delimiter=";"), {"decimal": ","}),
    "spaces": (lambda rows: written(rows, delimiter=" ", quoting=csv.QUOTE_ALL), {"delimiter": " "}),
    "windows-1252 taken for UTF-8": (lambda rows: written(rows).encode("windows-1252", "replace"), {}),
    "UTF-16": (lambda rows: written(rows).encode("utf-16"), {"encoding": "utf-16"}),
}


@pytest.mark.slow
@pytest.mark.parametrize("style", STYLES)
def test_one_patient_changes_no_other(serve, style):
    write, layout = STYLES[style]
    assert_rows_are_read_alone(lambda rows: serve(write(rows), **layout), first_row=2)


@pytest.mark.slow
def test_one_patient_changes_no_other_below_a_title(serve):
    assert_rows_are_read_alone(lambda rows: serve("Export; ward 7\n\n" + joined(rows), header_row=3), first_row=4)


@pytest.mark.slow
@pytest.mark.parametrize(("dates", "pattern"), [(None, "2024-{:02}-{:02}"), ("dmy", "{:02}/{:02}/2024")])
def test_one_patient_changes_no_other_s_dates(serve, dates, pattern):
    rng = np.random.default_rng(1)
    rows = [
        [row[0], pattern.format(1, 1), pattern.format(*rng.integers(1, 13, 2)), *row[3:]] for row in cohort(rng, 10)
    ]
    dictionary = {"id": Identifier(), "days": Time(4000.0), "died": Event(0, 1)}
    columns = {"days": Source(start="time", to="status", unit="days"), "died": Source(dated="status")}
    odd = ("13/01/2024", "01/13/2024", "2024-01-31", "2 March 2024", "unknown", "")
    assert_rows_are_read_alone(
        lambda rows: serve(written(rows), dictionary, columns=columns, dates=dates), first_row=2, rows=rows, odd=odd
    )


def test_one_decimal_comma_does_not_multiply_the_rest(serve):
    text, dictionary = "creatinine\n" + "1.540\n" * 500, {"creatinine": Number()}
    assert set(serve(text, dictionary).columns["creatinine"]) == {1.54}
    with pytest.raises(DataError, match=r"row 502, column 'creatinine': '0,9'.*`decimal: \",\"`"):
        serve(text + '"0,9"\n', dictionary)


@pytest.mark.parametrize("multiline", [False, True])
@pytest.mark.parametrize("text", ['1,"a\n2,b\n3,c"\n', '1,"a\n2,b\n', '1,"a\n'])
def test_stray_quotes_swallow_no_row(serve, text, multiline):
    with pytest.raises(DataError, match="row 2: a quote opens"):
        serve("time,note\n" + text, {"time": Time(9.0)}, multiline=multiline)


def test_a_row_that_needs_the_slow_reader_changes_no_id(serve):
    text, dictionary = 'id,x\n "a",1\na,2\n"b"c,3\nbc,4\n', {"id": Identifier()}
    assert serve(text, dictionary).patient.tolist() == serve(text + " \n", dictionary).patient.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("mark", ".,")
def test_a_number_is_read_the_same_whatever_stands_beside_it(mark):
    rng = np.random.default_rng(0)
    texts = [*ODD_TEXTS, *("".join(rng.choice([*"0129.,+-eEx_ d"], rng.integers(1, 6))) for _ in range(1500))]
    together = numerals.read_numbers(Cells.from_texts(texts), mark, Missing()).values
    alone = [numerals.read_numbers(Cells.from_texts([text]), mark, Missing()).values[0] for text in texts]
    assert together.tobytes() == np.array(alone).tobytes()


def test_a_summary_is_refused_wherever_it_stands(serve):
    text, dictionary = "name,time\nAnn,1\nMax,2\nBo,3", {"time": Time(9.0)}
    with pytest.raises(DataError, match=re.escape("row 3: 'Max' marks a summary")):
        serve(text, dictionary)
    assert serve(text, dictionary, not_summaries=("Max",)).rows == 3


@pytest.mark.parametrize(
    "content",
    [
        "time;x\n1;0,5\n2;1,234",
        "time;x\n1;0.5\n2;1.234",
        "time,x,ü\n1,0.5,a\n2,1.234,b".encode("windows-1252"),
        "time\tx\n1\t0.5\n2\t1.234".encode("utf-16"),
        'time,x,note\n1,0.5,"a\nb"\n2,1.234,c',
        '"time" "x"\n"1" 1 0.5\n"2" 2 1.234',
        "time,x\n1,0.5,\n2,1.234,",
        "#No,Time,X\n#1,NUMBER,NUMBER\nno,time,x\n1,1,0.5\n2,2,1.234",
        'time,x\n"1,0",0.5\n2,1.234',
    ],
)
def test_a_refusal_names_the_command_that_writes_the_layout(serve, tmp_path, monkeypatch, content):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "STUDY").write_text("name: s\ncolumns: {time: {type: time, max: 9}, x: {type: number}}")
    dictionary = {"time": Time(9.0), "x": Number()}
    with pytest.raises(DataError) as refusal:
        serve(content, dictionary)
    command = shlex.split(re.search("`coxveil (check .*)`", str(refusal.value))[1])
    assert "guessed from the rows" in CliRunner().invoke(main, command[:-1]).stderr
    assert "Wrote" in CliRunner().invoke(main, command).stderr
    np.testing.assert_array_equal(list(serve(content, dictionary).columns.values()), [[1, 2], [0.5, 1.234]])
    assert CliRunner().invoke(main, command[:-1]).stderr == ""


def test_writing_a_layout_keeps_what_the_earlier_one_said(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    earlier = "# from the registry\ncolumns: {x: Wert}\n"
    (tmp_path / "study.yaml").write_text("name: s\ncolumns: {x: {type: number}}")
    (tmp_path / "north.csv").write_text("Wert;y\n0,5;1")
    (tmp_path / "north.layout.yaml").write_text(earlier)
    CliRunner().invoke(main, ["check", "north.csv", "--study", "study.yaml", "--write-layout"])
    assert (tmp_path / "north.layout.yaml").read_text() == "columns:\n  x: Wert\ndecimal: ','\n"
    assert (tmp_path / "north.layout.yaml.bak").read_text() == earlier


def test_a_patients_row_is_never_taken_for_the_header(serve):
    text = "age,status\n" + "61,alive\n" * 9 + "70,dead\n" + "62,alive\n" * 3
    with pytest.raises(DataError, match="has no column 'dead'"):
        serve(text, {"dead": Category(("dead", "alive"))})


def test_two_stray_quotes_swallow_no_row_even_if_it_has_no_number(serve):
    rows = "".join(f"P{number},dead,ok\n" for number in range(5))
    dictionary = {"id": Identifier(), "status": Category(("dead", "alive"))}
    with pytest.raises(DataError, match="row 2: a quote opens a value that takes in"):
        serve(f'id,status,note\nX,alive,"see\n{rows}X,alive,above"\n', dictionary, multiline=True)


def test_a_side_note_in_a_workbook_turns_no_other_row_into_a_ruled_line(serve):
    def rows(*extra):
        book, file = openpyxl.Workbook(), io.BytesIO()
        for row in ([None, "x"], [None, 3], [None, "-"], *extra):
            book.active.append(row)
        book.save(file)
        return serve(file.getvalue(), {"x": Number((0, 10))}).rows

    assert (rows(), rows(["note", 3])) == (2, 3)
