"""Restricted means and risks, against R and against the truth of a simulation."""

import numpy as np
import pytest
from pytest import approx

from coxveil_core.analyses.curves.analysis import KM
from coxveil_core.analyses.curves.options import CurveModel, CurveOptions
from coxveil_core.analyses.curves.private.analysis import PRIVATE_KM
from coxveil_core.errors import InputError
from tests.support.dealing import deal, run
from tests.support.tables import COHORT, DICTIONARY, R, analyse

BY_ARM = "Surv(time, status) ~ arm"


def km(formula, horizon, weights=None, **changed):
    return analyse(KM, CurveOptions(model=CurveModel(formula, weights), rmst=horizon), **changed)


@pytest.mark.parametrize("case", R["plain_means"], ids=lambda case: f"{case['formula']} to {case['horizon']}")
def test_restricted_means_are_those_of_survfit(case):
    result, _ = km(case["formula"], case["horizon"], case["weights"])
    assert [curve.rmst.estimate for curve in result.curves] == approx(case["mean"])
    assert [curve.rmst.se for curve in result.curves] == approx(case["se"])
    first = result.rmst_differences[0]
    assert (first.estimate, first.se) == approx((case["mean"][1] - case["mean"][0], np.hypot(*case["se"][:2])))
    assert any("A curve ends before" in warning for warning in result.warnings) == (case["horizon"] > 100)


@pytest.mark.parametrize("case", R["robust_means"], ids=lambda case: case["formula"])
def test_weights_and_clusters_that_span_groups_get_the_jackknife_in_no_further_round(case):
    result, rounds = km(case["formula"], case["horizon"], case["weights"])
    readings = [curve.rmst for curve in result.curves] + [curve.risk for curve in result.curves]
    assert [each.estimate for each in readings] == approx(case["estimate"])
    assert [each.se for each in readings] == approx(case["se"])
    assert [each.se for each in result.rmst_differences + result.risk_differences] == approx(case["difference_se"])
    assert rounds == km(case["formula"], None, case["weights"])[1]


def test_robust_errors_on_request_do_not_take_whole_weights_for_patients():
    options = CurveOptions(model=CurveModel(BY_ARM, "w"), rmst=60, robust=True)
    doubled, plain = analyse(KM, options, w=np.full(360, 2.0))[0], km(BY_ARM, 60)[0]
    assert [curve.rmst.se for curve in doubled.curves] == approx([curve.rmst.se for curve in plain.curves])


def test_competing_causes_give_the_time_free_of_all():
    competing, plain = (km(f"Surv(time, {event}) ~ arm", 60)[0].curves[1].rmst for event in ("cause", "status"))
    assert (competing.estimate, competing.se) == approx((plain.estimate, plain.se))


def test_a_group_is_compared_with_the_first_that_its_stratum_has():
    arm = np.where(COHORT["sex"] == 1, np.maximum(COHORT["arm"], 1), COHORT["arm"])
    result, _ = km(f"{BY_ARM} + strata(sex)", 60, "w", arm=arm)
    assert [(each.group, each.reference) for each in result.rmst_differences] == [
        ("arm=b, sex=f", "arm=a, sex=f"),
        ("arm=c, sex=f", "arm=a, sex=f"),
        ("arm=c, sex=m", "arm=b, sex=m"),
    ]


def test_before_any_event_the_mean_is_the_time_and_nothing_is_tested():
    result, _ = km(BY_ARM, 0.5)
    assert (result.curves[0].rmst.estimate, result.curves[0].rmst.se, result.rmst_differences[0].p) == (0.5, 0, None)


@pytest.mark.parametrize("horizon", [0, -1, 151, float("nan")])
def test_a_time_outside_the_study_is_refused(horizon):
    with pytest.raises(InputError, match="restricted mean needs a time"):
        km(BY_ARM, horizon)


def private(patients, horizon, rho, seed):
    rng, arm = np.random.default_rng(seed), np.arange(patients) % 2
    event, censoring = rng.exponential(np.where(arm, 70, 40)), rng.uniform(20, 150, patients)
    columns = {"arm": arm, "time": np.ceil(np.minimum(event, censoring)), "status": event < np.ceil(censoring)}
    options = CurveOptions(model=CurveModel(BY_ARM), rmst=horizon)
    return run(PRIVATE_KM, options, DICTIONARY, deal(columns), rho=rho, seed=seed)


@pytest.mark.parametrize("rho", [0.01, 0.37])
def test_private_errors_match_the_real_error_of_sampling_and_noise(rho):
    control, treated = (np.exp(-np.arange(61) / scale) for scale in (40, 70))
    truth = [control[:-1].sum(), (treated - control)[:-1].sum(), control[-1] - treated[-1]]
    results = [private(1200, 60, rho, seed) for seed in range(150)]
    readings = [
        (one.curves[0].rmst, one.rmst_differences[0], one.risk_differences[0])
        for one in results
        if one.rmst_differences
    ]
    z = np.array(
        [[(each.estimate - true) / each.se for each, true in zip(row, truth, strict=True)] for row in readings]
    )
    assert len(z) > 140
    assert np.sqrt((z**2).mean(axis=0)) == approx(1, abs=0.17)


def test_a_private_mean_beyond_what_the_noise_shows_is_withheld():
    result = private(400, 149, 0.03, 0)
    assert [curve.rmst for curve in result.curves] == [None, None]
    assert "no restricted mean: arm=a; arm=b" in result.warnings[-1]
