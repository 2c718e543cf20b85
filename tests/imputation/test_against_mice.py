"""The stored answers are those of R's mice on the pooled rows. answers.R made them, and credits the data."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.numerics.inference import chi_squared
from coxveil_core.numerics.rubin import Combined, combined_test
from coxveil_core.study.dictionary import Event, Number, Time
from tests.support.dealing import deal, run

HERE = Path(__file__).parent
R = json.loads((HERE / "answers.json").read_text())
TERMS = "age + edema + log(bili) + albumin + log(protime) + log(copper) + log(chol) + hepato + stage"


@pytest.mark.slow
def test_a_hundred_imputations_of_pbc_agree_with_mice():
    rows = pd.read_csv(HERE / "pbc.csv")
    columns = dict.fromkeys(rows, Number()) | {
        "time": Time(5000),
        "status": Event(0, causes={"transplant": 1, "death": 2}),
        "hepato": Number(levels=(0, 1)),
        "stage": Number(levels=(1, 2, 3, 4)),
    }
    options = CoxOptions(f'Surv(time, status == "death") ~ {TERMS}', impute=100)
    fit, mice = run(COX, options, columns, deal(rows, rows["site"]), seed=1), R["pbc"]
    estimate, se = np.array([(row.estimate, row.se) for row in fit.coefficients]).T
    assert (fit.n, fit.left_out) == (418, {})
    assert np.abs((estimate - mice["estimate"]) / mice["se"]).max() < 0.3
    assert se == pytest.approx(mice["se"], rel=0.1)
    assert [term.fmi for term in fit.imputation.terms] == pytest.approx(mice["fmi"], abs=0.12)


def test_rubins_rules_are_those_of_mice():
    rules = R["rules"]
    combined = Combined.of(rules["estimates"], rules["covariances"], 152)
    rows = combined.coefficients("abcdefghi", 0.95)
    for key in ("estimate", "se", "p"):
        assert [getattr(row, key) for row in rows] == pytest.approx(rules[key], rel=1e-7)
    assert combined.df == pytest.approx(rules["df"], rel=1e-7)
    assert combined.missing_information == pytest.approx(rules["fmi"], rel=1e-7)


def test_pooled_tests_keep_their_size_where_the_mean_statistic_would_not():
    rng, terms, imputations, added = np.random.default_rng(0), 3, 10, 0.5
    rejected = []
    for _ in range(1000):
        estimates = rng.normal(0, (1 + added) ** 0.5, terms) + rng.normal(0, added**0.5, (imputations, terms))
        each = [chi_squared(row @ row, terms) for row in estimates]
        wald = Combined.of(estimates, [np.eye(terms)] * imputations, 1e6).wald()
        naive = chi_squared(np.mean([test.statistic for test in each]), terms)
        rejected.append([test.p < 0.05 for test in (wald, combined_test(each), naive)])
    d1, d2, naive = np.mean(rejected, axis=0)
    assert 0.03 < d1 < 0.07
    assert 0.03 < d2 < 0.085
    assert naive > 0.15
