"""The lasso, Fine–Gray and Gray's test as a user meets them: encrypted, in a plan, saved and in a report."""

import html

import pandas as pd
import pytest
from click.testing import CliRunner

import coxveil
from coxveil import CoxveilError, Federation, Plan
from coxveil.cli import main
from tests.support.competing import ROWS, R

pytestmark = pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")
STUDY = """
name: competing
columns:
  untied: {type: time, max: 300, resolution: 1}
  cause: {type: event, censored: 0, causes: {relapse: 1, death: 2, transplant: 3}}
  age: {type: number, range: [18, 100]}
  marker: {type: number, range: [0, 30]}
  arm: {type: category, levels: [0, 1, 2]}
"""
MODEL = "Surv(untied, cause == 2) ~ age + marker"


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    (study := tmp_path_factory.mktemp("competing") / "study.yaml").write_text(STUDY)
    with Federation.local({f"site-{site}": rows for site, rows in ROWS.groupby("site")}, study) as opened:
        yield opened


@pytest.mark.slow
def test_a_plan_selects_terms_and_compares_incidences(federation, tmp_path):
    plan = Plan("Competing risks")
    plan.add("curves", "km", formula="Surv(untied, cause) ~ arm")
    plan.add("incidence", "fit", formula="Surv(untied, cause == 1) ~ age + marker + arm", fine_gray=True, checks=True)
    plan.add("selected", "fit", formula=MODEL, lasso="min", folds=3, checks=True)
    plan.add("line", "glm", formula="age ~ score + arm", lasso=0.5, alpha=0.5, use={"score": "selected.risk"})
    federation.plan_run(plan).save(tmp_path / "plan.json")
    results = coxveil.load(tmp_path / "plan.json")
    steps = results.steps
    assert [one.test.statistic for one in steps["curves"].gray] == pytest.approx(R["gray"][0]["statistic"])
    assert list(steps["incidence"].summary["estimate"]) == pytest.approx(R["fine_gray"][0]["estimate"])
    selected = steps["selected"]
    on_path = selected.path.loc[selected.lasso.penalty, ["age", "marker"]]
    assert list(on_path) == pytest.approx(list(selected.summary["estimate"]), abs=1e-4)
    predicted = selected.predict(pd.DataFrame({"age": [1.0], "marker": [0.0]})).iloc[0]
    assert predicted["estimate"] == pytest.approx(selected.coefficients[0].estimate)
    assert pd.isna(predicted["se"])
    results.report(tmp_path / "paper.html")
    page = html.unescape((tmp_path / "paper.html").read_text("utf-8"))
    for phrase in (
        "Gray's test of the cumulative incidence of relapse",
        "Subdistribution hazard ratios",
        "The path of each standardised coefficient",
        "3-fold cross-validation by patient chose the λ with the least deviance",
        "an elastic-net penalty, as in glmnet, with λ = 0.5 and α = 0.5",
    ):
        assert phrase in page


@pytest.mark.parametrize(("method", "formula"), [("fit", MODEL), ("glm", "age ~ marker")])
def test_a_lasso_has_no_private_form(federation, method, formula):
    with pytest.raises(CoxveilError, match="For lasso there is no private form"):
        getattr(federation, method)(formula, lasso="min", epsilon=1)


def test_the_flag_takes_a_number_or_a_rule():
    done = CliRunner().invoke(main, ["fit", MODEL, "--lasso", "best"])
    assert done.exit_code == 2
    assert "give a number, 1se or min, not 'best'" in done.output
