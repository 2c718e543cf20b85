"""Every statistic against R's survival package. answers.R made the cohort and the answers."""

import json
from functools import cache
from pathlib import Path

import msgspec
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from coxveil_core.analyses.cox.result import CoxResult
from coxveil_core.study.dictionary import Category, Event, Identifier, Time
from tests.support.cox_fits import fit

FOLDER = Path(__file__).parent
ANSWERS = json.loads((FOLDER / "answers.json").read_text())
PROFILE = {"age": 55, "marker": "2", "arm": "b", "sex": "m", "dose": 0.3}
DESCRIBED = {
    "id": Identifier(),
    "tied": Time(max=20),
    "tied_entry": Time(max=20),
    "untied": Time(max=100, resolution=0.1),
    "untied_entry": Time(max=100, resolution=0.1),
    "cause": Event(censored=0, causes={"relapse": 1, "death": 2}),
    "arm": Category(("a", "b", "c")),
    "sex": Category(("f", "m")),
}
every_case = pytest.mark.parametrize("case", ANSWERS)


@cache
def cohort():
    frame = pd.read_csv(FOLDER / "cohort.csv")
    return {name: pd.factorize(c, sort=True)[0] if name in ("site", "arm", "sex") else c for name, c in frame.items()}


def run(case, **extras):
    return fit(cohort(), sites=cohort()["site"], described=DESCRIBED, **ANSWERS[case]["options"], **extras)


def predicting(case):
    return {"profiles": (PROFILE,), "baseline_site": None if case.endswith("pooled") else "site-1"}


@every_case
def test_summary(case):
    answer, (result, rounds) = ANSWERS[case], run(case)
    se = np.sqrt(np.reshape(answer["covariance"], (4, 4)).diagonal())
    assert [row.term for row in result.coefficients] == ["age", "log(marker)", "armb", "armc"]
    assert [row.estimate for row in result.coefficients] / se == approx(answer["estimate"] / se, abs=1e-7)
    assert [row.se for row in result.coefficients] == approx(se, rel=1e-6)
    assert np.ravel(result.covariance) == approx(answer["covariance"], rel=1e-6, abs=1e-10)
    assert (result.n, result.events, result.robust) == (answer["n"], answer["events"], "naive" in answer)
    assert [result.null_loglik, result.loglik] == approx(answer["loglik"], rel=1e-9)
    assert result.likelihood_ratio.statistic == approx(2 * np.diff(answer["loglik"])[0], rel=1e-6)
    assert result.likelihood_ratio.df == approx(answer["df"], rel=1e-6)
    assert result.wald.statistic == approx(answer["wald"], rel=1e-6)
    if not case.startswith("ridge"):
        assert result.score.statistic == approx(answer["score"], rel=1e-6)
    if result.robust:
        assert np.ravel(result.naive_covariance) == approx(answer["naive"], rel=1e-6, abs=1e-10)
        assert result.robust_score.statistic == approx(answer["robust_score"], rel=1e-6)
    assert result.converged and rounds <= 15


@every_case
def test_concordance_nested_models_and_survival(case):
    answer, nested = ANSWERS[case], () if case.startswith("ridge") else ("~ log(marker)",)
    result, _ = run(case, concordance=True, nested=nested, times=tuple(answer["times"]), **predicting(case))
    assert msgspec.structs.astuple(result.concordance) == approx(answer["concordance"], rel=1e-6, abs=1e-9)
    assert len(result.comparisons) == len(nested)
    for comparison in result.comparisons:
        assert (comparison.dropped, comparison.test.df) == (["age", "armb", "armc"], 3)
        ratio = 2 * (answer["loglik"][1] - answer["nested"])
        assert 2 * (result.loglik - comparison.loglik) == approx(ratio, rel=1e-6)
        dropped = [0, 2, 3]
        beta, covariance = np.array(answer["estimate"])[dropped], np.reshape(answer["covariance"], (4, 4))
        wald = beta @ np.linalg.solve(covariance[np.ix_(dropped, dropped)], beta)
        dependent = case.startswith(("fractional_weights", "cluster", "start_robust", "everything"))
        assert comparison.test.statistic == approx(wald if dependent else ratio, rel=1e-6)
    (curve,) = result.predictions
    assert curve.time == approx(answer["times"])
    assert curve.survival + curve.se + curve.ci_low + curve.ci_high == approx(answer["survival"], rel=1e-6)
    assert msgspec.json.decode(msgspec.json.encode(result), type=CoxResult) == result


@every_case
def test_proportional_hazards(case):
    for transform, table in ANSWERS[case]["zph"].items():
        found = run(case, zph=transform)[0].proportional_hazards
        assert [row.term for row in found.terms] == ["age", "log(marker)", "arm"]
        # R takes everything inside ridge() as one term.
        tests = [found.overall] * 2 if case.startswith("ridge") else [*(row.test for row in found.terms), found.overall]
        assert np.array([[test.statistic, test.p] for test in tests]) == approx(np.array(table), rel=1e-6)


@pytest.mark.parametrize("case", [case for case in ANSWERS if case.startswith(("efron", "everything"))])
def test_survival_is_given_at_each_event_time_by_default(case):
    (curve,) = run(case, **predicting(case))[0].predictions
    assert len(curve.time) == ANSWERS[case]["jumps"]
    assert curve.time == sorted(set(curve.time))
    assert curve.cumulative_hazard[-1] == approx(ANSWERS[case]["last_hazard"], rel=1e-6)


def test_rows_left_out_are_counted_by_reason():
    result, _ = run("filter-tied-stratified")
    assert set(result.left_out) == {"filter", "missing value"}
    assert result.n + sum(result.left_out.values()) == len(cohort()["site"])
