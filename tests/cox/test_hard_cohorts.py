"""Cohorts that break a naive fit: aliased, infinite, badly scaled, overflowing, sparse."""

import numpy as np
import pytest
from pytest import approx

from coxveil_core.errors import AnalysisError
from coxveil_core.study.dictionary import Category, Number, Time
from tests.support.cox_fits import estimates, fit, plain_derivatives, simulate

both = pytest.mark.parametrize("pooled", [False, True], ids=["stratified", "pooled"])


def steps_from_the_maximum(columns, result, pooled, sites=3):
    """The distance left, in standard errors, by the plain likelihood. It also checks the errors and log-likelihood."""
    rows, (beta, se) = len(columns["time"]), estimates(result).T
    x = np.column_stack([columns[row.term] for row in result.coefficients])
    start, homes = columns.get("start", np.full(rows, -1.0)), np.arange(rows) % (1 if pooled else sites)
    parts = [
        plain_derivatives(x[at], beta, start[at], columns["time"][at], columns["status"][at] > 0, np.ones(at.sum()))
        for at in (homes == home for home in np.unique(homes))
    ]
    loglik, score, information = (sum(values) for values in zip(*parts, strict=True))
    assert result.loglik == approx(loglik, rel=1e-9)
    assert se == approx(np.sqrt(np.linalg.inv(information).diagonal()), rel=1e-6)
    return np.sqrt(score @ np.linalg.solve(information, score))


@both
def test_collinear_and_constant_terms_get_no_estimate(pooled):
    columns = simulate()
    plain, _ = fit(columns, pooled=pooled, robust=True)
    columns |= {"mix": 0.1 * columns["x"] - 3 * columns["z"] + 7, "same": np.full(300, 0.1), "none": np.zeros(300)}
    formula = "Surv(time, status) ~ same + x + z + mix + none"
    result, _ = fit(columns, formula, pooled=pooled, robust=True, zph="identity")
    assert estimates(result)[1:3] == approx(estimates(plain), rel=1e-7)
    assert [row.term for row in result.coefficients if row.estimate is None] == ["same", "mix", "none"]
    assert [warning.split()[0] for warning in result.warnings] == ["same", "mix", "none"]
    assert result.covariance[0] == [None] * 5 and result.wald.df == 2
    assert [row.term for row in result.proportional_hazards.terms] == ["x", "z"]


def test_a_property_of_the_site_can_be_estimated_only_when_pooled():
    columns = simulate() | {"beds": np.arange(300) % 3 * 110.3}
    assert fit(columns, "Surv(time, status) ~ x + beds")[0].coefficients[1].estimate is None
    result, _ = fit(columns, "Surv(time, status) ~ x + beds", pooled=True)
    assert steps_from_the_maximum(columns, result, pooled=True) < 1e-7


@both
def test_a_term_that_varies_only_outside_the_risk_sets_is_aliased(pooled):
    columns = simulate() | {"early": np.zeros(300)}
    columns["time"][:9], columns["status"][:9], columns["early"][:9] = 0, 0, 1
    result, _ = fit(columns, "Surv(time, status) ~ x + early", pooled=pooled)
    assert [row.estimate is None for row in result.coefficients] == [False, True]


@both
@pytest.mark.parametrize("formula", ["Surv(time, status) ~ 1", "Surv(time, status) ~ same"])
def test_a_model_with_nothing_to_estimate(formula, pooled):
    columns = simulate() | {"same": np.ones(300)}
    result, _ = fit(columns, formula, pooled=pooled, robust=True, concordance=True, ridge=1.0)
    assert result.loglik == approx(fit(columns, pooled=pooled)[0].null_loglik, rel=1e-11)
    assert (result.likelihood_ratio.p, result.concordance.estimate) == (None, 0.5)


@both
@pytest.mark.parametrize("rows", [60, 3000])
@pytest.mark.parametrize("sign", [-1, 1])
def test_an_infinite_coefficient_keeps_its_last_value(pooled, rows, sign):
    columns = simulate(rows) | {"rare": (np.arange(rows) < 6) * 1.0}
    columns["time"][:6], columns["status"][:6] = (50, 0) if sign < 0 else (0, 1)
    result, rounds = fit(columns, "Surv(time, status) ~ x + rare", pooled=pooled)
    others, _ = fit(columns, "Surv(time, status) ~ x", pooled=pooled, where="rare == 0")
    assert sign * result.coefficients[1].estimate > 12
    assert len(result.warnings) == 1 and "rare may be infinite" in result.warnings[0]
    if sign < 0:
        assert result.coefficients[0].estimate == approx(others.coefficients[0].estimate, rel=1e-6)
    assert rounds <= 15


@both
def test_a_reference_level_without_events_names_the_other_levels(pooled):
    columns = simulate() | {"arm": np.arange(300) // 100}
    columns["status"][:100] = 0
    described = {"arm": Category(("a", "b", "c"))}
    result, rounds = fit(columns, "Surv(time, status) ~ x + arm", described=described, pooled=pooled)
    assert [warning.split()[3] for warning in result.warnings] == ["armb", "armc"]
    assert rounds <= 15


@both
def test_a_covariate_that_orders_the_events_perfectly(pooled):
    columns = simulate()
    columns["x"] = -columns["time"] + 0.5 * columns["status"]
    result, rounds = fit(columns, "Surv(time, status) ~ x", pooled=pooled)
    assert result.coefficients[0].estimate > 10 and rounds <= 15
    assert "x may be infinite" in result.warnings[0]


@both
def test_no_events_is_an_error(pooled):
    with pytest.raises(AnalysisError, match=r"no events.*300 rows"):
        fit(simulate() | {"status": np.zeros(300)}, pooled=pooled)
    with pytest.raises(AnalysisError, match="300 left out, filter"):
        fit(simulate(), pooled=pooled, where="x > 99")


@both
@pytest.mark.parametrize("hint", [None, (0.0, 1.0), (-1e12, 1e12)])
@pytest.mark.parametrize(("scale", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9), (2**-30, 1), (1e30, 0), (1e-30, 0)])
def test_the_unit_and_origin_of_a_covariate_do_not_matter(pooled, hint, scale, shift):
    columns, extras = simulate(), {"pooled": pooled, "robust": True, "zph": "identity"}
    plain, plain_rounds = fit(columns, **extras)
    moved = {"x": columns["x"] * scale + shift, "z": columns["z"] / scale}
    result, rounds = fit(columns | moved, described={"x": Number(hint), "z": Number(hint)}, **extras)
    assert estimates(result) * [[scale], [1 / scale]] == approx(estimates(plain), rel=1e-8)
    assert result.proportional_hazards.overall.statistic == approx(plain.proportional_hazards.overall.statistic)
    # A stratified fit saves two rounds where the first one can guess the scale.
    assert not result.warnings and (rounds <= plain_rounds + 1 if pooled else plain_rounds <= 5 and rounds <= 7)


@both
def test_a_scaled_ridge_penalty_ignores_unit_and_origin(pooled):
    columns = simulate()
    plain, _ = fit(columns, ridge=20.0, pooled=pooled)
    result, _ = fit(columns | {"x": columns["x"] + 1e12, "z": columns["z"] * 1e-9}, ridge=20.0, pooled=pooled)
    assert estimates(result) * [[1], [1e-9]] == approx(estimates(plain), rel=1e-8)


@both
@pytest.mark.parametrize("weight", [1e-9, 1e9])
def test_the_unit_of_the_weights_does_not_matter(pooled, weight):
    columns = simulate() | {"w": np.full(300, weight), "exposure": np.full(300, 1e9)}
    result, _ = fit(columns, "Surv(time, status) ~ x + z + offset(exposure)", weights="w", robust=True, pooled=pooled)
    assert estimates(result) == approx(estimates(fit(columns, robust=True, pooled=pooled)[0]), rel=1e-8)


@pytest.mark.parametrize(("scale", "word"), [(1e200, "large"), (1e-200, "small")])
def test_absurd_values_are_refused_by_name(scale, word):
    columns = simulate()
    with pytest.raises(AnalysisError, match=f"values of x are too {word}"):
        fit(columns | {"x": columns["x"] * scale})


@both
@pytest.mark.parametrize("response", ["Surv(time, status)", "Surv(start, time, status)"])
def test_a_linear_predictor_that_would_overflow(pooled, response):
    columns = simulate()
    columns["time"] += 1
    columns["x"][0], columns["time"][0], columns["status"][0] = 5000, 1, 1
    columns["x"][1], columns["status"][1] = -5000, 0
    if "start" in response:
        columns["start"] = np.floor(columns["time"] * np.linspace(0, 0.9, 300))
    result, rounds = fit(columns, f"{response} ~ x + z", pooled=pooled)
    assert result.coefficients[0].estimate * 5000 > 1000 and not result.warnings
    assert steps_from_the_maximum(columns, result, pooled) < 1e-7
    assert rounds <= 15


@both
def test_a_rare_strong_effect_is_not_overshot(pooled):
    columns = simulate(2000) | {"rare": (np.arange(2000) < 6) * 1.0}
    columns["time"][:6], columns["status"][:6] = [0, 0, 0, 0, 0, 2], 1
    result, rounds = fit(columns, "Surv(time, status) ~ x + rare", pooled=pooled)
    assert steps_from_the_maximum(columns, result, pooled) < 1e-7
    assert not result.warnings and rounds <= 15


@both
def test_nearly_collinear_terms_keep_their_precision(pooled):
    columns = simulate()
    plain, _ = fit(columns, pooled=pooled, sites=30)
    result, _ = fit(columns | {"z": columns["x"] + columns["z"] / 4096}, pooled=pooled, sites=30)
    assert estimates(result)[1] / 4096 == approx(estimates(plain)[1], rel=1e-6)


@both
def test_events_at_time_zero(pooled):
    columns = simulate()
    result, _ = fit(columns | {"time": columns["time"] - 1}, pooled=pooled, zph="log")
    assert estimates(result) == approx(estimates(fit(columns, pooled=pooled)[0]), rel=1e-10)
    assert result.proportional_hazards is None and "time zero" in result.warnings[0]


@both
def test_sites_without_rows_events_or_a_level(pooled):
    columns = simulate()
    homes = np.where(
        columns["status"] == 0, np.arange(300) % 2 * 2, np.where(columns["z"] > 0, 2, np.arange(300) % 2 + 2)
    )
    result, _ = fit(columns, sites=homes, pooled=pooled, robust=True, concordance=True, zph="km")
    kept = (homes > 0) | pooled
    others, _ = fit(
        {name: values[kept] for name, values in columns.items()}, sites=homes[kept], pooled=pooled, robust=True
    )
    assert result.n == 300 and estimates(result) == approx(estimates(others), rel=1e-9)


@both
def test_a_hundred_sites(pooled):
    columns = simulate(700)
    result, rounds = fit(columns, sites=100, pooled=pooled)
    assert steps_from_the_maximum(columns, result, pooled, sites=100) < 1e-7
    assert rounds <= 9


@pytest.mark.parametrize(("unit", "jitter", "tied"), [(0.01, 1e-9, True), (1e6, 1e-2, True), (1, 1e-3, False)])
def test_times_that_differ_by_rounding_are_tied_as_in_r(unit, jitter, tied):
    columns = simulate()
    time = columns["time"] * unit + jitter * (np.arange(300) % 2)
    result, _ = fit(columns | {"time": time}, described={"time": Time(max=201 * unit)})
    assert (result.loglik == approx(fit(columns)[0].loglik, rel=1e-12)) == tied


@pytest.mark.slow
def test_two_hundred_terms():
    rng = np.random.default_rng(1)
    columns = simulate(1500) | {f"v{index}": rng.normal(size=1500) for index in range(198)}
    result, rounds = fit(columns, f"Surv(time, status) ~ {' + '.join(list(columns)[2:])}")
    assert len(result.coefficients) == 200 and rounds <= 9
    assert steps_from_the_maximum(columns, result, pooled=False) < 1e-7
