"""SAS, Stata and SPSS files: value labels, dates and user-defined missing values."""

import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pyreadstat
import pytest

from coxveil_core.errors import DataError
from coxveil_core.study.dictionary import Category, Event, Number, Time
from coxveil_site.sources import Layout, infer_dictionary, read_table
from coxveil_site.sources.layout import Source

NA = np.nan
WRITERS = {"dta": pyreadstat.write_dta, "sav": pyreadstat.write_sav, "xpt": pyreadstat.write_xport}
SPAN = Layout(columns={"time": Source(start="start", to="stop", unit="days")})
SEX = {1: "Male", 2: "Female", 9: "Unknown"}
SCORE = {1: "0", 2: "1", 9: "2"}


@pytest.fixture
def write(tmp_path):
    def write(kind, columns, **metadata):
        WRITERS[kind](pd.DataFrame(columns), tmp_path / "north.data", **metadata)
        return tmp_path / "north.data"

    return write


def values(path, column, layout=None):
    return read_table(path, {"x": column}, layout or Layout()).columns["x"]


@pytest.mark.parametrize("kind", ["dta", "sav"])
@pytest.mark.parametrize(
    ("labels", "column", "source", "expected"),
    [
        (SEX, Category(("female", "male")), Source(), [1, 0, NA]),
        (SEX, Category(("female", "male", "unknown")), Source(), [1, 0, 2]),
        (SEX, Category((2, 1)), Source(), [1, 0, NA]),
        (SEX, Category((1, 2, 9)), Source(), [0, 1, 2]),
        (SEX, Category(("F", "M")), Source(codes={"1": "M", "2": "F", "9": None}), [1, 0, NA]),
        (SEX, Category(("F", "M")), Source(codes={"Male": "M", "Female": "F"}), [1, 0, NA]),
        (SEX, Category(("female", "male")), Source(missing=(1,)), [NA, 0, NA]),
        (SEX, Number(), Source(), [1, 2, NA]),
        ({1: "-", 2: "+"}, Number(), Source(), [1, 2, 9]),
        ({1: "Alive", 2: "Dead", 9: "Missing"}, Event(censored=1, event=2), Source(), [0, 1, NA]),
        ({1: "Alive", 2: "Dead", 9: "Missing"}, Event(censored="alive", event="dead"), Source(), [0, 1, NA]),
        (SCORE, Number(), Source(), [0, 1, 2]),
        (SCORE, Category((0, 1, 2, 9)), Source(), [0, 1, 2]),
    ],
)
def test_the_study_chooses_between_a_code_and_its_label(write, kind, labels, column, source, expected):
    path = write(kind, {"x": [1, 2, 9]}, variable_value_labels={"x": labels})
    np.testing.assert_array_equal(values(path, column, Layout(columns={"x": source})), expected)


@pytest.mark.parametrize(
    ("labels", "column", "message"),
    [
        ({1: "Male", 2: "Other"}, Category(("female", "male")), "row 2, column 'x': 'Other' is not a level"),
        ({1: "Male"}, Category(("female", "male")), "row 2, column 'x': '2' is not a level"),
        ({1: "0", 2: "1 or more"}, Number(), "row 2, column 'x': '1 or more' is not a number"),
    ],
)
def test_a_label_that_does_not_fit_is_quoted(write, labels, column, message):
    with pytest.raises(DataError, match=message):
        values(write("sav", {"x": [1, 2]}, variable_value_labels={"x": labels}), column)


def test_text_codes_have_labels_and_missing_values_in_spss(write):
    labels = {"x": {"f": "Female", "m": "Male"}}
    path = write("sav", {"x": ["m", "x", "f"], "y": 1}, variable_value_labels=labels, missing_ranges={"x": ["x"]})
    np.testing.assert_array_equal(values(path, Category(("Female", "Male"))), [1, NA, 0])


def test_without_a_study_a_fully_labelled_column_is_a_category(write):
    columns = {"time": [5, 6, 7], "status": [0, 1, 1], "sex": [1, 2, 1], "age": [61.5, 999, 70]}
    labels = {"status": {0: "Alive", 1: "Dead"}, "sex": SEX, "age": {999: "Unknown"}}
    path = write("sav", columns, variable_value_labels=labels)
    dictionary = infer_dictionary([path], "Surv(time, status) ~ sex + age")
    assert (dictionary["status"], dictionary["sex"]) == (Event(censored=0, event=1), Category(("Male", "Female")))
    np.testing.assert_array_equal(read_table(path, dictionary).columns["age"], [61.5, NA, 70])


@pytest.mark.parametrize(
    ("kind", "column", "metadata"),
    [
        ("sav", [1.5, -99, 997], {"missing_ranges": {"x": [-99, {"lo": 990, "hi": 999}]}}),
        ("dta", [1.5, "a", "z"], {"missing_user_values": {"x": ["a", "z"]}}),
    ],
)
def test_user_defined_missing_values(write, kind, column, metadata):
    np.testing.assert_array_equal(values(write(kind, {"x": column, "y": 1}, **metadata), Number()), [1.5, NA, NA])


@pytest.mark.parametrize(
    ("kind", "display", "stored"),
    [
        ("dta", "%tdDD/NN/CCYY", 21915),
        ("dta", "%tc", 21915.5 * 86_400_000),
        ("xpt", "DDMMYY10.", 21915),
        ("xpt", "E8601DT19.", 21915.5 * 86_400),
        ("sav", "EDATE10", 159_690 * 86_400),
    ],
)
def test_a_number_with_a_date_format_is_a_date(write, kind, display, stored):
    """Each stores 1 January 2020."""
    path = write(kind, {"start": [float(stored)], "stop": ["2020-01-31"]}, variable_format={"start": display})
    assert read_table(path, {"time": Time(99.0)}, SPAN).columns["time"].tolist() == [30]


def test_an_impossible_date_spoils_only_its_own_cell(write):
    path = write("dta", {"start": [0, 1e12], "stop": "1960-01-02", "x": [1, 2]}, variable_format={"start": "%td"})
    assert values(path, Number()).tolist() == [1, 2]
    with pytest.raises(DataError, match="row 2, column 'start'"):
        read_table(path, {"time": Time(99.0)}, SPAN)


@pytest.mark.parametrize("version", [114, 117, 118])
def test_single_precision_in_stata_keeps_its_decimals(tmp_path, version):
    pd.DataFrame({"x": np.float32([0.1])}).to_stata(tmp_path / "north.dta", version=version)
    assert values(tmp_path / "north.dta", Number()).tolist() == [0.1]


def test_sas_takes_its_labels_from_the_catalog_beside_it(tmp_path):
    """ReadStat's C library wrote these two files, which pyreadstat can only read. The second AGE is `.A`."""
    with zipfile.ZipFile(Path(__file__).with_name("sas.zip")) as archive:
        archive.extractall(tmp_path)
    sex, ward = Category(("Female", "Male")), Category(("Nord", "Süd"))
    table = read_table(
        tmp_path / "north.sas7bdat", {"time": Time(99.0), "sex": sex, "age": Number(), "ward": ward}, SPAN
    )
    np.testing.assert_array_equal(list(table.columns.values()), [[10, 30, 5], [0, 1, NA], [61.5, NA, 70], [1, 0, NA]])


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_was_cut_short_is_refused(write, kind):
    path = write(kind, {"x": np.arange(100.0)})
    path.write_bytes(path.read_bytes()[:-403])
    with pytest.raises(DataError, match="Export it again"):
        values(path, Number())


def test_a_second_data_set_in_a_transport_file_is_not_read_as_rows(write):
    path = write("xpt", {"x": [1.0]})
    path.write_bytes(path.read_bytes() + path.read_bytes()[240:])
    with pytest.raises(DataError, match="several SAS data sets"):
        values(path, Number())


def test_text_in_another_encoding_needs_the_layout(write):
    path, ward = write("xpt", {"x": ["Sud"]}), Category(("Süd",))
    path.write_bytes(path.read_bytes().replace(b"Sud", "Süd".encode("latin-1")))
    with pytest.raises(DataError, match="give its `encoding`"):
        values(path, ward)
    assert values(path, ward, Layout(encoding="windows-1252")).tolist() == [0]
