import json
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import coxveil
from coxveil import CoxveilError, example
from coxveil.analyst.commands.output import Output
from coxveil.cli import main
from coxveil_core.analyses.cox.options import CoxOptions

FORMULA = "Surv(time, status) ~ LN_sig + IPI"
LOCAL = ["--study", str(example.STUDY), "--local", str(example.SITES)]


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COXVEIL_HOME", str(tmp_path / "home"))


def run(*words, fails=False):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert bool(done.exit_code) == fails, done.output
    return done


def test_fit_json_keeps_the_contract_and_loads_no_heavy_library():
    command = [sys.executable, "-X", "importtime", "-m", "coxveil", "fit", example.FORMULA, *LOCAL, "--json"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    fit = json.loads(done.stdout, parse_constant=pytest.fail)
    assert list(fit["coefficients"][0]) == ["term", "estimate", "se", "ci_low", "ci_high", "p"]
    assert (fit["n"], fit["events"], fit["privacy"]) == (235, 133, None)
    assert (fit["options"]["level"], fit["options"]["ridge"]) == (0.95, 0)
    assert fit["loglik"] < 0 < fit["rounds"] <= 7
    assert not re.search(r"\| +(pandas|matplotlib|jinja2)$", done.stderr, re.MULTILINE)


def test_every_option_reaches_the_job_and_every_file_is_written():
    model = ["--ties", "breslow", "--robust", "--where", "BMP6 > -2", "--level", "0.9", "--nested", "~ IPI"]
    predict = ["--predict", "LN_sig=0, IPI=Low", "--baseline-site", "abc", "--times", "1,5"]
    files = ["--report", "fit.html", "--csv", "fit.csv", "--plot", "fit.png", "--save", "fit.json"]
    done = run("fit", FORMULA, *LOCAL, *model, *predict, *files, "--survival", "survival.csv")
    fit = coxveil.load("fit.json")
    assert fit.options == CoxOptions(
        FORMULA,
        ties="breslow",
        robust=True,
        where="BMP6 > -2",
        level=0.9,
        nested=("~ IPI",),
        profiles=({"LN_sig": "0", "IPI": "Low"},),
        baseline_site="abc",
        times=(1, 5),
        concordance=True,  # the report turns the checks on
        zph="identity",
    )
    for words in ("exp(coef)", "robust se", "lower 90%", "Likelihood ratio", "Wald", "Score", "No guarantee"):
        assert words in done.stdout
    pd.testing.assert_frame_equal(pd.read_csv("fit.csv", index_col="term"), fit.summary)
    assert Path("fit.png").read_bytes().startswith(b"\x89PNG")
    assert "Tests of proportional hazards" in Path("fit.html").read_text()
    assert pd.read_csv("survival.csv")["survival"].tolist() == pytest.approx(fit.survival["survival"].tolist())
    assert run("show", "fit.json", "--survival", "survival.svg").stdout == done.stdout
    assert "<svg" in Path("survival.svg").read_text()


def test_a_private_report_spends_only_what_was_asked():
    options = ["--epsilon", "2", "--delta", "1e-6", "--honest-sites", "all", "--json", "--report", "fit.html"]
    fit = json.loads(run("fit", FORMULA, *LOCAL, *options).stdout)
    assert [fit["privacy"][key] for key in ("epsilon", "delta", "honest_sites")] == [pytest.approx(2), 1e-6, 3]
    assert [receipt["unprotected_releases"] for receipt in fit["receipts"]] == [0, 0, 0]
    assert [receipt["queries"] for receipt in fit["receipts"]] == [fit["rounds"]] * 3
    assert "Private: ε = 2<" in Path("fit.html").read_text()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "--local DIR"),
        ([*LOCAL, "--epsilon", "1", "--concordance"], "no private form"),
        (["--epsilon", "1", "--honest-sites", "2"], "needs --local"),
        ([*LOCAL, "--delta", "1e-6"], "--delta needs --epsilon"),
        ([*LOCAL, "--honest-sites", "2"], "--honest-sites needs --epsilon"),
        ([*LOCAL, "--epsilon", "1", "--honest-sites", "4"], "from 1 to 3"),
        ([*LOCAL, "--epsilon", "0"], "positive"),
        ([*LOCAL, "--epsilon", "nan"], "positive"),
        (["--local", example.SITES, "--epsilon", "1"], "needs a study file"),
        ([*LOCAL, "--detach"], "running federation"),
        ([*LOCAL, "--home", "."], "only one"),
        ([*LOCAL, "--deadline", "0"], "--deadline"),
        ([*LOCAL, "--no-ridge-scale"], "needs --ridge"),
        ([*LOCAL, "--predict", "LN_sig"], "each column once"),
        ([*LOCAL, "--survival", "survival.csv"], "needs --predict"),
        (["--detach", "--csv", "fit.csv"], "jobs fetch"),
        ([*LOCAL, "--report", "absent/fit.html"], "no folder"),
        ([*LOCAL, "--save", "."], "is a folder"),
        ([*LOCAL, "--plot", "fit.bmp"], ".png"),
        ([*LOCAL, "--csv", "fit", "--save", "./fit"], "same file"),
    ],
)
def test_a_mistake_is_refused_before_any_job(monkeypatch, options, cause):
    monkeypatch.setattr("coxveil.analyst.client.Analyst.submit", pytest.fail)
    assert cause in run("fit", FORMULA, *options, fails=True).stderr


def test_an_output_never_replaces_an_input_or_poses_as_a_site():
    run("demo", "--copy-to", "copy")
    for output in ("copy/sites/abc.csv", "copy/sites/fit.csv", "copy/study.yaml"):
        done = run("fit", FORMULA, "--study", "copy/study.yaml", "--local", "copy/sites", "--csv", output, fails=True)
        assert "Choose another" in done.stderr
    assert "not an empty folder" in run("demo", "--copy-to", "copy", fails=True).stderr


def test_a_result_outlives_a_failed_output(private_fit, tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    Path("gone").mkdir()
    output = Output(csv=Path("gone/fit.csv"), plot=Path("fit.svg"))
    Path("gone").rmdir()
    with pytest.raises(CoxveilError, match="--csv failed") as failure:
        output.emit(private_fit)
    assert Path("fit.svg").exists()
    assert coxveil.load(re.search(r"kept in (\S+),", str(failure.value))[1]).outcome == private_fit.outcome


def test_the_demo_agrees_with_lifelines():
    printed = run("demo").stdout
    assert float(re.search(r"differ by at most (\S+)\.", printed)[1]) < 1e-7
    assert "Rosenwald" in printed


@pytest.mark.broker
def test_a_detached_job_is_fetched_later(deployed, full_fit):
    job = run("fit", FORMULA, "--home", deployed.analyst_home, "--detach").stdout.strip()
    with coxveil.Federation.connect(deployed.analyst_home) as federation:
        pd.testing.assert_frame_equal(federation.fetch(job).summary, full_fit.summary, rtol=1e-7)
