"""examples/prognosis.yaml, from its file to its report and its predictions."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from msgspec import structs
from pytest import approx

import coxveil
from coxveil import example
from coxveil.analyst.command import Spending
from coxveil_core.analyses.plan.analysis import PLAN
from tests.support.saved_fits import result

FILE = Path(__file__).parents[2] / "examples" / "prognosis.yaml"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")
def test_the_prognostic_plan_gives_a_paper_and_a_model_that_predicts(tmp_path):
    with coxveil.Federation.local(example.SITES, example.STUDY) as federation:
        rows = federation._cohort()
    columns = rows.study.columns | {"time": structs.replace(rows.study.columns["time"], unit="years")}
    (tmp_path / "plan.yaml").write_text(FILE.read_text().replace("bootstrap: 100", "bootstrap: 20"))
    options = coxveil.Plan.load(tmp_path / "plan.yaml").options(Spending(), lambda: columns)
    result(PLAN, options, columns, rows.tables).save(tmp_path / "paper.json")
    paper = coxveil.load(tmp_path / "paper.json")
    assert not paper.failed and (paper["model"].n, paper["early-and-late"].n) == (235, 219)

    patients = pd.concat(map(pd.read_csv, sorted(example.SITES.iterdir())), ignore_index=True).dropna()
    found = paper.predict(patients, step="model", times=5)
    assert ((found["ci_low"] < found["estimate"]) & (found["estimate"] < found["ci_high"])).all()
    for (_, own), curve in zip(found.groupby(patients["IPI"]), _by_name(paper["survival"]), strict=True):
        observed = curve["survival"]["estimate"][np.searchsorted(curve["time"], 5, "right") - 1]
        assert own["estimate"].mean() == approx(observed, abs=0.08)
    assert paper.predict(patients, step="fewer-terms")["estimate"].notna().all()
    assert paper.predict(patients, step="model")["estimate"].corr(found["estimate"], method="spearman") == approx(-1)
    with pytest.raises(coxveil.CoxveilError, match="cannot predict"):
        paper.predict(patients, step="validation")

    views = {name: step.view() for name, step in paper.steps.items()}
    assert "Time (years)" in views["survival"].plots[0].render("svg").decode()
    assert any(plot.in_paper and "by LN_sig" in plot.caption for plot in views["model"].plots)
    paper.report(tmp_path / "paper.html")
    page = (tmp_path / "paper.html").read_text("utf-8")
    assert all(text in page for text in ("Wald tests of splines", "one effect in all periods", "after time 2"))


def _by_name(curves):
    return sorted(curves.outcome.result["curves"], key=lambda curve: curve["group"])
