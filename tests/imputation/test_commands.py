"""Imputation through an encrypted federation: the command, a plan, the report and a saved result."""

import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import coxveil
from coxveil.cli import main

FORMULA = "Surv(time, status == 2) ~ age + log(bili) + log(copper)"
PLAN = f"""
name: pbc
steps:
  complete: {{analysis: fit, formula: "{FORMULA}"}}
  imputed: {{analysis: fit, formula: "{FORMULA}", impute: 3}}
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("sites").mkdir()
    for site, rows in pd.read_csv(Path(__file__).with_name("pbc.csv")).groupby("site"):
        rows.drop(columns="site").to_csv(f"sites/site-{site}.csv", index=False)
    return lambda *words: CliRunner().invoke(main, [*words, "--local", "sites"], catch_exceptions=False)


@pytest.mark.slow
def test_the_command_reports_its_imputations_and_saves_a_result_that_keeps_them(command):
    done = command(
        "fit", FORMULA, "--impute", "3", "--impute-using", "albumin", "--save", "fit.json", "--report", "fit.html"
    )
    assert done.exit_code == 0, done.output
    for text in ("418", "Imputed values", "Missing information", "proportional hazards"):
        assert text in done.stdout
    assert "log(copper) (108 missing, linear regression)" in Path("fit.html").read_text("utf-8")
    fit = coxveil.load("fit.json")
    assert "albumin" in fit.values.imputation.predictors
    contrast, row = fit.contrast("log(copper)").coefficients[0], fit.coefficients[2]
    assert (contrast.ci_low, contrast.p) == pytest.approx((row.ci_low, row.p))


def test_a_plan_imputes_in_one_step_and_its_report_says_which(command):
    Path("plan.yaml").write_text(PLAN)
    done = command("plan", "run", "plan.yaml", "--json", "--report", "plan.html")
    assert done.exit_code == 0, done.output
    assert [step["n"] for step in json.loads(done.stdout)["steps"].values()] == [310, 418]
    assert "Each analysis that did not impute used its complete cases" in Path("plan.html").read_text("utf-8")


@pytest.mark.parametrize(
    "words",
    [("fit", FORMULA), ("glm", "albumin ~ chol"), ("effect", "Surv(time, status == 2) ~ hepato", "--adjust", "age")],
)
def test_a_private_job_refuses_it_by_name(command, words):
    done = command(*words, "--impute", "5", "--epsilon", "1")
    assert done.exit_code
    assert "For impute there is no private form" in done.output
