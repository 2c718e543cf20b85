"""Gray's test against cmprsk."""

import pytest
from pytest import approx

from coxveil_core.analyses.curves.analysis import KM
from coxveil_core.analyses.curves.options import CurveModel, CurveOptions
from tests.support.competing import ROWS, R, run


def km(formula, rows=ROWS, **model):
    return run(KM, CurveOptions(model=CurveModel(formula, **model)), rows)


@pytest.mark.parametrize("case", R["gray"], ids=lambda case: f"{case['formula']}, {case['where']}")
def test_each_cause_matches_cuminc(case):
    tests = km(case["formula"], where=case["where"]).gray
    assert [(one.cause, one.test.df) for one in tests] == [("relapse", 2), ("death", 2), ("transplant", 2)]
    assert [one.test.statistic for one in tests] == approx(case["statistic"], rel=1e-9)
    assert [one.test.p for one in tests] == approx(case["p"], rel=1e-9)


def test_a_cause_that_never_occurs_and_an_empty_stratum_leave_the_others_tested():
    tests = km("Surv(tied, cause) ~ arm + strata(sex)", where="cause != 3 & sex == 1").gray
    assert [one.test.p is None for one in tests] == [False, False, True]


def test_there_is_none_for_one_cause_one_group_weights_or_start_times():
    assert not km("Surv(tied, cause == 1) ~ arm").gray
    assert not km("Surv(tied, cause) ~ 1").gray
    assert not km("Surv(tied, cause) ~ arm", weights="share").gray
    delayed = km("Surv(start, untied, cause) ~ arm", ROWS.assign(start=ROWS["tied"]))
    assert not delayed.gray
    assert "no Gray's test with start times" in " ".join(delayed.warnings)
