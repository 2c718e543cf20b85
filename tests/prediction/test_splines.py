"""Splines as curves, against R's rms. answers.R made the answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from matplotlib.figure import Figure
from pytest import approx

from coxveil import CoxveilError

ANSWERS = json.loads((Path(__file__).parent / "answers.json").read_text())
FORMULA = "Surv(tied, status) ~ ns(age, knots = c(55, 60, 68), Boundary.knots = c(40, 80)) + arm"


def test_the_curve_and_its_tests_are_those_of_rms(fit):
    found, answer = fit(FORMULA, pooled=True), ANSWERS["spline"]
    (curve,) = json.loads(found.to_json())["splines"]
    assert (curve["subject"], curve["knots"], curve["reference"]) == ("age", answer["knots"], 60)
    for key in ("estimate", "ci_low"):
        assert np.interp([40, 50, 80], curve["x"], curve[key]) == approx(answer[key], rel=1e-5)
    tests = [curve[name] for name in ("overall", "non_linearity")]
    assert [test["statistic"] for test in tests] == approx(answer["tests"], rel=1e-5)
    assert [test["df"] for test in tests] == [4, 3]

    axes = found.plot_spline("age", Figure().add_subplot())
    assert (axes.get_xlabel(), axes.get_yscale()) == ("age", "log")
    assert axes.lines[1].get_ydata() == approx(np.exp(curve["estimate"]))
    assert "non-linearity" in found.text() and found.view().plots[-1].caption.startswith("Hazard ratio by age")


def test_a_linear_model_has_the_f_test_against_a_line(glm):
    from scipy.stats import f

    bent, straight = glm("untied ~ ns(log(marker + 1), df = 3) + age"), glm("untied ~ log(marker + 1) + age")
    ratio = (straight.deviance - bent.deviance) / 2 / bent.values.dispersion
    assert bent.splines[0].subject == "log(marker + 1)"
    assert bent.splines[0].non_linearity.p == approx(f.sf(ratio, 2, bent.values.t_df), rel=1e-6)


def test_what_has_no_single_curve_or_no_valid_test_gets_none(fit):
    crossed = fit(FORMULA.replace("+ arm", "* sex"))
    assert crossed.splines == []
    with pytest.raises(CoxveilError, match="no such spline"):
        crossed.plot_spline()
    (penalised,) = fit(FORMULA, ridge=5.0).splines
    assert (penalised.ci_low, penalised.non_linearity) == (None, None)
    assert fit("Surv(tied, status) ~ ns(age, Boundary.knots = c(40, 80))").splines[0].non_linearity is None
