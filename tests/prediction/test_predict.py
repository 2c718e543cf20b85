"""Saved results predict as R's predict and survfit do. answers.R made the answers."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from pytest import approx

import coxveil
from coxveil import AnalysisWarning, CoxveilError, example
from coxveil.cli import main
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.kernel.statistic import Scope

HERE = Path(__file__).parent
ANSWERS = json.loads((HERE / "answers.json").read_text())
TIMES = ANSWERS["times"]
OLD = HERE.parent / "formats" / "results-1"


def run(*words, fails=False):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert bool(done.exit_code) == fails, done.output
    return done


def agrees(frame, answer):
    for key, values in answer.items():
        assert frame[key].tolist() == approx(list(values), rel=2e-6, abs=1e-9, nan_ok=True), key


@pytest.fixture(scope="module")
def saved(federation, tmp_path_factory):
    path = tmp_path_factory.mktemp("saved") / "fit.json"
    federation.fit(ANSWERS["cox"]["by_site"]["formula"], baseline=True, times=TIMES).save(path)
    return path


@pytest.mark.parametrize("case", ANSWERS["cox"])
def test_a_saved_cox_fit_predicts_as_r_does(fit, patients, tmp_path, case):
    answer = ANSWERS["cox"][case]
    options = {"pooled": answer["site"] is None, "baseline": True, **dict(answer["options"])}
    fit(answer["formula"], **options).save(tmp_path / "fit.json")
    fit = coxveil.load(tmp_path / "fit.json")
    assert "every event time" in fit.warnings[-1]
    agrees(fit.predict(patients), answer["lp"])
    agrees(fit.predict(patients, type="risk"), {"estimate": answer["risk"]})
    agrees(fit.predict(patients, times=TIMES, site=answer["site"]), answer["survival"])


@pytest.mark.parametrize("case", ANSWERS["glm"])
def test_a_glm_predicts_as_r_does(glm, patients, case):
    answer = ANSWERS["glm"][case]
    fit = glm(answer["formula"], family=case)
    agrees(fit.predict(patients, type="link"), answer["link"])
    agrees(response := fit.predict(patients), answer["response"])
    if case == "gaussian":
        agrees(response, {"ci_low": answer["low"]})
    if case == "binomial":
        eta = np.add(answer["link"]["estimate"], 1.959964 * np.array(answer["link"]["se"]))
        agrees(response, {"ci_high": 1 / (1 + np.exp(-eta))})


def test_each_site_may_have_its_intercept(glm, patients):
    fit = glm("untied ~ age", site_intercepts=True)
    beta = fit.summary["estimate"]
    agrees(fit.predict(patients, site="west"), {"estimate": beta["(Intercept) west"] + beta["age"] * patients["age"]})
    with pytest.raises(CoxveilError, match="Name the site to predict for: 'east', 'north', 'west'"):
        fit.predict(patients)


def test_predictions_keep_the_index_and_a_row_with_a_gap(saved, patients):
    fit, index = coxveil.load(saved), pd.MultiIndex.from_tuples([(9, "x"), (2, "y"), (2, "y"), (0, "z")])
    patients = patients.set_axis(index).assign(marker=[2, None, 6.5, 1])
    with pytest.warns(AnalysisWarning, match="no prediction for 1 row with a missing value"):
        found = fit.predict(patients, type="survival", site="north")
    assert found.index.equals(index.repeat(4)) and found["time"].tolist() == TIMES * 4
    expected = np.reshape(ANSWERS["cox"]["by_site"]["survival"]["estimate"], (4, 4))
    expected[1] = np.nan
    assert found["estimate"].tolist() == approx(expected.ravel().tolist(), rel=2e-6, nan_ok=True)
    assert fit.predict(patients[:0]).shape == (0, 4)


def test_a_hazard_ratio_against_a_reference_patient_is_a_contrast(saved, patients):
    fit, reference = coxveil.load(saved), {"age": 45, "marker": 2, "arm": "b", "sex": "m"}
    found, contrast = fit.predict(patients, type="risk", reference=reference).iloc[0], fit.contrast("10 * age").summary
    assert found[["estimate", "ci_low"]].tolist() == approx(contrast.iloc[0][["hazard_ratio", "hr_low"]].tolist())


def test_terms_far_from_zero_lose_nothing(fit, patients):
    answer = ANSWERS["cox"]["by_site"]
    formula = answer["formula"].replace("age", "I(age + 1e6)")
    fit = fit(formula, baseline=True, baseline_site="north", times=tuple(TIMES))
    assert {kept.site for kept in fit.values.baselines} == {"north"}
    agrees(fit.predict(patients, type="survival"), answer["survival"])


def test_the_command_reads_an_export_and_keeps_ids_as_text(saved, patients, tmp_path):
    patients.to_csv(tmp_path / "new.csv", sep=";", decimal=",")
    words = "predict", saved, tmp_path / "new.csv", "--times", "3,8", "--site", "north", "--id", "name"
    done = run(*words, "--json", "--csv", tmp_path / "out.csv")
    printed = json.loads(done.stdout)
    expected = np.reshape(ANSWERS["cox"]["by_site"]["survival"]["ci_low"], (4, 4))[:, 1:3].ravel()
    assert [row["ci_low"] for row in printed["predictions"]] == approx(expected, rel=2e-6)
    assert [printed["predictions"][1][key] for key in ("row", "id", "time")] == [1, "007", 8]
    assert "extrapolation" in printed["warnings"][0] and "extrapolation" in done.stderr
    assert "2,'=p2,3" in (tmp_path / "out.csv").read_text()
    assert "lower 95%" in run(*words).stdout
    assert "overwrite" in run(*words, "--csv", tmp_path / "new.csv", fails=True).stderr


def test_predicting_needs_no_openfhe(saved):
    script = "import sys; sys.modules['openfhe'] = None; from coxveil.cli import main; main()"
    words = [sys.executable, "-c", script, "predict", saved, HERE / "patients.csv", "--json"]
    printed = json.loads(subprocess.run(words, capture_output=True, check=True).stdout)
    agrees(pd.DataFrame(printed["predictions"]), ANSWERS["cox"]["by_site"]["lp"])


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"times": 3}, "Name the site to predict for"),
        ({"times": 3, "site": "south"}, "No site named 'south'"),
        ({"times": 4, "site": "north"}, "only at 0.5, 3, 8, 15. To predict at 4, fit again"),
        ({"times": -1, "site": "north"}, "not negative"),
        ({"times": 3, "type": "risk"}, "Times are for a Cox model's survival"),
        ({"type": "response"}, "Choose from 'lp', 'risk', 'survival'"),
        ({"site": "north"}, "the same at every site"),
        ({"reference": {"age": 50}}, "needs a value for 'arm'"),
        ({"level": 95}, "between 0 and 1"),
        ({"step": "model"}, "has no steps"),
        ({"id": "nhs"}, "no column 'nhs'"),
    ],
)
def test_what_cannot_be_predicted_is_refused(saved, patients, asked, message):
    with pytest.raises(CoxveilError, match=message):
        coxveil.load(saved).predict(patients, **asked)


def test_bad_patients_are_refused(saved, patients):
    for data, message in [
        (patients.drop(columns="arm"), "no column 'arm', which the prediction needs"),
        (patients.assign(arm="d"), "row 1, column 'arm': 'd' is not a level"),
        (patients.to_dict(), "DataFrame or a file, not a dict"),
    ]:
        with pytest.raises(CoxveilError, match=message):
            coxveil.load(saved).predict(data)


def test_an_older_result_predicts_with_its_study_and_says_how_to_get_survival():
    fit, file = coxveil.load(OLD / "cox.json"), example.SITES / "abc.csv"
    with pytest.raises(CoxveilError, match="Give its study file"):
        fit.predict(file)
    beta, rows = fit.summary["estimate"], pd.read_csv(file)
    grade = rows["IPI"].map({"Low": 0, "Medium": beta["IPIMedium"], "High": beta["IPIHigh"]})
    with pytest.warns(AnalysisWarning, match="no prediction for 4 rows"):
        agrees(fit.predict(file, study=example.STUDY), {"estimate": rows["LN_sig"] * beta["LN_sig"] + grade})
    with pytest.raises(CoxveilError, match="Fit again with --baseline"):
        fit.predict(file, study=example.STUDY, times=5)
    with pytest.raises(CoxveilError, match="cannot predict"):
        coxveil.load(OLD / "km.json").predict(file)


def test_a_step_of_a_plan_predicts_unless_it_reads_a_derived_column(federation, patients, tmp_path):
    answer = ANSWERS["cox"]["pooled"]
    steps = {
        "model": {"analysis": "fit", "formula": answer["formula"], "pooled": True, "baseline": True, "times": TIMES},
        "again": {"analysis": "fit", "formula": "Surv(tied, status) ~ score", "use": {"score": "model.risk"}},
    }
    (tmp_path / "plan.yaml").write_text(json.dumps({"name": "Prognosis", "steps": steps}))
    federation.plan_run(tmp_path / "plan.yaml").save(tmp_path / "plan.json")
    results = coxveil.load(tmp_path / "plan.json")
    agrees(results.predict(patients, step="model", times=TIMES), answer["survival"])
    agrees(results["model"].predict(patients, times=TIMES), answer["survival"])
    words = "predict", tmp_path / "plan.json", HERE / "patients.csv"
    assert "models are 'model', 'again'" in run(*words, fails=True).stderr
    assert "derived from an earlier step" in run(*words, "--step", "again", fails=True).stderr


def test_a_kept_baseline_needs_the_permission_of_each_site_that_it_shows(federation):
    scope = Scope(federation.study.columns, ("east", "north"))

    def needs(**options):
        return COX.needs(scope, CoxOptions("Surv(tied, status) ~ age", **options))

    assert needs(baseline=True).exposes == ("east", "north")
    assert needs(baseline=True, baseline_site="north").exposes == ("north",)
    assert needs(baseline=True, pooled=True).exposes == needs().exposes == ()
    assert "baseline" not in needs().steps
    kept_at = (), tuple(np.linspace(0, 1, 25)), tuple(np.linspace(0, 1, 24))
    assert [needs(baseline=True, times=times).pooled for times in kept_at] == [True, True, False]
