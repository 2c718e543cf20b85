"""The private GLM against the fit on pooled rows, and against the truth."""

import math
from dataclasses import replace

import numpy as np
import pytest

from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.private.analysis import PRIVATE_GLM
from coxveil_core.analyses.glm.private.fit import fit_privately
from coxveil_core.analyses.glm.private.survey import Outline
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.zcdp import rho_of
from coxveil_core.study.dictionary import Identifier, Number
from tests.support.regression_cohorts import COLUMNS, FORMULAS, TRUTH, at_sites, draw, pooled_fit

each_family = pytest.mark.parametrize("family", FORMULAS)


def fit(tables, family, epsilon, seed=1, formula=None, columns=COLUMNS, **options):
    rehearsal = Rehearsal(PRIVATE_GLM, GlmOptions(formula or FORMULAS[family], family, **options), columns, tables)
    result, sums = rehearsal.run(rho=rho_of(epsilon, 1e-5), seed=seed)
    assert sums.rounds <= 15
    assert sums.spent == pytest.approx(sums.rho, rel=1e-6)
    return result


def numbers(result):
    return np.array([(row.estimate, row.se) for row in result.coefficients]).T


def error(rows, family, epsilon, seed=1):
    """The root mean square gap to the pooled fit, in its standard errors."""
    beta, se = pooled_fit(rows, family)
    return math.sqrt(np.mean(((numbers(fit(at_sites(rows), family, epsilon, seed))[0] - beta) / se) ** 2))


@each_family
def test_a_large_epsilon_gives_the_pooled_fit(family):
    rows = draw(2000, 0)
    result, (beta, se) = fit(at_sites(rows), family, 1e6), pooled_fit(rows, family)
    assert [row.term for row in result.coefficients][:2] == ["(Intercept)", "age"]
    np.testing.assert_allclose(numbers(result)[0] / se, beta / se, atol=0.1)
    np.testing.assert_allclose(numbers(result)[1], se, rtol=0.08)
    assert result.dispersion == pytest.approx(144 if family == "gaussian" else 1, rel=0.08)
    assert (result.n, result.warnings) == (pytest.approx(2000, abs=2), [])


@pytest.mark.parametrize(("epsilon", "most"), [(1, 1.2), (4, 0.45)])
def test_a_logistic_fit_of_three_thousand_patients_is_near_the_pooled_one(epsilon, most):
    assert np.median([error(draw(3000, seed), "binomial", epsilon, seed) for seed in range(5)]) < most


@pytest.mark.slow
@each_family
@pytest.mark.parametrize(("patients", "epsilon"), [(1000, 1), (3000, 4)])
def test_intervals_cover_the_truth_and_are_not_needlessly_wide(family, patients, epsilon):
    fits = [numbers(fit(at_sites(draw(patients, seed)), family, epsilon, seed)) for seed in range(40)]
    z = np.array([(beta - TRUTH[family]) / se for beta, se in fits])
    assert np.mean(np.abs(z) < 1.96) >= 0.93
    assert z.std() > 0.6


def test_residuals_far_smaller_than_the_response_tighten_the_bounds():
    rows = draw(3000, 0)
    rows["pressure"] = 50 + rows["age"] + rows["bmi"] + np.random.default_rng(0).normal(0, 0.5, 3000)
    assert error(rows, "gaussian", 4) < 1


def test_overdispersed_counts_are_named():
    rows = draw(3000, 0)
    rows["visits"] = np.floor(rows["visits"] * np.random.default_rng(0).gamma(1, 3, 3000))
    assert "vary more than a Poisson" in fit(at_sites(rows), "poisson", 4).warnings[-1]


@each_family
def test_a_patient_s_rows_are_one_vector(family):
    rows = draw(3000, 0)
    tables = {site: replace(table, patient=np.arange(table.rows) % 250) for site, table in at_sites(rows).items()}
    result, (beta, se) = fit(tables, family, 5000, columns=COLUMNS | {"id": Identifier()}), pooled_fit(rows, family)
    assert result.n == pytest.approx(750, abs=2)
    assert np.abs((numbers(result)[0] - beta) / se).max() < 0.7


def test_a_model_with_only_an_intercept_gives_the_log_odds():
    rows = draw(3000, 0)
    [(beta,), (se,)] = numbers(fit(at_sites(rows), "binomial", 4, formula="died ~ 1"))
    assert beta == pytest.approx(math.log(rows["died"].mean() / (1 - rows["died"].mean())), abs=se)


@pytest.mark.slow
@each_family
@pytest.mark.parametrize("epsilon", [0.01, 1, 1000])
@pytest.mark.parametrize("case", ["empty", "one response", "constant", "aliased", "separated", "absurd"])
def test_every_cohort_gives_finite_numbers(family, case, epsilon):
    rows, response = draw(0 if case == "empty" else 200, 0), FORMULAS[family].split()[0]
    rows |= {
        "one response": {response: 0 * rows["age"]},
        "constant": {"age": 0 * rows["age"] + 50},
        "aliased": {"bmi": rows["age"] / 2},
        "separated": {response: 1.0 * (rows["age"] > 60)},
        "absurd": {name: np.where(rows["age"] > 65, 1e300, rows[name]) for name in ("marker", response)},
    }.get(case, {})
    result = fit(at_sites(rows, 1), family, epsilon)
    assert np.isfinite(numbers(result)).all() and (numbers(result)[1] > 0).all()
    if epsilon == 0.01:
        assert "swamps the signal for every term" in result.warnings[0]


@pytest.mark.slow
def test_another_driver_can_spend_a_share_and_learn_the_noise():
    outline = Outline("binomial", np.array([(18, 100), (10, 60)], float))
    analysis = replace(PRIVATE_GLM, drive=lambda sums, _: fit_privately(sums, outline, 0.35 * sums.rho))
    rehearsal = Rehearsal(analysis, GlmOptions("died ~ age + bmi", "binomial"), COLUMNS, at_sites(draw(2000, 0), 1))
    runs = [rehearsal.run(rho=0.1, seed=seed) for seed in range(100)]
    assert runs[0][1].spent == pytest.approx(0.035)
    stated = np.sqrt(np.median([fitted.errors.noise.diagonal() for fitted, _ in runs], axis=0))
    assert stated == pytest.approx(np.std([fitted.beta for fitted, _ in runs], axis=0), rel=0.25)


@pytest.mark.parametrize(
    ("family", "options", "cause"),
    [
        ("binomial", {"weights": "years"}, "weights"),
        ("binomial", {"robust": True}, "robust"),
        ("binomial", {"site_intercepts": True}, "site.intercepts"),
        ("binomial", {"formula": "died ~ age + cluster(years)"}, "cluster"),
        ("binomial", {"formula": "died ~ dose"}, "has none for dose"),
        ("binomial", {"formula": "pressure ~ age"}, "between 0 and 1"),
        ("poisson", {"formula": "stage ~ age"}, "is a category"),
        ("gaussian", {"formula": "dose ~ age"}, "has none for dose"),
    ],
)
def test_what_has_no_private_form_is_refused_by_name(family, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(at_sites(draw(3, 0)), family, 1, columns=COLUMNS | {"dose": Number()}, **options)
