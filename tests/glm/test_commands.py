"""The command, its outputs and contrasts, through an encrypted federation."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import coxveil
from coxveil import CoxveilError, Federation
from coxveil.cli import main
from coxveil_core.numerics.contrasts import parse_contrast

HERE = Path(__file__).parent
SAVED = HERE.parent / "formats" / "results-1"
ANSWERS = json.loads((HERE / "answers.json").read_text())
COHORT = pd.read_csv(HERE / "cohort.csv")


def run(*words, fails=False):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert bool(done.exit_code) == fails, done.output
    return done


@pytest.fixture(scope="module")
def federation():
    with Federation.local({site: rows.drop(columns="site") for site, rows in COHORT.groupby("site")}) as opened:
        yield opened


@pytest.fixture(scope="module")
def line(federation):
    return federation.glm("score ~ age + marker + arm")


def test_the_command_infers_a_worded_response_and_writes_every_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sites").mkdir()
    for site, rows in COHORT.assign(died=COHORT["died"].map({0: "no", 1: "yes"})).groupby("site"):
        rows.drop(columns="site").to_csv(f"sites/{site}.csv", index=False)
    files = ["--save", "fit.json", "--csv", "fit.csv", "--plot", "fit.svg", "--report", "fit.html"]
    formula, expected = "died ~ age + marker + arm", ANSWERS["binomial sites"]
    done = run("glm", formula, "--family", "binomial", "--site-intercepts", "--local", "sites", *files)
    assert "Logistic regression" in done.stdout
    table = pd.read_csv("fit.csv")
    assert table["term"].tolist() == expected["terms"]
    np.testing.assert_allclose(table["odds_ratio"], np.exp(expected["estimates"]), rtol=1e-7)
    plot = Path("fit.svg").read_text("utf-8")
    assert "Odds ratio" in plot
    assert "Intercept" not in plot
    assert "with an intercept for each site, by maximum likelihood" in Path("fit.html").read_text("utf-8")
    fit = coxveil.load("fit.json")
    assert isinstance(fit, coxveil.GlmFit)
    assert (fit.n, fit.deviance) == (expected["n"], pytest.approx(expected["deviance"]))


def test_a_linear_model_has_students_intervals_and_no_ratios(line):
    table = line.summary
    assert list(table) == ["estimate", "se", "ci_low", "ci_high", "t", "p"]
    np.testing.assert_allclose(table["ci_high"] - table["estimate"], stats.t.ppf(0.975, 286) * table["se"])
    assert line.plot().get_xscale() == "linear"


def test_contrasts_equal_a_refit_with_another_reference_and_unit(federation, line):
    other = federation.glm("score ~ I(age / 10) + marker + relevel(arm, 'b')")
    found = line.contrast("10 * age", "armc - armb")
    np.testing.assert_allclose(found.summary, other.summary.iloc[[1, 4]], rtol=1e-8)


def test_the_joint_test_of_a_factor_is_the_f_test_of_its_deviance(federation, line):
    test = line.contrast("armb", "armc", "armb - armc").test
    ratio = (federation.glm("score ~ age + marker").deviance - line.deviance) / line.values.dispersion
    expected = (ratio, 2, stats.f.sf(ratio / 2, 2, 286))
    assert (test.statistic, test.df, test.p) == pytest.approx(expected, rel=1e-10, abs=0)


@pytest.mark.parametrize(
    ("analysis", "ratio"),
    [("cox", "hazard"), ("private-cox", "hazard"), ("glm", "odds"), ("private-glm", "odds")],
)
def test_the_shell_takes_a_contrast_of_any_saved_fit(analysis, ratio):
    fit = coxveil.load(SAVED / f"{analysis}.json")
    first, second = fit.summary.index[-2:]
    words = "contrast", SAVED / f"{analysis}.json", f"{first} - {second}"
    (row,) = json.loads(run(*words, "--json").stdout)["coefficients"]
    signs = np.array([1, -1])
    assert row["estimate"] == pytest.approx(signs @ fit.summary["estimate"].iloc[-2:])
    assert row["se"] ** 2 == pytest.approx(signs @ fit.covariance.iloc[-2:, -2:] @ signs)
    assert f"{ratio} ratio" in run(*words).stdout


def test_a_contrast_needs_a_model_and_terms_with_estimates(federation):
    assert "has no coefficients" in run("contrast", SAVED / "km.json", "age", fails=True).output
    with pytest.warns(coxveil.AnalysisWarning, match="has no estimate"):
        fit = federation.glm("score ~ age + I(2 * age)")
    assert fit.contrast("age").coefficients[0].se == pytest.approx(fit.coefficients[1].se)
    with pytest.raises(CoxveilError, match="no standard error"):
        fit.contrast("age - I(2 * age)")


TERMS = ["(Intercept)", "size20", "size20-50", "I(a - b)", "a", "a:b"]


@pytest.mark.parametrize(
    ("text", "multipliers"),
    [
        ("(Intercept) + 6e1*a", [1, 0, 0, 0, 60, 0]),
        ("size20-50-size20", [0, -1, 1, 0, 0, 0]),
        (" -`I(a - b)` / 2 + a:b * .5 ", [0, 0, 0, -0.5, 0, 0.5]),
        ("a + a", [0, 0, 0, 0, 2, 0]),
    ],
)
def test_a_contrast_is_read_with_the_coefficients_own_names(text, multipliers):
    assert parse_contrast(text, TERMS).tolist() == multipliers


@pytest.mark.parametrize("text", ["", "ab", "a a", "a * a", "a + 1", "a -", "a - a", "a / 0", "1e999 * a"])
def test_anything_else_is_refused(text):
    with pytest.raises(CoxveilError, match="contrast"):
        parse_contrast(text, TERMS)
