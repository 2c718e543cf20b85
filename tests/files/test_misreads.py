"""Files that could be read without an error, and wrongly."""

import numpy as np
import pandas as pd
import pytest

from coxveil import example
from coxveil.analyst.api.local import LocalSites
from coxveil_core.errors import DataError
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.loading import load_study
from coxveil_core.study.study import Study
from coxveil_site.sources import Layout, Source, infer_dictionary, read_table
from coxveil_site.sources.draft import draft_dictionary
from coxveil_site.sources.numerals import OTHER_MARK
from tests.support.neighbours import checked_and_served

FOLLOW_UP = {"time": Time(4000.0), "status": Event(0, 1)}
WITH_ID = {"id": Identifier(), **FOLLOW_UP}


@pytest.fixture
def file(tmp_path):
    def file(text, name="north.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return file


def warnings_of(data, columns=None, formula=None):
    said = []
    LocalSites(data, columns and Study(name="s", columns=columns), None, said.append).cohort(formula)
    return "\n".join(line for line in said if line.startswith("Warning"))


@pytest.mark.parametrize("word", ["unknown", "UNK", "?", "not recorded", "[Not Available]"])
@pytest.mark.parametrize("status", [Source(dated="died"), Source()])
def test_an_undated_death_is_not_censoring(file, word, status):
    path = file(f"seen,died,last,status\n2020-01-01,,2020-01-03,0\n2020-01-01,{word},2020-01-05,1")
    time = Source(start="seen", to=("died", "last"), unit="days")
    with pytest.raises(DataError, match=r"row 3, column 'died'.*event without a date"):
        read_table(path, FOLLOW_UP, Layout(columns={"time": time, "status": status}, missing=(word,)))


def test_a_layout_can_say_that_a_word_means_no_event(file):
    layout = Layout(columns={"status": Source(dated="died", missing=("unknown",))})
    table = read_table(file("time,died\n1,unknown\n2,2020-01-01\n3,[Not Applicable]"), FOLLOW_UP, layout)
    assert table.columns["status"].tolist() == [0, 1, 0]


@pytest.mark.parametrize("closing", ["Median", "MAX:", "Std. dev.", "Total (n = 2)", "Mittelwert", "Mean,1,1\nSD"])
def test_a_closing_summary_is_not_a_patient(file, closing):
    path = file(f"id,time,status\na,1,1\nb,3,0\n\n{closing},2,1\n")
    for read in (lambda: checked_and_served(path, WITH_ID), lambda: infer_dictionary([path])):
        with pytest.raises(DataError, match=r"row 5: .* marks a summary"):
            read()


def test_a_summary_s_word_above_other_patients_is_read_with_a_warning(file):
    path = file("name,time,status\nAnn,1,1\nMax,3,0\nBo,2,1")
    assert checked_and_served(path, FOLLOW_UP).rows == 3
    assert "row 3: it says 'Max'" in warnings_of(path.parent, FOLLOW_UP)


@pytest.mark.parametrize("label", ["Median", "Mean of all"])
def test_a_summary_s_label_may_be_an_id_in_any_column(file, label):
    path = file(f"time,status,id\n1,1,a\n3,0,b\n2,1,{label}")
    for columns in (WITH_ID, FOLLOW_UP):
        with pytest.raises(DataError, match=r"row 4: .* marks a summary"):
            read_table(path, columns)


def test_a_closing_label_elsewhere_or_in_a_frame_draws_a_warning(file):
    path = file("time,status,note\n1,1,\n3,0,\n2,1,Median")
    assert "row 4: it says 'Median'" in warnings_of(path.parent, FOLLOW_UP)
    assert "row 3: it says 'Median'" in warnings_of({"north": pd.read_csv(path)}, FOLLOW_UP)


def test_a_level_is_no_summary(file):
    assert read_table(file("surgery\nPartial\nTotal"), {"surgery": Category(("Partial", "Total"))}).rows == 2
    layout = Layout(columns={"stable": Source("response", codes={"SD": 1, "PD": 0})})
    assert read_table(file("response\nPD\nSD"), {"stable": Number()}, layout).rows == 2


@pytest.mark.parametrize(("title", "columns"), [("id", WITH_ID), ("Patient", FOLLOW_UP)])
def test_one_row_pasted_twice(file, title, columns):
    path = file(f"{title},time,status\na,1,1\nb,2,0\nc,2,0\nb,2,0")
    assert "row 5: it repeats row 3 in every column" in warnings_of(path.parent, columns)


def test_two_eyes_are_not_a_row_pasted_twice(file):
    assert not warnings_of(file("id,eye,time,status\na,left,1,1\na,right,1,1").parent, WITH_ID)


def test_without_an_id_only_a_repeated_block_is_doubted():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"time": rng.integers(1, 30, 2000), "status": rng.integers(2, size=2000)})
    assert not warnings_of({"north": frame, "sorted": frame.sort_values(["time", "status"])}, FOLLOW_UP)
    pasted = pd.concat([frame, frame[100:120]])
    assert "row 2001: it repeats row 101 in every column, and 19 more" in warnings_of({"north": pasted}, FOLLOW_UP)


@pytest.mark.parametrize(("start", "stop", "formula"), [("tstart", "tstop", None), ("a", "b", "Surv(a, b, e) ~ 1")])
def test_overlapping_intervals(file, start, stop, formula):
    columns = {"id": Identifier(), start: Time(20.0), stop: Time(20.0), "e": Event(0, 1)}
    text = f"id,{start},{stop},e\n1,5,9,1\n2,0,7,0\n1,0,5,0\n"
    assert not warnings_of(file(text).parent, columns, formula)
    assert "row 5: its time from" in warnings_of(file(text + "1,8,12,0").parent, columns, formula)


@pytest.mark.parametrize(
    ("name", "words", "sites"),
    [("a.dat", "is read as", 2), ("a.psv", "is read as", 2), ("a.json", "is left out", 1), ("a", "is left out", 1)],
)
def test_no_file_is_passed_over_in_silence(file, name, words, sites):
    file("time,status\n1,1")
    file("", "analysis.R")
    folder, said = file("time|status\n1|1", name).parent, []
    assert len(LocalSites(folder, Study(name="s", columns=FOLLOW_UP), None, said.append).cohort(None).tables) == sites
    assert len(said) == 1
    assert f"{name} {words}" in said[0]


@pytest.mark.parametrize("formula", [None, "Surv(time, status) ~ 1"])
@pytest.mark.parametrize(
    "above",
    ["#Time\tStatus\n#NUMBER\tSTRING\n#1\t1\ntime", "# one, two, three, four\n# by\tward\tand\tyear\ntime"],
)
def test_comments_above_the_header(file, above, formula):
    path = file(f"{above}\tstatus\n3\t1\n4\t0")
    columns = infer_dictionary([path], formula)
    assert checked_and_served(path, columns).columns["time"].tolist() == [3, 4]


def test_a_header_may_start_with_a_hash(file):
    path = file("# exported today\n#no,time,status\n1,3,1\n2,4,0")
    assert checked_and_served(path, infer_dictionary([path])).columns["time"].tolist() == [3, 4]


@pytest.mark.parametrize(
    ("values", "column"),
    [
        (["987", "1.420", "2.105"], Time(4000.0)),
        (["987", "1.420", "2.105"], Number()),
        (["987", "1.420", "2.105"], Number((0.0, 5000.0))),
        (["3.100", "1.420", "2.105"], Time(4000.0)),
        (["3.100", "1.420", "2.105"], Number((500.0, 6000.0))),
    ],
)
@pytest.mark.parametrize("mark", ".,")
def test_thousands_that_look_like_decimals(file, values, column, mark):
    path = file("a\tb\n" + "".join(f"{value}\t0.25\n" for value in values).replace(".", mark))
    columns = {"a": column, "b": Number()}
    with pytest.raises(DataError, match=r"column 'a'.*decimals or thousands"):
        checked_and_served(path, columns)
    layout = Layout(columns={"a": Source(decimal=OTHER_MARK[mark])}, decimal=mark)
    assert read_table(path, columns, layout).columns["a"][1] == 1420


def test_thousands_are_doubted_without_a_study_and_by_a_serving_site(file):
    path = file("time,status\n987,1\n1.420,0\n2.105,1")
    for read in (lambda: infer_dictionary([path], "Surv(time, status) ~ 1"), lambda: read_table(path, FOLLOW_UP)):
        with pytest.raises(DataError, match=r"row 3, column 'time'.*thousands"):
            read()


def test_one_half_day_does_not_prove_thousands_to_be_decimals(file):
    with pytest.raises(DataError, match="decimals or thousands"):
        checked_and_served(file("time,status\n987,1\n1.420,0\n2.105,1\n0.5,1"), FOLLOW_UP)


def test_years_with_three_decimals_are_not_doubted(file):
    path = file("time,status\n1.420,0\n2.105,1\n3,1")
    for columns in ({"time": Time(10.0)}, infer_dictionary([path], "Surv(time, status) ~ 1")):
        assert (
            read_table(path, columns).columns["time"][0] == checked_and_served(path, columns).columns["time"][0] == 1.42
        )


@pytest.mark.parametrize("delimiter", ",;")
def test_one_decimal_comma_does_not_outvote_many_points(file, delimiter):
    path = file('a,b\n1.540,1\n2.113,1\n"0#9",1\n'.replace(",", delimiter).replace("#", ","))
    with pytest.raises(DataError, match="row 4, column 'a': '0,9' has a decimal comma"):
        checked_and_served(path, {"a": Number()})


@pytest.mark.parametrize("reason", ["[Not Available]", "[Not Applicable]", "[Discrepancy]", "'--"])
def test_a_registry_s_placeholder_is_no_level(file, reason):
    path = file(f"t,e,score,stage\n1,1,{reason},{reason}\n2,1,0,I\n3,0,2,II")
    columns = infer_dictionary([path], "Surv(t, e) ~ factor(score) + stage")
    assert (columns["score"], columns["stage"]) == (Number(levels=(0, 2)), Category(("I", "II")))


def test_a_word_that_turns_a_score_into_a_category_is_named(file):
    path = file("t,e,score\n1,1,not done\n2,1,0\n3,0,2")
    assert "'not done' among its numbers" in warnings_of(path.parent, formula="Surv(t, e) ~ score")


def test_local_warns_of_what_check_would(file):
    path = file("time,status,age\n1,0,999\n2,0,50\n2.5,0,60" + "".join(f"\n{day},0,70" for day in range(9)))
    said = warnings_of(path.parent, {**FOLLOW_UP, "age": Number((18.0, 100.0))})
    assert all(words in said for words in ("north.csv: The column 'age' lies outside", "no events", "resolution"))


def test_a_tiny_site_without_events_and_a_coarse_grid_draw_no_warning(file):
    assert not warnings_of(file("time,status\n0.6,0\n1.2,0\n2,0").parent, FOLLOW_UP)


def test_the_example_draws_no_warning():
    assert not warnings_of(example.SITES, load_study(example.STUDY).columns)
    assert not warnings_of(example.SITES, formula="Surv(time, status) ~ IPI")


def test_a_draft_knows_clinical_columns(file):
    path = file("patient,days,status,protime,ascites,grade\nP1,400,1,12.2,0,1\nP2,4500,0,10.6,0,2\nP3,1012,1,12,0,3")
    columns, left_out = draft_dictionary({"north": path}, None, {})
    assert (columns["patient"], columns["days"], columns["protime"]) == (Identifier(), Time(5000), Number((10, 20)))
    assert (columns["ascites"], columns["grade"], left_out) == (Number((0, 1), (0, 1)), Number((1, 3)), [])
