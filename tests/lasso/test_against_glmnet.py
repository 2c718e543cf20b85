"""The lasso and the elastic net against glmnet's answers, which answers.R stored."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

from tests.support.lasso_fits import ROWS, estimates, fit

R = json.loads(Path(__file__).parent.joinpath("answers.json").read_text())
for case in R:
    case["options"] = {name: value for name, value in case["options"].items() if value}


def label(case):
    return f"{case['formula'].split(' ~')[0]}, {case['options']}"


def assert_close(ours, theirs, deviations):
    assert (np.array(ours) == 0).tolist() == (np.abs(theirs) < 1e-12).tolist()
    scale = np.where(np.array(deviations) > 0, deviations, 0.1)
    assert np.array(ours) * scale == approx(np.array(theirs) * scale, abs=1e-4)


@pytest.mark.parametrize("case", R, ids=label)
def test_a_given_penalty_matches_with_exact_zeros(case):
    for penalty, theirs in list(zip(case["lambda"], case["estimates"], strict=True))[1::2]:
        result, _ = fit(case["formula"], lasso=penalty, **case["options"])
        assert_close(estimates(result), theirs, result.lasso.deviations)
        assert {row.se for row in result.coefficients} == {None}


@pytest.mark.parametrize("case", [case for case in R if "min" in case], ids=label)
def test_the_path_and_its_cross_validation_match_on_the_same_folds(case, monkeypatch):
    def in_turn(_secret, replicate, folds, patients):
        return (np.arange(patients) % folds != replicate - 1).astype(np.int64)

    monkeypatch.setattr("coxveil_core.kernel.job.fold_weights", in_turn)
    options = dict(case["options"])
    rows = ROWS.assign(site=0) if options.pop("pooled", False) else ROWS
    result, rounds = fit(case["formula"], rows, lasso="1se", folds=4, **options)
    path, at = result.lasso.path, case["at"]
    assert rounds <= 30
    assert np.take(path.penalties, at) == approx(case["lambda"], rel=1e-6)
    assert_close(np.take(path.estimates, at[1:], axis=0), case["estimates"][1:], result.lasso.deviations)
    assert path.nonzero[0] == 0 < path.nonzero[1]
    assert np.take(path.deviance, at) == approx(case["deviance"], rel=1e-4)
    assert np.take(path.deviance_se, at) == approx(case["se"], rel=1e-3)
    assert (path.lambda_min, path.lambda_1se) == approx((case["min"], case["se1"]), rel=1e-6)
    given, _ = fit(case["formula"], rows, lasso=path.lambda_1se, **options)
    assert estimates(result) == approx(estimates(given), rel=1e-8)
