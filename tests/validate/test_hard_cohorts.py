"""Awkward cohorts and wrong options, and what each job needs from a site's policy."""

import numpy as np
import pytest

from coxveil_core.analyses.validate.analysis import VALIDATE
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.predictor import Predictor
from coxveil_core.analyses.validate.statistics import FOLLOW_UP, GROUP_RISKS, Cohort, Grouped
from coxveil_core.engine.rehearsal import SeededNoise
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError, InputError, RefusalError
from coxveil_core.kernel.job import JobResponder
from coxveil_core.kernel.statistic import Nothing, Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.dictionary import Event
from coxveil_site.policy import Unprotected
from tests.support.cox_fits import deal
from tests.support.stage import policy
from tests.support.validations import COLUMNS, FORMULA, PUBLISHED, SIMULATED, TABLES, simulated, validate

SCOPE = Scope(COLUMNS, tuple(TABLES))


def of_rows(rows, sites=3, formula="Surv(time, status) ~ x", columns=SIMULATED, **options):
    return validate(formula, deal(rows, sites), columns, **options)


def cohort(patients=240):
    rows = simulated(patients, np.random.default_rng(1))
    return rows | {"time": np.ceil(rows["time"])}


def estimates(result):
    return {one.measure: one.estimate for one in result.measures}


def test_five_patients_by_hand():
    rows = {"time": [1, 2, 2, 4, 4], "status": [1, 0, 1, 0, 0], "x": [1, 0, 0, 0, -1]}
    given = {"coefficients": {"x": np.log(2)}, "baseline": (0.25,), "times": (4.0,), "groups": 1}
    found = estimates(of_rows(rows, 1, **given))
    # One of the three who could be censored at 2 is. Those censored at 4 have reached it, and weigh 3/2 each.
    assert found["brier"] == pytest.approx((1 / 16**2 + 1 / 4**2 + 1.5 * (3 / 4) ** 2 + 1.5 / 2**2) / 5)
    assert found["auc"] == pytest.approx(3.5 / 4)
    assert found["observed_expected"] == pytest.approx(2 / (15 / 16 + 3 * 3 / 4 + 1 / 2))


def test_a_term_far_from_zero_changes_nothing():
    rows = cohort()
    near, far = (of_rows(rows | {"x": rows["x"] + shift}, times=(5.0,), folds=3) for shift in (0, 2000))
    for name in ("estimate", "corrected"):
        assert [getattr(one, name) for one in far.measures] == pytest.approx(
            [getattr(one, name) for one in near.measures]
        )


def test_a_score_in_points_has_its_slope_and_tied_scores_share_a_group():
    rows = cohort()
    rows["x"] = np.sign(rows["x"])
    result = of_rows(rows, coefficients={"x": 0.3}, times=(5.0,))
    assert result.score_cuts == [-0.3]
    assert [point.n for point in result.calibration] == [(rows["x"] < 0).sum(), (rows["x"] > 0).sum()]
    assert "estimated from these patients" in result.warnings[0]
    assert estimates(of_rows(rows, coefficients={"x": 300.0}))["slope"] == pytest.approx(
        estimates(result)["slope"] / 1000
    )


def test_risk_cuts_divide_the_predicted_risks():
    rows = cohort()
    result = of_rows(rows, coefficients={"x": 1.0}, baseline=(0.6,), times=(5.0,), risk_cuts=(0.2, 0.5))
    group = np.searchsorted([0.2, 0.5], 1 - 0.6 ** np.exp(rows["x"]))
    assert [point.n for point in result.calibration] == np.bincount(group).tolist()


def test_a_site_with_short_follow_up_or_no_events_has_only_what_it_can_tell():
    rows, site = cohort(), np.arange(240) % 3
    rows["status"] &= (site == 2) | ((site == 0) & (rows["time"] <= 3))
    rows["time"] = np.where(site == 0, np.minimum(rows["time"], 3), rows["time"])
    short, eventless, whole = map(estimates, of_rows(rows, times=(5.0,), by_site=True).by_site)
    assert [name for name, value in short.items() if value is not None] == ["concordance", "slope"]
    assert [name for name, value in eventless.items() if value is not None] == ["brier"]
    assert None not in whole.values()


def test_strata_and_start_times_have_a_concordance_and_a_slope():
    assert estimates(validate("Surv(time, status) ~ BMP6 + strata(IPI)"))["slope"] == pytest.approx(1)
    rows = cohort()
    split = {name: np.tile(values, 2) for name, values in rows.items()} | {"id": np.tile(np.arange(240), 2)}
    split |= {"start": np.append(np.zeros(240), rows["time"] / 2), "time": np.append(rows["time"] / 2, rows["time"])}
    split["status"][:240] = False
    columns = SIMULATED | {"start": SIMULATED["time"]}
    halves = of_rows(split, formula="Surv(start, time, status) ~ x", columns=columns, coefficients={"x": 1.0})
    assert estimates(halves) == pytest.approx(estimates(of_rows(rows, coefficients={"x": 1.0})))


def test_a_competing_cause_is_said_to_count_as_censoring():
    rows = cohort()
    rows["status"] = rows["status"] * (1 + np.arange(240) % 4 // 3)
    columns = SIMULATED | {"status": Event(censored=0, causes={"relapse": 1, "death": 2})}
    one, both = (
        of_rows(rows, formula=f"Surv(time, {status}) ~ x", columns=columns, times=(5.0,), groups=1)
        for status in ('status == "relapse"', "status")
    )
    assert [any("Other causes" in warning for warning in each.warnings) for each in (one, both)] == [True, False]
    for result in (one, both):
        (point,) = result.calibration
        assert point.observed / point.predicted == pytest.approx(estimates(result)["observed_expected"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"times": (19.0,)}, "Nobody is still followed"),
        ({"times": (0.5,)}, "no event by the time 0.5"),
        ({"coefficients": {"x": 0.0}}, "the same score"),
    ],
)
def test_a_cohort_that_cannot_answer_says_why(options, cause):
    with pytest.raises(AnalysisError, match=cause):
        of_rows(cohort(), **options)


def test_times_off_the_grid_are_refused():
    with pytest.raises(AnalysisError, match="not on the study's time grid"):
        of_rows(simulated(100, np.random.default_rng(0)), times=(5.0,))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"formula": "Surv(time, status) ~ 1"}, "no terms"),
        ({"formula": "Surv(time, status) ~ BMP6 + strata(IPI)", "times": (2.0,)}, "one baseline"),
        ({"formula": "Surv(time, status) ~ ns(BMP6, df = 2)", "knots": {"x": (1.0,)}}, "Give its coefficients"),
        ({"coefficients": {"IPIhigh": 1.0}}, "no term 'IPIhigh'. Did you mean 'IPIHigh'"),
        ({"coefficients": {"BMP6": 1.0}}, "needs a coefficient for 'LN_sig'"),
        ({"coefficients": PUBLISHED | {"BMP6": float("nan")}}, "must be numbers"),
        ({"coefficients": PUBLISHED, "bootstrap": 50}, "bootstrap does not apply"),
        ({"coefficients": PUBLISHED, "baseline": (0.5,)}, "not 1 for 0"),
        ({"coefficients": PUBLISHED, "baseline": (0.5, 0.6), "times": (1.0, 2.0)}, "cannot rise"),
        ({"coefficients": PUBLISHED, "centre": 1.0}, "Give the baseline too"),
        ({"times": (5.0, 2.0)}, "rising times"),
        ({"times": (26.0,)}, "the study's 25"),
        ({"times": (2.0,), "groups": 21}, "1 to 20 risk groups"),
        ({"times": (2.0,), "risk_cuts": (10.0,)}, "between 0 and 1"),
        ({"groups": 3}, "Give the times"),
        ({"bootstrap": 50, "folds": 5}, "not both"),
        ({"folds": 1}, "from 2 to 20 folds"),
        ({"bootstrap": -1}, "A bootstrap takes"),
    ],
)
def test_wrong_options_are_refused_before_any_round(options, cause):
    with pytest.raises(InputError, match=cause):
        Node.root(VALIDATE, ValidateOptions(**{"formula": FORMULA} | options), SCOPE)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (False, False, ())),
        ({"times": (2.0,)}, (True, False, ())),
        ({"bootstrap": 20}, (False, True, ())),
        ({"folds": 5}, (False, True, ())),
        ({"by_site": True}, (False, False, SCOPE.sites)),
    ],
)
def test_each_option_needs_its_own_permission_and_no_other(options, expected):
    needs = Node.root(VALIDATE, ValidateOptions(FORMULA, **options), SCOPE).whole_needs()
    assert (needs.pooled, needs.replicates > 0, needs.exposes) == expected


def test_a_job_without_times_gives_no_sums_by_time():
    site = Cohort(TABLES["abc"], SCOPE, ValidateOptions(FORMULA), 0)
    with pytest.raises(ValueError, match="no sums by time"):
        FOLLOW_UP.compute(site, Nothing())


@pytest.mark.parametrize(
    ("given", "cuts"), [({}, 3), ({"times": (2.0,)}, 4), ({"times": (2.0,), "risk_cuts": (0.5,)}, 2)]
)
def test_a_site_counts_no_more_risk_groups_than_its_job_names(given, cuts):
    site = Cohort(TABLES["abc"], SCOPE, ValidateOptions(FORMULA, **given), 0)
    predictor = Predictor(np.ones(site.terms), 0.0, np.ones(len(site.times)))
    with pytest.raises(ValueError, match="risk groups"):
        GROUP_RISKS.compute(site, Grouped(predictor, np.arange(float(cuts))))


def test_a_site_screens_the_risk_groups_and_may_sit_out_a_fit():
    def run(**given):
        options, rules = ValidateOptions(FORMULA, times=(2.0,), **given), policy(unprotected=Unprotected(min_cell=5))
        root = Node.root(VALIDATE, options, SCOPE)
        sites = [JobResponder(root, place, rows, b"", rules.admit_cohort) for place, rows in enumerate(TABLES.values())]

        def ask(query):
            return np.sum([site.answer(query, SeededNoise(0)) for site in sites], axis=0)

        return VALIDATE.drive(Sums(SCOPE, ask, np.random.default_rng(0), steps=root.needs.steps), options)

    assert len(run(groups=2, by_site=True).by_site) == 3
    with pytest.raises(RefusalError, match="5 in each group"):
        run(groups=12)
