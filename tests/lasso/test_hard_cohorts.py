"""A lasso on cohorts that no plain fit would take, and what it refuses."""

import numpy as np
import pytest
from pytest import approx

from coxveil_core.errors import AnalysisError, InputError
from tests.support.lasso_fits import ROWS, estimates, fit

COX = "Surv(time, status) ~ age + marker"


@pytest.mark.parametrize("response", ["Surv(time, status)", "gaussian"])
def test_units_a_constant_and_a_copied_term_change_nothing(response):
    plain = estimates(fit(f"{response} ~ age + marker", lasso=0.05)[0])
    rows = ROWS.assign(age=ROWS["age"] * 1e-6, marker=ROWS["marker"] + 1e6, same=0.1, copy=ROWS["marker"])
    *_, age, marker, same, copy = estimates(fit(f"{response} ~ age + marker + same + copy", rows, lasso=0.05)[0])
    assert (age * 1e-6, marker + copy, same) == (approx(plain[-2]), approx(plain[-1]), 0)


def test_more_terms_than_rows_and_separation_meet_the_optimality_conditions():
    x = np.random.default_rng(3).normal(size=(20, 30))
    y, names = (x[:, 0] > 0) * 1.0, [f"x{term}" for term in range(30)]
    rows = ROWS[:20].assign(site=np.arange(20) % 2, y=y, **dict(zip(names, x.T, strict=True)))
    intercept, *beta = estimates(fit(f"y ~ {' + '.join(names)}", rows, family="binomial", lasso=0.01)[0])
    slopes, kept = (y - 1 / (1 + np.exp(-intercept - x @ beta))) @ x / 20 / x.std(axis=0), np.flatnonzero(beta)
    assert slopes[kept] == approx(0.01 * np.sign(beta)[kept], rel=1e-6)
    assert np.abs(np.delete(slopes, kept)).max() < 0.01


def test_a_penalty_that_removes_every_term_says_so():
    result, _ = fit(COX, lasso=5)
    assert (estimates(result), result.warnings) == ([0, 0], ["The penalty removed every term."])


def test_a_kept_baseline_is_that_of_the_penalised_coefficients():
    lasso, _ = fit(COX, lasso=0.05, baseline=True, times=(10.0,))
    given, _ = fit(
        "Surv(time, status) ~ offset(lp)",
        ROWS.assign(lp=ROWS[["age", "marker"]] @ estimates(lasso)),
        baseline=True,
        times=(10.0,),
    )
    assert [one.log_hazard[0] for one in lasso.baselines] == approx([one.log_hazard[0] for one in given.baselines])


def test_a_cohort_that_cannot_be_cross_validated_says_why():
    with pytest.raises(AnalysisError, match="Without one of the folds"):
        fit(COX, ROWS.assign(status=np.arange(len(ROWS)) == 0), lasso="min", folds=2)
    with pytest.raises(AnalysisError, match="No term varies"):
        fit("Surv(time, status) ~ site", lasso="min")


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        (COX, {"lasso": 0}, "positive number"),
        (COX, {"lasso": float("nan")}, "positive number"),
        (COX, {"lasso": 1, "alpha": 2}, "between 0"),
        (COX, {"alpha": 0.5}, "Give lasso too"),
        (COX, {"lasso": 1, "folds": 5}, "min or 1se"),
        (COX, {"lasso": "min", "folds": 21}, "from 2 to 20 folds"),
        (COX, {"lasso": "min", "pooled": True}, "pooled fit cannot cross-validate"),
        (COX, {"lasso": 1, "ridge": 1, "bootstrap": 20}, "combined with ridge, bootstrap"),
        (COX, {"lasso": 1, "impute": 5}, "lasso"),
        (f"{COX} + cluster(sex)", {"lasso": 1}, r"cluster\(\)"),
        ("gaussian ~ age", {"lasso": 1, "site_intercepts": True}, "site_intercepts"),
        ("gaussian ~ 1", {"lasso": 1}, "no terms"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(formula, options, message):
    with pytest.raises(InputError, match=message):
        fit(formula, **options)
