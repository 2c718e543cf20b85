"""A pooled fit is that of the pooled rows, on the study's time grid."""

from functools import cache

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pytest import approx

from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.study.dictionary import Category, Time
from tests.support.cox_fits import estimates, fit, simulate

ROWS = 60
FORMULAS = ["Surv(time, status) ~ x + z", "Surv(start, time, status) ~ x + z + strata(half) + offset(w)"]


@cache
def cohort():
    columns, rng = simulate(ROWS, seed=3), np.random.default_rng(4)
    start = np.floor(columns["time"] * rng.random(ROWS) / 2)
    return columns | {"start": start, "half": np.arange(ROWS) % 2, "w": rng.uniform(0.5, 2, ROWS)}


def figures(formula, ties, sites, **options):
    extras = {"weights": "w", "zph": "km", "profiles": ({"x": 1, "z": 0} | {"half": "b", "w": 1},)}
    result, _ = fit(cohort(), formula, sites, {"half": Category(("a", "b"))}, ties=ties, **extras, **options)
    tests, (curve,) = (result.robust_score, result.proportional_hazards.overall), result.predictions
    return [*estimates(result).ravel(), result.loglik, *(test.statistic for test in tests), *curve.time, *curve.ci_low]


@cache
def at_one_site(formula, ties):
    return figures(formula, ties, 1, baseline_site="site-0")


@settings(derandomize=True, deadline=None, max_examples=20, phases=[Phase.generate])
@given(
    st.sampled_from(FORMULAS),
    st.sampled_from(["efron", "breslow"]),
    st.lists(st.integers(0, 6), min_size=ROWS, max_size=ROWS),
)
def test_the_answer_is_the_same_however_patients_are_dealt(formula, ties, homes):
    assert figures(formula, ties, homes, pooled=True) == approx(at_one_site(formula, ties), rel=1e-7)


@pytest.mark.parametrize("options", [{"pooled": True}, {"zph": "km"}])
def test_times_off_the_grid_are_refused_without_naming_a_site(options):
    columns = simulate()
    columns["time"][[3, 6]] -= 0.25
    with pytest.raises(AnalysisError, match=r"2 rows.*round_up") as refusal:
        fit(columns, **options)
    assert "site-" not in str(refusal.value)


def test_times_round_up_where_the_study_says_so():
    columns = simulate()
    rounded, _ = fit(columns | {"time": np.ceil(columns["time"] / 7) * 7}, sites=1)
    result, _ = fit(columns, described={"time": Time(max=200, resolution=7, round_up=True)}, pooled=True)
    assert estimates(result) == approx(estimates(rounded), rel=1e-8)


def test_an_event_survives_when_rounding_closes_its_interval():
    columns, weekly = simulate(), Time(max=200, resolution=7, round_up=True)
    columns["start"] = np.where(np.arange(300) < 30, columns["time"] - 0.5, 0)
    formula, stop = "Surv(start, time, status) ~ x + z", np.ceil(columns["time"] / 7) * 7
    result, _ = fit(columns, formula, described={"time": weekly, "start": weekly}, pooled=True)
    start = np.where(np.arange(300) < 30, stop - 0.5 * columns["status"], 0)
    assert estimates(result) == approx(
        estimates(fit(columns | {"time": stop, "start": start}, formula, 1)[0]), rel=1e-8
    )


def test_a_grid_too_fine_to_send_is_refused():
    with pytest.raises(InputError, match="coarser `resolution`"):
        fit(simulate(), described={"time": Time(max=200, resolution=1e-6)}, pooled=True)
