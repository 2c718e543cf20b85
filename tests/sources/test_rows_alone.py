"""In no source do one patient's rows change how another's are read. Text files have a test of their own."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from coxveil_site.sources import Layout, read_table
from tests.support.neighbours import DICTIONARY, HEADER, ODD_TEXTS, assert_rows_are_read_alone, cohort
from tests.support.sources import KINDS, save

NUMBERS = ["time", "status", "creatinine"]
ODD_NUMBERS = (None, np.nan, -1, 0, 0.5, 1, 2, 1540, 1e-30, 1e30)
XML_TEXTS = tuple(text for text in ODD_TEXTS if text != "\x1a")
NOT_TEXT = [kind for kind in KINDS if kind != "csv"]


@pytest.fixture
def check(kind, tmp_path, request):
    def check(frame_of, **options):
        def serve(rows):
            return read_table(save(frame_of(rows), kind, tmp_path, request), DICTIONARY, Layout(decimal="."))

        assert_rows_are_read_alone(serve, first_row=2 if kind == "xlsx" else 1, trials=20, **options)

    return check


def as_given(rows):
    return pd.DataFrame(rows, columns=HEADER, dtype=object)


def numeric_rows():
    return [[row[0], int(row[1]), int(row[2]), float(row[3]), *row[4:]] for row in cohort(np.random.default_rng(1))]


@pytest.mark.parametrize("kind", NOT_TEXT)
def test_columns_of_text(check):
    check(as_given, odd=XML_TEXTS)


@pytest.mark.parametrize("kind", ["xlsx", "sqlite"])
def test_cells_that_each_have_a_type(check):
    check(as_given, rows=numeric_rows(), odd=(*XML_TEXTS, *ODD_NUMBERS * 4))


@pytest.mark.parametrize("kind", NOT_TEXT)
def test_columns_of_numbers(check, kind):
    """Where a format has long integers, the ids differ by less than a float could show."""
    long = kind in ("parquet", "sqlite", "postgres")
    ids = {name: (2**60 if long else 10**12) + n for n, name in enumerate(["new", *(f"p{n}" for n in range(12))])}

    def frame_of(rows):
        frame = as_given(rows).astype(dict.fromkeys(NUMBERS, float) | {"arm": str, "note": str})
        return frame.assign(id=pd.array([ids.get(row[0]) for row in rows], "Int64" if long else float))

    check(frame_of, rows=numeric_rows(), odd=ODD_NUMBERS)


@pytest.mark.parametrize("write", [pyreadstat.write_dta, pyreadstat.write_sav])
def test_labelled_codes(tmp_path, write):
    labels = {"arm": {1: "B", 2: "A"}, "status": {0: "Alive", 1: "Dead"}, "creatinine": {1540: "Unknown"}}

    def serve(rows):
        frame = as_given(rows).astype(dict.fromkeys([*NUMBERS, "arm"], float) | {"id": str, "note": str})
        write(frame, tmp_path / "north", variable_value_labels=labels)
        return read_table(tmp_path / "north", DICTIONARY, Layout())

    rows = [[*row[:4], 1 + index % 2, row[5]] for index, row in enumerate(numeric_rows())]
    assert_rows_are_read_alone(serve, first_row=1, rows=rows, odd=ODD_NUMBERS, trials=20)
