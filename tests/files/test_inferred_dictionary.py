"""Columns inferred from files, and the commands `check` and `study draft`."""

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from coxveil import Federation, example
from coxveil.cli import main
from coxveil.operator.enrolment.development import DevelopmentFederation, Settings
from coxveil_core.errors import DataError
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.loading import load_study
from coxveil_core.study.model import ModelSpec, parse_model
from coxveil_site.sources import examine, infer_dictionary, read_table, site_files, table_from_frame


def infer(formula="Surv(a, b) ~ 1", **columns):
    rows = len(next(iter(columns.values())))
    return infer_dictionary([pd.DataFrame({"a": range(rows), "b": 1, **columns})], formula)


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_the_example_is_inferred_from_names_alone():
    columns = infer_dictionary(site_files(example.SITES))
    assert (columns["time"], columns["status"]) == (Time(22.0, 0.1), Event(censored=0, event=1))
    assert (columns["BMP6"], columns["IPI"]) == (Number(), Category(("High", "Low", "Medium")))


def test_the_formula_gives_columns_their_types():
    columns = infer(
        "Surv(start, a, b) ~ status + strata(ward) + factor(grade) + cluster(who)",
        **{"start": [0, 0, 0], "status": [0, 1, 0], "ward": [10, 9, 10], "grade": [1.5, 2, None], "who": [7, 7, 8]},
    )
    assert [type(columns[name]) for name in ("start", "a", "b", "status", "who")] == [
        Time,
        Time,
        Event,
        Number,
        Identifier,
    ]
    assert (columns["ward"].levels, columns["grade"].levels) == ((9, 10), (1.5, 2))


@pytest.mark.parametrize(
    ("values", "codes"), [([0, 1], (0, 1)), ([1, 1], (0, 1)), ([2, 1], (1, 2)), ([True, False], (False, True))]
)
def test_status_follows_rs_rule(values, codes):
    assert infer(b=values)["b"].codes == codes


@pytest.mark.parametrize("values", [["dead", "alive"], [0, 1, 2]])
def test_other_codes_need_the_event_named(values):
    with pytest.raises(DataError, match="Name the event"):
        infer(b=values)
    formula = f"Surv(a, b == {values[0]!r}) ~ 1"
    columns = infer(formula, b=values)
    (cause,) = parse_model(ModelSpec(formula), columns).outcomes
    assert columns["b"].codes[cause] == values[0]


@pytest.mark.parametrize("event", ["b > 0", "b != 0", "b %in% 1:2"])
@pytest.mark.parametrize("values", [[0, 1, 2], [1, 2, 2]])
def test_several_codes_may_be_the_event(event, values):
    formula = f"Surv(a, {event}) ~ 1"
    columns = infer(formula, b=values)
    assert [columns["b"].codes[cause] for cause in parse_model(ModelSpec(formula), columns).outcomes] == [1, 2]


def test_a_status_made_a_factor_has_censoring_first():
    found = infer("Surv(a, factor(b)) ~ 1", b=["relapse", "alive", "dead"])["b"]
    assert found == Event("alive", causes={"dead": "dead", "relapse": "relapse"})


def test_the_columns_of_a_sum_of_times_keep_their_own_scales():
    columns = infer("Surv(age, age + (a + lag) / 365.25, b) ~ 1", age=[50.5, 61, 70], lag=[-5, 0, 3])
    assert (columns["age"], columns["a"], type(columns["lag"])) == (Time(70.0, 0.1), Time(2.0), Number)


def test_a_number_stays_one_outside_the_term_that_makes_it_a_factor():
    formula = "Surv(a, b) ~ age + age:stage + strata(stage)"
    model = parse_model(ModelSpec(formula, where="stage > 1"), infer(formula, age=range(40, 64), stage=[1, 2, 3] * 8))
    assert (model.terms, model.strata) == (("age", "age:stage"), ("stage=1", "stage=2", "stage=3"))


def test_a_factor_may_have_a_word_among_its_numbers():
    assert infer("Surv(a, b) ~ strata(ward)", ward=[*map(str, range(20)), "ICU"])["ward"].levels[-1] == "ICU"


def test_a_frame_s_types_are_taken_at_their_word():
    columns = infer("Surv(a, b) ~ stage + g", stage=["9", "10", "9"], g=["AA", "Aa", "aa"])
    assert (columns["stage"], columns["g"]) == (Category(("10", "9")), Category(("aa", "Aa", "AA")))
    with pytest.raises(DataError, match="holds dates"):
        infer("Surv(a, b) ~ seen", seen=pd.to_datetime(["2020-01-03", "2020-01-04"]))


def test_spellings_that_a_file_s_levels_merge_are_named(tmp_path):
    (tmp_path / "a.csv").write_text("time,status,g\n1,1,AA\n2,1,bb\n3,1,AA\n4,0,Aa\n5,1,bb")
    assert "is read with 'Aa' as 'AA'" in run("fit", "Surv(time, status) ~ g", "--local", tmp_path).stderr


@pytest.mark.parametrize("unit", [365.25, 30.4375, None])
def test_times_on_no_decimal_grid_still_give_their_curves(unit):
    days = np.random.default_rng(0).integers(1, 900, 200)
    times = days / unit if unit else np.sqrt(days) / 10
    frame = pd.DataFrame({"time": times, "status": 1, "arm": np.arange(200) % 2 + 1})
    with Federation.local({"north": frame}) as federation:
        curves = federation.km("Surv(time, status) ~ arm")
    assert curves.values.rounded_up_to == (None if unit else 1e-4)
    assert ("rounded up" in str(curves)) == (unit is None)
    for arm, found in frame.groupby("arm")["time"]:
        assert curves.medians[f"arm={arm}"].estimate == pytest.approx(found.median(), abs=1e-9 if unit else 1e-4)


def test_a_grid_is_never_too_fine_to_use():
    assert infer(a=[0.001, 1500.25, 3000])["a"] == Time(3000, 0.1, round_up=True)


def test_events_at_a_whole_year_count_in_its_prediction():
    months = np.arange(1, 38)
    frames = [pd.DataFrame({"time": months / unit, "status": 1, "x": months % 5}) for unit in (1, 12)]
    survival = []
    for frame, time in zip(frames, (36, 3), strict=True):
        with Federation.local({"north": frame}) as federation:
            fit = federation.fit("Surv(time, status) ~ x", pooled=True, predict={"x": 1}, times=[time])
        survival.append(fit.survival["survival"].item())
    assert survival[1] == pytest.approx(survival[0])


def test_a_value_outside_a_number_s_levels_is_refused():
    with pytest.raises(DataError, match="row 2, column 'grade': '4' is not among the study's `levels`"):
        table_from_frame(pd.DataFrame({"grade": [1, 4, None]}), {"grade": Number(levels=(1, 2, 3))}, "north")


def test_levels_sort_as_in_r():
    levels = ("<=20", ">50", "10", "20-50", "9", "autosomal", "élevé", "Faible", "X-linked")
    assert infer(g=levels[::-1])["g"].levels == levels


def test_ordered_and_logical_columns():
    columns = infer(g=pd.Categorical(["high", "low"], ["low", "high"]), flag=[True, False])
    assert (columns["g"].levels, columns["flag"].labels) == (("low", "high"), ("FALSE", "TRUE"))


def test_a_typing_mistake_does_not_turn_a_number_into_a_category():
    ages = [*map(str, range(40, 60)), "6O"]
    with pytest.raises(DataError, match="row 21, column 'age': '6O' is not a number"):
        infer("Surv(a, b) ~ age", age=ages)
    assert "age" not in infer(age=ages)


def test_files_in_different_styles_share_one_dictionary(tmp_path):
    (tmp_path / "a.csv").write_text(
        "Export\n\nTime;Status;Dose;Arm;Only here\n0,5;1;1,234;low;1\n2;0;2;LOW;1\n3;0;2;low;1"
    )
    (tmp_path / "b.csv").write_text("time,status,dose,arm\n1,1,2,high")
    for formula, names in ((None, "Time Status Dose Arm"), ("Surv(time, status) ~ dose", "Arm dose time status")):
        columns = infer_dictionary(site_files(tmp_path), formula)
        assert (set(columns), columns["Arm"].levels) == (set(names.split()), ("high", "low"))
    assert examine(tmp_path / "a.csv", columns).table.columns["dose"][0] == 1.234
    with pytest.raises(DataError, match=r"b\.csv has no column 'Only here'"):
        infer_dictionary(site_files(tmp_path), "Surv(time, status) ~ `Only here`")


def test_check_describes_a_valid_file():
    result = run("check", example.SITES / "abc.csv", "--study", example.STUDY)
    assert (result.exit_code, result.stderr) == (0, "")
    assert "71 rows" in result.stdout
    assert "4  Low: 20, Medium: 35, High: 12" in result.stdout


def test_check_takes_an_invitation_or_a_study_s_name(tmp_path):
    federation = DevelopmentFederation(tmp_path)
    study, home = federation.create(Settings()), federation.home("abc")
    for choice in (federation.coordinator.invitations(study) / "abc.yaml", study.name):
        assert "71 rows" in run("check", home.policy_path, "--study", choice, "--home", home.path).stdout


def test_check_names_a_fault_and_warns_of_doubts(tmp_path):
    data, layout = tmp_path / "north.csv", tmp_path / "layout.yaml"
    data.write_text("time,status,GCB_sig,LN_sig,Prolif_sig,BMP6,MHC2_sig\n0.25,0,999,0,0,0,0")
    refused = run("check", data, "--study", example.STUDY)
    assert refused.exit_code == 1
    assert "no column 'IPI'" in refused.stderr
    layout.write_text("absent: [IPI]")
    accepted = run("check", data, "--study", example.STUDY, "--layout", layout)
    assert accepted.exit_code == 0
    for doubt in ("resolution", "no events", "'GCB_sig' lies outside", "'IPI' has no values"):
        assert doubt in accepted.stderr


def test_a_draft_fits_its_sample_warns_and_leaves_out_names(tmp_path):
    data, study = tmp_path / "north.csv", tmp_path / "study.yaml"
    data.write_text("id,name,time,status,age,smoker\n1,Ann,12,1,43,no\n2,Bo,340,0,67,yes\n3,Cy,5,1,55,no")
    result = run("study", "draft", data, "--output", study)
    assert "must not come from private rows" in result.stderr
    assert "Ann" not in study.read_text()
    columns = load_study(study).columns
    assert (columns["age"], columns["time"], columns["smoker"].levels) == (Number((40, 70)), Time(400), ("no", "yes"))
    assert read_table(data, columns).patients == 3
    assert "already exists" in run("study", "draft", data, "--output", study).stderr
