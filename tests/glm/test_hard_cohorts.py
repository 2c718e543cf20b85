"""Extreme units, separation, aliasing and responses that cannot be modelled."""

from dataclasses import replace

import numpy as np
import pytest

from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.driver import Fit
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.engine.bootstrap import replicate
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.derivation import patient_weights
from coxveil_core.kernel.statistic import Scope, Step
from coxveil_core.study.dictionary import Category, Number
from tests.support.cox_fits import deal, estimates

FAMILIES = ("binomial", "poisson", "gaussian")
ROWS = 300


def simulate(family):
    """x and a linear response are multiples of 1/64, so they survive a large shift exactly."""
    rng = np.random.default_rng(0)
    x, z = np.round(rng.normal(size=ROWS) * 64) / 64, rng.integers(2, size=ROWS) * 1.0
    eta = 0.5 * x - 0.7 * z
    y = {
        "binomial": rng.random(ROWS) < 1 / (1 + np.exp(-eta)),
        "poisson": rng.poisson(np.exp(eta)),
        "gaussian": np.round(rng.normal(eta) * 64) / 64,
    }[family]
    return {"y": y * 1.0, "x": x, "z": z, "g": np.arange(ROWS) // 7 % 3 * 1.0}


def fit(columns, family, formula="y ~ x + z", sites=3, **options):
    dictionary = dict.fromkeys(columns, Number()) | {"g": Category(("a", "b", "c"))}
    return Rehearsal(GLM, GlmOptions(formula, family, **options), dictionary, deal(columns, sites)).run()[0]


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize(("unit", "shift"), [(1e-30, 0), (1e-6, 0), (1e12, 0), (1e30, 0), (1, 1.7e9), (2**-60, 2**40)])
def test_a_columns_unit_and_origin_change_nothing_else(family, unit, shift):
    columns = simulate(family)
    plain = estimates(fit(columns, family, robust=True))
    moved = estimates(fit(columns | {"x": (columns["x"] + shift) * unit}, family, robust=True))
    np.testing.assert_allclose(moved[1:] * [[unit], [1]], plain[1:], rtol=1e-7)
    assert moved[0, 0] == pytest.approx(plain[0, 0] - shift * plain[1, 0], rel=1e-7)


@pytest.mark.parametrize("robust", [False, True])
@pytest.mark.parametrize(("unit", "shift"), [(1e-30, 0), (1e30, 0), (1, 1e12)])
def test_a_linear_responses_unit_and_origin_change_nothing_else(unit, shift, robust):
    columns = simulate("gaussian")
    plain = fit(columns, "gaussian", robust=robust)
    moved = fit(columns | {"y": (columns["y"] + shift) * unit}, "gaussian", robust=robust)
    np.testing.assert_allclose(estimates(moved)[1:] / unit, estimates(plain)[1:], rtol=1e-4 if robust else 1e-8)
    assert (moved.deviance / unit**2, moved.warnings) == (pytest.approx(plain.deviance, rel=1e-9), [])


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("weight", [1e-20, 1e20])
def test_robust_errors_ignore_the_unit_of_the_weights(family, weight):
    columns = simulate(family) | {"w": np.full(ROWS, weight)}
    weighted = fit(columns, family, weights="w", robust=True)
    np.testing.assert_allclose(estimates(weighted), estimates(fit(columns, family, robust=True)), rtol=1e-7)


@pytest.mark.parametrize("family", FAMILIES)
def test_an_offset_far_from_zero_moves_only_the_intercept(family):
    columns = simulate(family)
    near, far = (fit(columns | {"o": columns["x"] ** 2 + by}, family, "y ~ x + z + offset(o)") for by in (0, 1e6))
    np.testing.assert_allclose(estimates(far) + np.array([[1e6, 0], [0, 0], [0, 0]]), estimates(near), rtol=1e-7)
    assert far.null_deviance == pytest.approx(near.null_deviance)


def test_a_nearly_perfect_line_keeps_its_small_errors():
    columns = simulate("gaussian")
    plain, steep = (fit(columns | {"y": columns["y"] + by * columns["x"]}, "gaussian") for by in (0, 2**30))
    np.testing.assert_allclose(estimates(steep)[:, 1], estimates(plain)[:, 1], rtol=1e-6)
    assert not steep.warnings


@pytest.mark.parametrize("robust", [False, True])
def test_a_perfect_line_is_named(robust):
    columns = simulate("gaussian")
    line = fit(columns | {"y": 3 + 0.1 * columns["x"]}, "gaussian", robust=robust)
    assert estimates(line)[:, 0] == pytest.approx([3, 0.1, 0], abs=1e-13)
    assert "give the response exactly" in line.warnings[0]


def test_a_wild_value_that_agrees_with_the_slope_changes_nothing():
    columns = simulate("binomial")
    wild = {name: np.append(values, 99999 if name == "x" else 1) for name, values in columns.items()}
    np.testing.assert_allclose(estimates(fit(wild, "binomial")), estimates(fit(columns, "binomial")), rtol=1e-6)


@pytest.mark.parametrize("rate", [1e3, 1e8])
def test_a_small_group_with_an_enormous_rate_gets_its_rate_ratio(rate):
    columns = simulate("poisson")
    few = np.arange(ROWS) < 3
    result = fit(columns | {"y": np.where(few, rate, columns["y"]), "z": few}, "poisson", "y ~ z")
    assert result.coefficients[1].estimate == pytest.approx(np.log(rate / columns["y"][~few].mean()), rel=1e-9)
    assert not result.warnings


def test_rates_that_span_many_powers_of_ten_are_fitted():
    rng = np.random.default_rng(1)
    columns = simulate("poisson") | {"x": rng.lognormal(size=ROWS).clip(max=8)}
    result = fit(columns | {"y": rng.poisson(np.exp(3 * columns["x"] - 9 * columns["z"]))}, "poisson")
    found, se = estimates(result).T
    assert (np.abs(found - [0, 3, -9]) < 3 * se).all()
    assert not result.warnings


@pytest.mark.parametrize("family", ["binomial", "poisson"])
@pytest.mark.parametrize(("level", "named"), [(2, ["gc"]), (0, ["(Intercept)", "gb", "gc"])])
def test_a_level_with_no_events_is_named_and_the_rest_stand(family, level, named):
    columns = simulate(family)
    result = fit(columns | {"y": columns["y"] * (columns["g"] != level)}, family, "y ~ x + g")
    assert (result.separated, result.converged) == (named, True)
    assert "gc may be infinite" in result.warnings[-1]
    rest = fit(columns, family, "y ~ x + g", where=f"g != '{'abc'[level]}'")
    np.testing.assert_allclose(estimates(result)[1], estimates(rest)[1], rtol=1e-5)


def test_a_majority_with_no_events_does_not_blame_the_intercept():
    columns = simulate("binomial")
    most = columns["g"] > 0
    assert fit(columns | {"y": columns["y"] * ~most, "z": most}, "binomial").separated == ["z"]


def test_complete_separation_is_named():
    columns = simulate("binomial")
    result = fit(columns | {"y": columns["x"] > 0.3}, "binomial")
    assert "x" in result.separated
    assert result.deviance < 1e-3


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("constant", [0, 0.1, 1.7e9 + 0.1])
def test_a_constant_column_is_aliased(family, constant):
    columns = simulate(family)
    result = fit(columns | {"c": np.full(ROWS, constant)}, family, "y ~ c + x + z")
    np.testing.assert_allclose(estimates(result)[[0, 2, 3]], estimates(fit(columns, family)), rtol=1e-7)
    assert result.warnings == ["c has no estimate: it is constant, or a combination of the terms before it."]


def test_an_empty_reference_level_is_named():
    result = fit(simulate("binomial"), "binomial", "y ~ g + x", where="g != 'a'")
    assert result.empty_references == ["g"]
    assert "compared with gc" in result.warnings[1]


def test_site_intercepts_name_an_empty_site_one_without_events_and_a_column_that_follows_the_sites():
    columns, homes = simulate("binomial"), np.arange(ROWS) % 3 + 1
    columns |= {"y": columns["y"] * (homes != 2), "z": homes * 0.3}
    result = fit(columns, "binomial", sites=homes, site_intercepts=True)
    assert result.separated == ["(Intercept) site-2"]
    assert result.warnings[0].startswith("(Intercept) site-0 has no estimate: that site has no rows")
    assert result.warnings[1].startswith("z has no estimate: it is constant within each site")


def test_only_site_intercepts_open_the_sites_own_values():
    scope = Scope({"y": Number(), "x": Number()}, ("a", "b"))
    assert GLM.needs(scope, GlmOptions("y ~ x", robust=True)).exposes == ()
    assert GLM.needs(scope, GlmOptions("y ~ x", site_intercepts=True)).exposes == ("a", "b")


@pytest.mark.parametrize(
    ("family", "response", "words"),
    [
        ("poisson", np.append(np.ones(ROWS - 2), [-1, -99]), "y is negative in 2 of 300 rows"),
        ("binomial", np.arange(ROWS) % 2 + 1, "between 0 and 1, but y does not in 150 of 300 rows"),
        ("binomial", np.zeros(ROWS), r"single value \(0\)"),
        ("binomial", np.ones(ROWS), r"single value \(1\)"),
        ("poisson", np.zeros(ROWS), r"single value \(0\)"),
        ("poisson", np.full(ROWS, 3), r"single value \(3\)"),
        ("gaussian", np.full(ROWS, 0.1), r"single value \(0.1\)"),
        ("gaussian", np.zeros(ROWS), r"single value \(0\)"),
        ("gaussian", np.full(ROWS, np.nan), "no rows .*300 left out, missing value"),
    ],
)
def test_a_response_that_cannot_be_modelled_is_refused_by_its_cause(family, response, words):
    with pytest.raises(AnalysisError, match=words):
        fit(simulate(family) | {"y": response}, family)


def test_a_response_may_be_constant_at_each_site_or_beside_an_exposure():
    columns = simulate("binomial")
    apart = fit(columns, "binomial", sites=columns["y"].astype(int))
    np.testing.assert_allclose(estimates(apart), estimates(fit(columns, "binomial")))
    all_died = fit(columns | {"y": np.ones(ROWS)}, "poisson", "y ~ offset(x)")
    assert all_died.coefficients[0].estimate == pytest.approx(-np.log(np.exp(columns["x"]).mean()))


def test_a_saturated_line_and_a_single_cluster_have_no_errors():
    columns = simulate("gaussian")
    line = fit({name: values[:2] for name, values in columns.items()}, "gaussian", "y ~ x", sites=2)
    alone = fit(columns | {"c": np.ones(ROWS)}, "gaussian", "y ~ x + cluster(c)", sites=1)
    for result in (line, alone):
        assert np.isnan(estimates(result)).tolist() == [[False, True]] * 2
        assert "no standard errors" in result.warnings[0]


@pytest.mark.parametrize("family", FAMILIES)
def test_replicates_start_from_the_full_fit_and_share_three_rounds(family):
    columns, options, count = simulate(family), GlmOptions("y ~ x + z", family), 20

    def needs(scope, options):
        return replace(GLM.needs(scope, options), steps={"again": Step(GLM, options, replicates=count)})

    def drive(sums, options):
        whole = Fit(sums, options)
        before = sums.rounds
        return replicate(sums, "again", whole.replicate, 3), sums.rounds - before

    resampling = replace(GLM, needs=needs, drive=drive)
    (draws, rounds), _ = Rehearsal(resampling, options, dict.fromkeys(columns, Number()), deal(columns, 1)).run()
    assert rounds <= 3
    for number in (1, count):
        weights = patient_weights(bytes(4), number, ROWS)
        exact = estimates(fit(columns | {"w": weights}, family, weights="w"))
        assert (np.abs(draws[number - 1] - exact[:, 0]) < 0.01 * exact[:, 1]).all()
