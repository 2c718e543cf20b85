"""What a job may ask for, and what it tells the sites' policies."""

import numpy as np
import pytest
from pytest import approx

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.statistics import curves, risk_set_sums, trend
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Nothing, Scope
from coxveil_core.numerics.inference import chi_squared, coefficients
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from tests.support.cox_fits import deal, fit, simulate

SCOPE = Scope({"time": Time(200), "status": Event(0, 1), "x": Number(), "z": Number()}, ("east", "west"))
FORMULA = "Surv(time, status) ~ x + z"
PROFILES = ({"x": 0, "z": 1},)


@pytest.mark.parametrize(
    ("options", "grid", "exposes"),
    [
        ({"zph": "log", "robust": True, "concordance": True}, False, ()),
        ({"pooled": True, "profiles": PROFILES}, True, ()),
        ({"zph": "rank"}, True, ()),
        ({"profiles": PROFILES, "baseline_site": "west"}, False, ("west",)),
    ],
)
def test_a_job_declares_what_is_opened(options, grid, exposes):
    needs = COX.needs(SCOPE, CoxOptions(FORMULA, **options))
    assert (needs.pooled, needs.exposes) == (grid, exposes)


def test_a_site_opens_no_more_than_a_job_declares():
    site = COX.prepare(deal(simulate())["site-0"], SCOPE, CoxOptions(FORMULA), 0)
    with pytest.raises(ValueError, match="does not pool"):
        risk_set_sums.RISK_SETS.compute(site, risk_set_sums.At(np.zeros(2), np.zeros(3)))
    with pytest.raises(ValueError, match="time grid"):
        trend.GRID_COUNTS.compute(site, Nothing())
    assert not curves.CURVES.compute(site, curves.Fitted(np.zeros(2), np.eye(2), 5)).any()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ridge": -1.0}, "ridge penalty"),
        ({"ridge": float("nan")}, "ridge penalty"),
        ({"level": 95.0}, "between 0 and 1"),
        ({"nested": ("~ x:z",)}, "no term 'x:z'"),
        ({"nested": ("~ x + offset(z)",)}, r"no term 'offset\(z\)'"),
        ({"nested": ("z + x",)}, "every term"),
        ({"nested": ("x",), "ridge": 1.0}, "penalised"),
        ({"profiles": PROFILES}, "one baseline"),
        ({"profiles": PROFILES, "pooled": True, "baseline_site": "east"}, "one baseline"),
        ({"profiles": PROFILES, "baseline_site": "north"}, "no site named 'north'"),
        ({"profiles": ({"x": 1},), "pooled": True}, "needs a value for 'z'"),
        ({"profiles": PROFILES, "pooled": True, "times": (201.0,)}, "horizon"),
        ({"baseline_site": "east"}, "Add a profile"),
    ],
)
def test_bad_options_are_refused_before_any_round(options, message):
    with pytest.raises(InputError, match=message):
        COX.needs(SCOPE, CoxOptions(FORMULA, **options))


def test_nested_models_use_the_rows_of_the_full_model():
    columns = simulate() | {"u": np.arange(300) % 7}
    columns["z"][:40] = np.nan
    nested = ("Surv(time, status) ~ u * x", "1")
    result, _ = fit(columns, "Surv(time, status) ~ x * u + z", nested=nested)
    smaller, _ = fit(columns, nested[0], where="z >= 0")
    assert (result.comparisons[0].dropped, result.comparisons[0].loglik) == (["z"], approx(smaller.loglik, rel=1e-11))
    assert result.comparisons[1].test == result.likelihood_ratio


@pytest.mark.parametrize("baseline", [{"pooled": True}, {"baseline_site": "site-1"}])
def test_a_profile_whose_stratum_has_no_events_gets_a_warning(baseline):
    columns = simulate()
    columns["status"] *= columns["z"]
    profiles = ({"x": 0, "z": "no"}, {"x": 1e6, "z": "yes"}, {"x": 0, "z": "yes"})
    described = {"z": Category(("no", "yes"))}
    result, _ = fit(columns, "Surv(time, status) ~ x + strata(z)", described=described, profiles=profiles, **baseline)
    assert [curve.profile for curve in result.predictions] == list(profiles[1:])
    assert set(result.predictions[0].survival) == {0.0} and 0.9 < result.predictions[1].survival[0] < 1
    assert result.warnings == ["Profile 1 has no predicted survival, because its baseline has no events."]


def test_robust_errors_warn_of_unclustered_repeated_rows():
    columns, described = simulate() | {"id": np.arange(300) // 6}, {"id": Identifier()}
    assert "cluster(id)" in fit(columns, described=described, robust=True)[0].warnings[0]
    assert not fit(columns, FORMULA + " + cluster(id)", described=described)[0].warnings


def test_intervals_and_tail_probabilities():
    from scipy import stats

    row, aliased = coefficients(["a", "b"], np.array([0.6, np.nan]), np.diag([0.04, 0.0]), level=0.9)
    assert (row.ci_low, row.ci_high) == approx(stats.norm.interval(0.9, 0.6, 0.2))
    assert row.p == approx(2 * stats.norm.sf(3)) and aliased.se is None
    for statistic, df in [(0.0, 2), (0.3, 1), (7.0, 2), (7.0, 2.5), (900.0, 5), (180.0, 200)]:
        assert chi_squared(statistic, df).p == approx(stats.chi2.sf(statistic, df), rel=1e-10, abs=0)
