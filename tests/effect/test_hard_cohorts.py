"""Cohorts and requests that cannot give a plain answer, and patients with several rows."""

import math

import numpy as np
import pandas as pd
import pytest

from coxveil_core.analyses.effect.comparison import Comparison
from coxveil_core.analyses.effect.e_value import e_value
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.weights import Weighting, weight_column
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.study.dictionary import Category, Event
from tests.support.effects import ADJUST, COLUMNS, FORMULA, cohort, effect, run, tables_of

SPLIT = "Surv(entry, time, status) ~ arm"


def in_episodes(frame):
    """Follow-up split in two, the later row first. A confounder changes, and another goes missing, in the later."""
    long = frame[frame["time"] > 10]
    later = long.assign(entry=10, age=long["age"] + 30, marker=np.nan)
    return pd.concat([later, long.assign(entry=0, time=10, status=0), frame[frame["time"] <= 10].assign(entry=0)])


def warned(result, words):
    return any(words in warning for warning in result.warnings)


@pytest.mark.parametrize("pooled", [False, True])
def test_splitting_follow_up_changes_nothing(pooled):
    whole = effect(cohort(), pooled=pooled, rmst=40.0)
    split = effect(in_episodes(cohort()), SPLIT, pooled=pooled, rmst=40.0)
    assert (split.n, split.events, split.propensity.n) == (whole.n, whole.events, whole.propensity.n)
    for one, other in ((split.coefficients[0], whole.coefficients[0]), (split.rmst_difference, whole.rmst_difference)):
        assert (one.estimate, one.se) == pytest.approx((other.estimate, other.se), rel=1e-6)


def test_a_patients_rows_are_one_cluster():
    once = effect(cohort(), ties="breslow").coefficients[0]
    twice = effect(pd.concat([cohort()] * 2), ties="breslow").coefficients[0]
    assert (twice.estimate, twice.se) == pytest.approx((once.estimate, once.se), rel=1e-6)


def test_a_treatment_that_changes_is_refused():
    frame = in_episodes(cohort())
    with pytest.raises(AnalysisError, match="treatment changes during follow-up"):
        effect(frame.assign(arm=frame["arm"].where(frame["entry"] == 0, 1)), SPLIT)


@pytest.mark.parametrize(("estimand", "cap"), [("ate", 3.0), ("att", 0.9), ("overlap", 0.6)])
def test_a_patients_weight_is_the_same_alone_and_never_passes_the_cap(estimand, cap):
    (table,) = tables_of(in_episodes(cohort().head(60)).assign(site="a")).values()
    recipe = weight_column(Comparison(EffectOptions(SPLIT, ADJUST, estimand), COLUMNS))
    numbers = Weighting(np.array([-3.1, 0.0513, 0.37, 1e3, 0.29]), cap=cap).numbers
    weights = recipe.compute(table, numbers)
    assert 0 < np.nanmin(weights) < np.nanmax(weights) == cap
    for patient in range(table.patients):
        rows = np.flatnonzero(table.patient == patient)
        assert recipe.compute(table.take(rows), numbers).tobytes() == weights[rows].tobytes()


def test_an_external_control_arm_needs_a_pooled_fit():
    frame = cohort()
    external = frame.assign(site=np.where(frame["arm"] == 1, "trial", np.where(frame["id"] % 2, "east", "west")))
    with pytest.raises(AnalysisError, match=r"No site holds both arms.*--pooled"):
        effect(external)
    (result, rounds), mixed = run(external, pooled=True), effect(frame, pooled=True).coefficients[0]
    assert (result.coefficients[0].estimate, result.coefficients[0].se) == pytest.approx((mixed.estimate, mixed.se))
    assert warned(result, "any other difference between the sites")
    assert rounds <= 15


def test_a_site_with_one_arm_or_no_rows_is_no_obstacle():
    frame = cohort()
    frame.loc[frame["site"] == "a", "arm"] = 0
    frame = pd.concat([frame, frame.head(3).assign(site="empty", age=np.nan)])
    assert warned(effect(frame, bootstrap=20), "Only 2 of 3 sites hold both arms")
    assert effect(frame, bootstrap=20, pooled=True).bootstrap.used == 20


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda rows: {}, {"where": "arm == 1"}, "one level among the rows used: none has arm=0"),
        (lambda rows: {"age": rows["age"].where(rows["arm"] == 0)}, {}, "none has arm=1.*missing throughout"),
        (lambda rows: {"arm": (rows["age"] > 62) * 1}, {}, "do not overlap: the confounders, above all age,"),
        (lambda rows: {"arm": rows["arm"].where(rows["stage"] != 2, 1)}, {}, r"separates the arms \(stageIII\)"),
        (lambda rows: {"arm": (rows["id"] % 12 == 0) * 1}, {"trim": 0.4}, "do not overlap: no patient .* 0.4 and 0.6"),
        (lambda rows: {"arm": rows["arm"] + 1}, {}, "values other than 0 and 1"),
        (lambda rows: {"status": 0}, {}, "no events to compare"),
        (lambda rows: {"time": rows["time"] - 0.5}, {"pooled": True}, "not on the study's time grid"),
        (lambda rows: {"time": rows["time"] - 0.5}, {"rmst": 9.0}, "not on the study's time grid"),
    ],
)
def test_a_cohort_without_an_answer_names_the_cause(change, options, message):
    with pytest.raises(AnalysisError, match=message):
        effect(cohort().assign(**change(cohort())), **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"formula": f"{FORMULA} + sex"}, "as its one term"),
        ({"formula": "Surv(time, status) ~ 1"}, "as its one term"),
        ({"formula": "Surv(time, status) ~ stage", "adjust": "age"}, "an effect compares two"),
        ({"adjust": "age + arm"}, "cannot be a confounder"),
        ({"adjust": "age + time"}, "cannot be a confounder"),
        ({"adjust": "age + strata(stage)"}, r"take no strata\(\)"),
        ({"adjust": "age - 1"}, "always has an intercept"),
        ({"adjust": "1"}, "nothing to adjust for"),
        ({"trim": 0.5}, "below 0.5"),
        ({"max_weight": 0.0}, "positive number"),
        ({"stabilise": True, "estimand": "att"}, "Only ATE weights"),
        ({"rmst": 101.0}, "horizon, 100"),
        ({"rmst": 10.0, "curves": False}, "come from the curves"),
    ],
)
def test_a_wrong_request_is_refused_before_any_round(options, message):
    with pytest.raises(InputError, match=message):
        effect(cohort(), **options)


def test_two_levels_of_a_category_can_be_the_arms():
    result = effect(cohort(), 'Surv(time, status) ~ factor(stage, levels = c("III", "I"))', "age")
    rows = cohort().dropna(subset=["age", "time"])
    assert [arm.n for arm in result.arms] == [(rows["stage"] == level).sum() for level in (2, 0)]
    assert [curve.n for curve in result.curves.curves] == [arm.n for arm in result.arms]


def test_times_off_the_grid_cost_only_the_curves():
    result = effect(cohort().assign(time=cohort()["time"] - 0.5))
    assert result.curves is None
    assert warned(result, "There are no curves. Some times are not on")
    assert result.coefficients[0].estimate == pytest.approx(effect(cohort()).coefficients[0].estimate)


@pytest.mark.parametrize("pooled", [False, True])
def test_an_arm_with_no_events_has_no_e_value(pooled):
    result = effect(cohort().assign(status=cohort()["status"] * (cohort()["arm"] == 0)), pooled=pooled)
    assert warned(result, "may be zero or infinite")
    assert result.e_value is None


def test_whole_weights_still_get_robust_errors():
    rows = cohort().dropna()
    trial = pd.concat([rows.assign(arm=0), rows.assign(arm=1)]).assign(id=np.arange(2 * len(rows)))
    columns = {name: column for name, column in COLUMNS.items() if name != "id"}
    ate, overlap = (effect(trial, columns=columns, estimand=one, rmst=40.0) for one in ("ate", "overlap"))
    assert ate.arms[0].weight == 2 * len(rows)
    assert ate.risk_difference.se == pytest.approx(overlap.risk_difference.se)


def test_imbalance_poor_overlap_and_aliasing_are_warned_of():
    assert not effect(cohort(), estimand="overlap").warnings
    assert warned(effect(cohort(), max_weight=1.3), "above 0.1 for age (")
    frame = cohort().assign(arm=lambda rows: (rows["age"] + 2 * np.sin(rows["id"]) > 60) * 1)
    frame.loc[(frame["age"] == 53).idxmax(), "arm"] = 1
    assert warned(effect(frame), "overlap poorly")
    frame.loc[frame["age"].idxmin(), ["arm", "age"]] = 1, -10
    with pytest.raises(AnalysisError, match="hardly overlap"):
        effect(frame)
    constant = effect(cohort(), adjust="age + sex", where="sex == 1")
    assert (constant.balance[1].before, constant.balance[1].after) == (None, None)
    assert warned(constant, "In the propensity model: sex has no estimate")


def test_curves_of_one_cause_say_what_they_show():
    frame = cohort().assign(status=lambda rows: rows["status"] * (1 + rows["id"] % 2))
    columns = COLUMNS | {"status": Event(censored=0, causes={"relapse": 1, "death": 2}), "arm": Category(("A", "B"))}
    assert warned(effect(frame, 'Surv(time, status == "relapse") ~ arm', columns=columns), "other causes as censoring")
    either = effect(frame, columns=columns, rmst=40.0)
    assert either.risk_difference.estimate == pytest.approx(effect(cohort(), rmst=40.0).risk_difference.estimate)


def test_the_propensity_distributions_have_each_arms_mean():
    result, rows = effect(cohort(), adjust="age"), cohort().dropna(subset=["age", "arm", "time"])
    intercept, slope = (row.estimate for row in result.propensity.coefficients)
    means = (1 / (1 + np.exp(-intercept - slope * rows["age"]))).groupby(rows["arm"]).mean()
    middles = (np.arange(40) + 0.5) / 40
    assert [arm.propensity @ middles for arm in result.arms] == pytest.approx(means.tolist(), abs=0.01)


def test_e_values_are_those_of_the_published_formulas():
    rare = e_value(math.log(3.9), math.log(1.8), math.log(8.7), 0.05)
    assert (rare.estimate, rare.limit) == pytest.approx((3.9 + math.sqrt(3.9 * 2.9), 3.0))
    common = e_value(math.log(0.25), math.log(0.1), math.log(1.2), 0.5)
    ratio = 0.75 / (1 - math.sqrt(0.5))
    assert (common.estimate, common.limit) == pytest.approx((ratio + math.sqrt(ratio * (ratio - 1)), 1.0))
