"""Exact curves against R's answers, which survfit.R stored."""

import json
from pathlib import Path

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from coxveil_core.analyses.curves.analysis import KM
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.model import ModelSpec
from tests.support.dealing import deal, run

R = json.loads(Path(__file__).with_name("survfit.json").read_text())
RESOLUTIONS = {"tied": 1, "edges": 1, "tenths": 0.1, "visits": 0.1, "untied": 0.001}


def dictionary(resolution=1.0, horizon=10, **grid):
    return {
        "id": Identifier(),
        "start": Time(horizon, resolution),
        "time": Time(horizon, resolution, **grid),
        "status": Event(0, 1),
        "cause": Event(0, causes={"relapse": 1, "death": 2}),
        "arm": Category(("a", "b", "c")),
        "sex": Category(("f", "m")),
        "age": Number((30, 80)),
        "w": Number(),
        "k": Number((1, 3)),
    }


def cohort(name):
    """R counts a factor's levels from 1."""
    columns = R["cohorts"][name].items()
    return {key: np.array(values, float) - (key in ("arm", "sex")) for key, values in columns if key[0] != "_"}


def km(formula, columns, study=None, sites=None, *, weights=None, where=None, **options):
    options = CurveOptions(model=ModelSpec(formula, weights, where), **options)
    return run(KM, options, study or dictionary(), deal(columns, sites))


def assert_same(ours, theirs, what):
    np.testing.assert_allclose(np.array(ours, float), np.array(theirs, float), rtol=1e-6, atol=1e-7, err_msg=what)


@pytest.mark.parametrize("case", R["cases"], ids=lambda case: f"{case['cohort']}: {case['formula']}")
def test_curves_and_tests_match_r(case):
    options = {key: case[key] for key in ("weights", "where", "interval", "level") if key in case}
    result = km(case["formula"], cohort(case["cohort"]), dictionary(RESOLUTIONS[case["cohort"]]), **options)
    for curve, theirs in zip(result.curves, case["curves"], strict=True):
        # For a patient with several rows, R lists only the time at which the last one ends.
        shared = np.isin(curve.time, theirs["time"])
        assert shared.all() or case["cohort"] == "visits"
        for key in ("time", "at_risk", "n_event"):
            assert_same(np.array(getattr(curve, key))[shared], theirs[key], key)
        for key in ("estimate", "se", "ci_low", "ci_high"):
            states = [getattr(band, key) for band in (curve.survival, *curve.incidence.values())]
            assert_same(np.array(states)[:, shared], theirs[key], key)
        if theirs["median"]:
            assert_same(msgspec.structs.astuple(curve.median), theirs["median"], "median")
    for ours, theirs in zip(result.log_rank, case["tests"], strict=True):
        found = {"statistic": ours.test.statistic, "p": ours.test.p, "expected": ours.expected}
        for key, value in theirs.items():
            assert_same(found[key], value, key)


@settings(derandomize=True, max_examples=40, deadline=None)
@given(
    st.lists(st.integers(0, 2), min_size=70, max_size=70),
    st.sampled_from(["Surv(time, status) ~ arm", "Surv(start, time, cause) ~ sex"]),
)
def test_the_answer_is_the_same_however_patients_are_dealt(sites, formula):
    dealt, pooled = (km(formula, cohort("tied"), sites=each) for each in (sites, [0] * 70))
    assert (dealt.log_rank, dealt.n, dealt.left_out) == (pooled.log_rank, pooled.n, pooled.left_out)
    for ours, theirs in zip(dealt.curves, pooled.curves, strict=True):
        assert (ours.time, ours.at_risk, ours.survival.estimate) == (
            theirs.time,
            theirs.at_risk,
            theirs.survival.estimate,
        )
        assert_same(ours.survival.se, theirs.survival.se, "se")


def test_numbers_at_risk_and_rows_left_out():
    columns = cohort("tied")
    result = km("Surv(time, status) ~ arm", columns, times=(0, 2.5, 4, 10))
    assert result.left_out["missing value"] == 2
    for arm, curve in enumerate(result.curves):
        times = columns["time"][columns["arm"] == arm]
        assert curve.risk_table == [(times >= time).sum() for time in result.risk_times]
        assert curve.n == len(times) == sum(curve.n_event) + sum(curve.n_censored)


def test_a_number_is_cut_into_groups():
    columns = cohort("tied")
    cut, logical = (
        km("Surv(time, status) ~ age", columns, cuts={"age": (55,)}),
        km("Surv(time, status) ~ I(age > 55)", columns),
    )
    assert [curve.group for curve in cut.curves] == ["age<=55", "age>55"]
    assert [curve.survival for curve in cut.curves] == [curve.survival for curve in logical.curves]
    assert [curve.n for curve in km("Surv(time, status) ~ k", columns).curves] == np.bincount(columns["k"].astype(int))[
        1:
    ].tolist()


def test_times_off_the_grid_are_refused_unless_they_round_up():
    columns = cohort("tenths")
    with pytest.raises(AnalysisError, match=r"not on the study's time grid.*`resolution: 0.1`.*round_up"):
        km("Surv(time, status) ~ sex", columns)
    rounded = km("Surv(time, status) ~ sex", columns, dictionary(round_up=True))
    on_the_grid = km("Surv(time, status) ~ sex", columns | {"time": np.ceil(columns["time"])})
    assert rounded == replace(on_the_grid, rounded_up_to=1)


def test_censoring_may_be_the_event_and_times_may_change_their_unit():
    columns = {"time": [2, 4, 6, 8], "status": [1, 0, 1, 0]}
    reverse = km("Surv(time / 2, status == 0) ~ 1", columns)
    assert reverse.curves[0].time == pytest.approx([1, 2, 3, 4])
    assert reverse.curves[0].survival.estimate == pytest.approx([1, 2 / 3, 2 / 3, 0])
    assert "follow-up and not survival" in reverse.warnings[0]


def test_an_event_in_the_step_of_entry_still_counts():
    columns = {"start": [0, 1.2, 1.2], "time": [5, 1.7, 1.8], "status": [0, 1, 0]}
    (curve,) = km("Surv(start, time, status) ~ 1", columns, dictionary(round_up=True)).curves
    assert (curve.time, curve.survival.estimate) == ([2, 5], [0.5, 0.5])


def test_a_long_grid_takes_several_rounds():
    formula, columns = "Surv(time, status) ~ arm", cohort("untied")
    long, short = (km(formula, columns, dictionary(0.001, horizon)) for horizon in (100, 10))
    assert long == short


def test_empty_groups_and_cohorts():
    columns = {"time": [1, 2, 3], "status": [0, 0, 0], "arm": [0, 0, 2]}
    result = km("Surv(time, status) ~ arm", columns)
    assert [(curve.group, curve.median.estimate) for curve in result.curves] == [("arm=a", None), ("arm=c", None)]
    assert result.log_rank[0].test.p is None
    with pytest.raises(AnalysisError, match="No rows are left"):
        km("Surv(time, status) ~ arm", columns, where="time > 5")


def test_repeated_events_are_pointed_out():
    columns = {"id": [1, 1, 2], "start": [0, 2, 0], "time": [2, 4, 5], "status": [1, 1, 0]}
    assert "not their patient's first" in km("Surv(start, time, status) ~ 1", columns).warnings[0]


def test_sites_are_told_that_risk_sets_are_pooled():
    assert KM.needs(Scope(dictionary(), ("a",)), CurveOptions(model=ModelSpec("Surv(time, status) ~ 1"))).pooled


@pytest.mark.parametrize(
    ("terms", "options", "message"),
    [
        ("arm * sex", {}, "no interactions"),
        ("log(age)", {}, "makes no groups"),
        ("arm + offset(age)", {}, "no offset"),
        ("w", {}, "no range"),
        ("arm", {"cuts": {"age": (50,)}}, "not a numeric term"),
        ("arm", {"times": (11,)}, "from 0 to the study's 10"),
        ("arm", {"level": 95}, "between 0 and 1"),
    ],
)
def test_bad_options_are_refused(terms, options, message):
    with pytest.raises(InputError, match=message):
        km(f"Surv(time, status) ~ {terms}", cohort("tied"), **options)
