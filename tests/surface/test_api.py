import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from matplotlib import pyplot
from matplotlib.figure import Figure
from msgspec.structs import replace

import coxveil
from coxveil import AnalysisWarning, CoxveilError, Federation, example

FORMULA = "Surv(time, status) ~ LN_sig + Prolif_sig"
FRAMES = {path.stem: pd.read_csv(path) for path in example.SITES.glob("*.csv")}


@pytest.fixture(scope="module")
def in_the_clear():
    rows = pd.concat([frame.assign(site=site) for site, frame in FRAMES.items()], ignore_index=True)
    rows = rows[["time", "status", "site", "LN_sig", "Prolif_sig"]]
    options = {"precision": 1e-12, "r_precision": 1e-15}
    return CoxPHFitter(alpha=0.1).fit(rows, "time", "status", strata="site", fit_options=options)


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, coxveil, coxveil.cli; print(*{'numpy', 'pandas', 'msgspec', 'openfhe'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == ""


def test_every_export_resolves_and_is_declared_for_type_checkers():
    source = example.FOLDER.with_name("__init__.py").read_text()
    for name in coxveil.__all__:
        assert getattr(coxveil, name).__name__ == name
        assert f"import {name} as {name}" in source


def test_dataframes_without_a_study_give_the_cleartext_table(in_the_clear, capsys):
    with Federation.local({site.upper().replace("-", " "): frame for site, frame in FRAMES.items()}) as federation:
        fit = federation.fit(FORMULA, level=np.float64(0.9))
        with pytest.raises(CoxveilError, match="needs a study file"):
            federation.fit(FORMULA, epsilon=1)
    theirs = {
        "estimate": "coef",
        "se": "se(coef)",
        "ci_low": "coef lower 90%",
        "ci_high": "coef upper 90%",
        "z": "z",
        "p": "p",
        "hazard_ratio": "exp(coef)",
        "hr_low": "exp(coef) lower 90%",
        "hr_high": "exp(coef) upper 90%",
    }
    assert list(fit.summary.columns) == list(theirs)
    np.testing.assert_allclose(fit.summary, in_the_clear.summary[list(theirs.values())], rtol=1e-5)
    np.testing.assert_allclose(fit.covariance, in_the_clear.variance_matrix_, rtol=1e-5)
    ratio = in_the_clear.log_likelihood_ratio_test().test_statistic
    assert fit.tests.loc["Likelihood ratio", "statistic"] == pytest.approx(ratio)
    assert (fit.n, fit.events, fit.outcome.sites) == (235, 133, ("abc", "gcb", "type-iii"))
    assert "LN_sig" in capsys.readouterr().err


def test_checks_nested_models_and_predictions_are_tables(full_fit):
    assert list(full_fit.proportional_hazards.index) == ["LN_sig", "IPI", "GLOBAL"]
    assert full_fit.comparisons["df"].tolist() == [1]
    assert 0.5 < full_fit.concordance.estimate < 1
    low, high = (full_fit.survival.loc[f"IPI = {level}", "survival"] for level in ("Low", "High"))
    np.testing.assert_allclose(high, low ** full_fit.summary.loc["IPIHigh", "hazard_ratio"])


def test_printed_predictions_are_the_curve_at_round_times(full_fit):
    printed = full_fit.view().listings[-1].frame()
    assert 4 <= len(printed) <= 12
    for (profile, time), survival in printed["survival"].items():
        assert survival == full_fit.survival.loc[profile, "survival"].loc[:time].iloc[-1]


def test_a_dataframe_of_profiles_is_predicted_at_given_times(lymphoma):
    profiles = pd.DataFrame({"LN_sig": [0, 1], "Prolif_sig": [0.5, 0.5]})
    fit = lymphoma.fit(FORMULA, predict=profiles, baseline_site="abc", times=np.arange(1, 4))
    assert fit.survival.index.get_level_values("time").tolist() == [1, 2, 3] * 2
    assert len(fit.plot_survival(Figure().add_subplot()).get_legend().get_texts()) == 2
    with pytest.raises(CoxveilError, match="checks=True"):
        _ = fit.proportional_hazards


def test_the_forest_plot_marks_each_hazard_ratio(full_fit):
    axes = full_fit.plot()
    pyplot.close(axes.figure)
    marks = [line.get_xdata()[0] for line in axes.lines if line.get_marker() == "s"]
    assert marks == pytest.approx(full_fit.summary["hazard_ratio"].tolist())
    assert [label.get_text() for label in axes.get_yticklabels()] == ["LN_sig", "IPI: Low", "IPI: Medium", "IPI: High"]


def test_the_privacy_statement_is_plain(full_fit, private_fit):
    assert full_fit.privacy is None
    assert "Privacy: No guarantee" in str(full_fit)
    assert "ε = 4, δ = 1e-05" in private_fit.privacy_statement
    assert "2 of the 3 sites" in private_fit.privacy_statement
    assert private_fit.loglik is None
    with pytest.raises(CoxveilError, match="A private fit has no"):
        _ = private_fit.concordance


def test_a_private_result_owns_up_to_earlier_unprotected_releases(private_fit):
    def statement(*spent):
        receipts = tuple(
            replace(each, epsilon_spent=e) for each, e in zip(private_fit.outcome.receipts, spent, strict=True)
        )
        return coxveil.CoxFit(replace(private_fit.outcome, receipts=receipts)).privacy_statement

    assert "unprotected" not in statement(4.0, 4.0, 4.0)
    assert "unprotected releases that other jobs made at 1 site" in statement(4.0, None, 4.0)


def test_the_budget_counts_a_private_job():
    with Federation.local(example.SITES, example.STUDY) as federation:
        counted = federation.count(epsilon=1)
        budget = federation.budget()
    assert budget["rho_spent"].tolist() == pytest.approx([counted.privacy.rho_spent] * 3)
    assert budget["unprotected_left"].isna().all()


def test_an_aliased_term_warns_and_is_null(lymphoma, tmp_path):
    with pytest.warns(AnalysisWarning, match="LN_sig"):
        fit = lymphoma.fit("Surv(time, status) ~ LN_sig + I(2 * LN_sig)")
    assert json.loads(fit.to_json(), parse_constant=pytest.fail)["coefficients"][1]["estimate"] is None
    assert fit.summary.iloc[1].isna().all()
    fit.save_plot(tmp_path / "forest.svg")
    assert "not estimable" in (tmp_path / "forest.svg").read_text()


def test_a_saved_result_comes_back_whole(full_fit, private_fit, tmp_path):
    for fit in (full_fit, private_fit):
        fit.save(tmp_path / "fit.json")
        loaded = coxveil.load(tmp_path / "fit.json")
        assert (type(loaded), loaded.outcome, str(loaded)) == (coxveil.CoxFit, fit.outcome, str(fit))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b'{"format": 2}', "Upgrade"),
        (b'{"coefficients": []}', "not a saved result"),
        (b"\x80\x04", "not a saved result"),
    ],
)
def test_loading_refuses_other_files(tmp_path, content, cause):
    (tmp_path / "fit.json").write_bytes(content)
    with pytest.raises(CoxveilError, match=cause):
        coxveil.load(tmp_path / "fit.json")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [({"delta": 1e-6}, "without ε"), ({"ties": "exact"}, "ties"), ({"epsilon": 1, "robust": True}, "robust")],
)
def test_wrong_arguments_submit_no_job(lymphoma, monkeypatch, arguments, cause):
    monkeypatch.setattr(lymphoma, "on_submit", pytest.fail)
    with pytest.raises(CoxveilError, match=cause):
        lymphoma.fit(FORMULA, **arguments)


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({}, "mapping"),
        (FRAMES["abc"], "mapping"),
        ({"A": FRAMES["abc"], "a": FRAMES["gcb"]}, "its own name"),
        ({"a": [1, 2]}, "DataFrame"),
    ],
)
def test_wrong_sites_are_refused(data, cause):
    with pytest.raises(CoxveilError, match=cause):
        Federation.local(data)


def test_ctrl_c_cancels_the_job(lymphoma, monkeypatch):
    jobs = []

    def interrupt(job):
        jobs.append(job)
        raise KeyboardInterrupt

    # A site that is asked nothing keeps the job open, however slow this test is.
    monkeypatch.setattr("coxveil_site.service.Site.handle", lambda *_arguments: None)
    monkeypatch.setattr(lymphoma, "on_submit", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lymphoma.fit(FORMULA)
    with pytest.raises(CoxveilError, match="ancelled"):
        lymphoma.fetch(jobs[0])
    assert lymphoma.cancel(jobs[0]) == "cancelled"


def test_a_frame_of_profiles_sends_only_the_formula_s_columns(lymphoma):
    frame = pd.DataFrame({"name": ["Ann", "Bo"], "BMP6": 1.0, "IPI": ["Low", "High"]})
    fit = lymphoma.fit("Surv(time, status) ~ IPI", predict=frame, baseline_site="gcb")
    assert fit.options.profiles == ({"IPI": "Low"}, {"IPI": "High"})
