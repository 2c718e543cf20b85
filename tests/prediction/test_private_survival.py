"""Survival from a private fit: what it spends, and that its intervals allow for the noise."""

import json
from pathlib import Path

import numpy as np
import pytest
from pytest import approx

import coxveil
from benchmarks import private_survival
from coxveil import CoxveilError
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from tests.support.saved_fits import result

ANSWERS = json.loads((Path(__file__).parent / "answers.json").read_text())
PROFILE = {"age": 55, "marker": 2, "arm": "b", "sex": "m", "dose": 0.3}


@pytest.fixture(scope="module")
def private(by_row):
    return lambda formula, epsilon, **options: result(PRIVATE_COX, CoxOptions(formula, **options), *by_row, epsilon)


@pytest.mark.parametrize("case", ["by_site", "offset", "breslow_strata"])
def test_with_little_noise_it_nears_the_exact_survival(private, patients, case):
    answer, times = ANSWERS["cox"][case], (3, 8, 15)
    fit = private(answer["formula"], 1000, pooled=answer["site"] is None, baseline=True, times=times)
    found = fit.predict(patients[:3], type="survival", site=answer["site"])
    exact, se = (np.reshape(answer["survival"][key], (4, 4))[:3, 1:].ravel() for key in ("estimate", "se"))
    assert (np.abs(found["estimate"] - exact) < se + 0.01).all()
    assert np.median(found["se"] / se) == approx(1, abs=0.25)


def test_the_baseline_is_charged_within_the_budget_and_widens_with_the_noise(private):
    options = {"pooled": True, "profiles": (PROFILE,), "times": (0, 8), "zph": "rank"}
    loud, quiet = (private("Surv(tied, status) ~ age", epsilon, **options) for epsilon in (0.3, 30))
    assert loud.privacy.rho_spent == approx(loud.privacy.rho) and loud.privacy.rho_spent <= loud.privacy.rho
    assert loud.values.baselines[0].variance[1] > 10 * quiet.values.baselines[0].variance[1]
    assert "poorly known" in loud.warnings[-1] and not quiet.warnings
    assert loud.survival.iloc[0][["survival", "ci_low", "ci_high"]].tolist() == [1, 1, 1]


@pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")  # the noise is real, and so is any warning of it
def test_a_saved_private_fit_predicts_what_the_job_did(federation, patients, tmp_path):
    asked = {"predict": PROFILE, "baseline_site": "east", "times": [3, 8], "epsilon": 50}
    federation.fit("Surv(tied, status) ~ age + arm", **asked).save(tmp_path / "fit.json")
    fit = coxveil.load(tmp_path / "fit.json")
    assert fit.privacy.rho_spent <= fit.privacy.rho and "Predicted survival" in fit.text()
    offline = fit.predict(patients[:1], type="survival")[["estimate", "ci_low", "ci_high"]]
    assert offline.to_numpy() == approx(fit.survival[["survival", "ci_low", "ci_high"]].to_numpy())


@pytest.mark.parametrize("times", [None, [0], np.arange(1, 26) / 2])
def test_it_needs_a_few_stated_times(federation, times):
    with pytest.raises(CoxveilError, match="Give from 1 to 24"):
        federation.fit("Surv(tied, status) ~ age", baseline=True, times=times, epsilon=1)


@pytest.mark.slow
def test_intervals_hold_the_truth():
    runs = [private_survival.study(900, 2, seed % 2 == 0, seed) for seed in range(16)]
    held, error, width = np.mean(runs, axis=(0, 2, 3))
    assert held > 0.93 and error < 0.05 and width < 0.3
