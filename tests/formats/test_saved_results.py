"""Results that released versions saved from the lymphoma example. Later ones must open them: never rewrite them."""

import json
from pathlib import Path

import pytest

import coxveil
from coxveil_core.analyses import registry

FOLDER = Path(__file__).parent / "results-1"


@pytest.mark.parametrize("analysis", registry.NAMES)
def test_a_saved_result_of_every_analysis_opens_and_makes_a_report(analysis, tmp_path):
    stored = json.loads((FOLDER / f"{analysis}.json").read_text("utf-8"))
    result = coxveil.load(FOLDER / f"{analysis}.json")
    printed = json.loads(result.to_json(), parse_constant=pytest.fail)
    for key in ("analysis", "job", "rounds", "sites"):
        assert printed[key] == stored[key]
    assert (result.privacy is None) == ("no guarantee" in str(result).lower())
    assert len(result.summary) > 0
    result.report(tmp_path / "report.html")
    assert stored["receipts"][0]["signed"] in (tmp_path / "report.html").read_text("utf-8")


def test_a_saved_selection_still_names_its_selector(tmp_path):
    coxveil.load(FOLDER / "select.json").report(tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text("utf-8")
    assert page.count("against the study&#39;s selector") == 2  # in the methods, and in the privacy statement
    assert "their noise secret" in page  # a selection may have Gaussian rounds too


def test_a_saved_fit_keeps_its_meaning():
    fit = coxveil.load(FOLDER / "cox.json")
    stored = json.loads((FOLDER / "cox.json").read_text("utf-8"))["result"]
    assert fit.summary["estimate"].to_dict() == {row["term"]: row["estimate"] for row in stored["coefficients"]}
    assert (fit.n, fit.events, fit.options.ties, fit.values.robust) == (219, 124, "efron", True)
    assert fit.survival["survival"].tolist() == stored["predictions"][0]["survival"]
    assert coxveil.load(FOLDER / "private-cox.json").privacy.epsilon == pytest.approx(4)


def test_a_saved_lasso_keeps_its_path_and_its_choice():
    fit = coxveil.load(FOLDER / "cox-lasso.json")
    stored = json.loads((FOLDER / "cox-lasso.json").read_text("utf-8"))["result"]["lasso"]
    assert fit.path["deviance"].tolist() == stored["path"]["deviance"]
    assert fit.path["deviance"].idxmin() == fit.lasso.penalty == stored["penalty"]
    assert "3-fold cross-validation" in str(fit)


def test_a_saved_imputation_keeps_what_was_missing():
    fit = coxveil.load(FOLDER / "cox-imputed.json")
    imputation = fit.values.imputation
    assert (fit.n, imputation.imputations, imputation.incomplete) == (235, 3, 16)
    assert [term.fmi for term in imputation.terms] == pytest.approx([0.0191, 0.0613, 0.0801], abs=1e-4)
    assert "Pooling by Rubin's rules" in str(fit)


def test_a_saved_bootstrap_keeps_its_intervals():
    fit = coxveil.load(FOLDER / "cox-bootstrap.json")
    (term,) = fit.values.bootstrap.terms
    assert (term.ci_low, term.ci_high, term.used) == pytest.approx((-0.4671, -0.1499, 20), abs=1e-4)
    assert "resampled 20 times" in str(fit)
