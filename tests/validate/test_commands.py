"""Saved fits, published models and a plan's steps, through an encrypted federation."""

import json
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import coxveil
from coxveil import example
from coxveil.cli import main
from coxveil_core.errors import InputError
from tests.support.validations import FORMULA, PUBLISHED

SAVED = Path(__file__).parents[1] / "formats" / "results-1"
R = json.loads((Path(__file__).parent / "answers.json").read_text("utf-8"))
SPLINE = "Surv(time, status) ~ ns(BMP6, df = 2) + LN_sig"


@pytest.fixture(scope="module")
def federation():
    with coxveil.Federation.local(example.SITES, example.STUDY) as opened:
        yield opened


@pytest.mark.slow
def test_the_command_takes_a_published_model_and_writes_every_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    words = ["validate", FORMULA, *(f"--coefficient={term}={value}" for term, value in PUBLISHED.items())]
    words += ["--times", "2,4.95", "--baseline", "0.7,0.55", "--centre", "0.4", "--local", str(example.SITES)]
    words += ["--study", str(example.STUDY)]
    words += ["--save", "out.json", "--csv", "out.csv", "--plot", "out.svg", "--report", "out.html"]
    done = CliRunner().invoke(main, words, catch_exceptions=False)
    assert done.exit_code == 0, done.output
    assert pd.read_csv("out.csv")["estimate"].tolist() == pytest.approx([row[0] for row in R["published"]])
    assert "Predicted risk" in Path("out.svg").read_text("utf-8")
    page = Path("out.html").read_text("utf-8")
    for text in ("Calibration by risk group", "lies on the diagonal", "Survival, with pointwise", "taken as known"):
        assert text in page
    assert coxveil.load("out.json").calibration.loc[2]["n"].sum() == 219


def test_an_earlier_step_and_a_saved_fit_predict_as_the_fit_itself_does(federation, tmp_path):
    plan = coxveil.Plan("split")
    plan.add("developed", "fit", formula=SPLINE, where="MHC2_sig > 0", pooled=True, baseline=True, times=[2, 5])
    asked = {"where": "MHC2_sig <= 0", "times": [2, 5], "groups": 1}
    results = federation.plan_run(plan.add("external", "validate", model="developed", **asked))
    rows = pd.concat(map(pd.read_csv, sorted(example.SITES.glob("*.csv"))), ignore_index=True).query("MHC2_sig <= 0")
    expected = [1 - results["developed"].predict(rows, times=[time])["estimate"].mean() for time in (2, 5)]
    assert results["external"].calibration["predicted"].tolist() == pytest.approx(expected)
    results["developed"].save(tmp_path / "fit.json")
    saved = federation.validate(model=tmp_path / "fit.json", **asked)
    pd.testing.assert_frame_equal(saved.summary, results["external"].summary)
    results.report(tmp_path / "paper.html")
    assert "lies on the diagonal" in (tmp_path / "paper.html").read_text("utf-8")


def test_a_rehearsal_compares_the_private_figures_with_the_exact_ones(federation):
    given = {"coefficients": pd.Series(PUBLISHED), "baseline": 0.55, "times": 5, "risk_cuts": 0.5}
    text = str(federation.validate(FORMULA, epsilon=4, rehearse=3, **given))
    for label in ("Brier score by 5", "Risk by 5 in group 2"):
        assert label in text


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({}, "needs a formula, or a saved fit"),
        ({"model": SAVED / "glm.json"}, "this is a result of glm"),
        ({"model": SAVED / "absent.json"}, "Cannot read"),
        ({"model": SAVED / "cox.json", "coefficients": PUBLISHED}, "either those or the model"),
        ({"model": SAVED / "cox.json", "formula": "Surv(time, status) ~ MHC2_sig"}, "has no term"),
        ({"model": SAVED / "private-cox.json", "times": 2, "epsilon": 1}, "cannot estimate the model's baseline"),
    ],
)
def test_a_wrong_model_is_refused(federation, given, cause):
    with pytest.raises(InputError, match=cause):
        federation.validate(**given)


@pytest.mark.parametrize(
    ("earlier", "model", "epsilon", "cause"),
    [
        ({}, "later", None, "'later' names no earlier step"),
        ({"analysis": "km", "formula": "Surv(time, status) ~ IPI"}, "first", None, "the step 'first' is km"),
        ({"pooled": True, "baseline": True, "times": [1]}, "first", None, "at the times 1, and not at 2"),
        ({"periods": {"BMP6": 2}}, "first", None, "A fit with periods cannot be validated"),
        ({}, "first", 1, "cannot estimate the model's baseline"),
    ],
)
def test_a_plan_is_refused_before_it_spends_on_a_model_that_cannot_be_validated(
    federation, earlier, model, epsilon, cause
):
    keys = {"analysis": "fit", "formula": FORMULA} | earlier
    plan = coxveil.Plan("wrong").add("first", keys.pop("analysis"), **keys)
    with pytest.raises(InputError, match=cause):
        federation.plan_check(plan.add("second", "validate", model=model, times=2), epsilon=epsilon)


def test_an_output_may_not_overwrite_the_model(tmp_path):
    (path := tmp_path / "fit.json").write_bytes((SAVED / "cox.json").read_bytes())
    done = CliRunner().invoke(
        main, ["validate", "--model", str(path), "--save", str(path), "--local", str(example.SITES)]
    )
    assert "would overwrite the model" in done.output


@pytest.mark.slow
def test_a_private_plan_validates_its_own_fit_with_that_fit_s_baseline(federation):
    plan = coxveil.Plan("private").add("model", "fit", formula=FORMULA, pooled=True, baseline=True, times=[5])
    results = federation.plan_run(plan.add("check", "validate", model="model", times=5, groups=2), epsilon=20)
    (kept,), checked = results["model"].values.baselines, results["check"].values
    assert checked.centre == -kept.log_hazard[0]
    assert checked.measures[1].estimate == pytest.approx(1, abs=0.3)
