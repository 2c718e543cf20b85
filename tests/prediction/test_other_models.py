"""Predictions from competing-risks and penalised fits, and the unit on time axes."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

from coxveil import AnalysisWarning, CoxveilError
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.study.dictionary import Time
from coxveil_site.sources.layout import Layout, Source
from tests.support.saved_fits import result

ANSWERS = json.loads((Path(__file__).parent / "answers.json").read_text())
RELAPSE = 'Surv(untied, cause == "relapse") ~ age + arm'


def test_a_fine_gray_fit_predicts_incidence_as_r_does(by_row, patients):
    times = tuple(4 * time for time in ANSWERS["times"])
    fit = result(COX, CoxOptions(RELAPSE, fine_gray=True, baseline=True, times=times), *by_row)
    found = fit.predict(patients, times=times, site="east")
    for key, values in ANSWERS["fine_gray"].items():
        assert found[key].tolist() == approx(values, rel=2e-6, abs=1e-9), key
    with pytest.raises(CoxveilError, match="Choose from 'lp', 'risk', 'incidence'"):
        fit.predict(patients, type="survival", site="east")


def test_survival_from_one_cause_warns_that_it_is_no_risk(fit, patients):
    with pytest.warns(AnalysisWarning, match="takes the other causes as censoring"):
        fit(RELAPSE, baseline=True, times=(20,)).predict(patients, times=20, site="east")


def test_a_lasso_predicts_without_intervals(fit, patients):
    answer, times = ANSWERS["cox"]["by_site"], tuple(ANSWERS["times"])
    slight = fit(answer["formula"], lasso=1e-7, baseline=True, times=times)
    with pytest.warns(AnalysisWarning, match="no intervals"):
        found = slight.predict(patients, type="survival", site="north")
    assert found["estimate"].tolist() == approx(answer["survival"]["estimate"], abs=1e-4)
    assert np.isnan(found[["se", "ci_low", "ci_high"]]).all(axis=None)


@pytest.mark.parametrize(("time", "label"), [("tied", "Time (months)"), ("tied / 12", "Time"), ("untied", "Time")])
def test_a_time_axis_has_the_unit_of_a_plain_time_column(fit, time, label):
    found = fit(f"Surv({time}, status) ~ age", profiles=({"age": 60},), baseline_site="east")
    assert found.plot_survival(Figure().add_subplot()).get_xlabel() == label


def test_a_layout_must_count_in_the_unit_of_the_study():
    layout = Layout(columns={"time": Source(start="seen", to="died", unit="days")})
    assert layout.sources({"time": Time(max=900, unit="days")})
    with pytest.raises(CoxveilError, match="in years, and the layout in days"):
        layout.sources({"time": Time(max=900, unit="years")})
