"""`--rehearse N` on each private analysis's own command."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import coxveil
from coxveil import example
from coxveil.cli import main

LOCAL = ["--study", str(example.STUDY), "--local", str(example.SITES)]
SAVED = Path(__file__).parents[1] / "formats" / "results-1"
FORMULA = "Surv(time, status) ~ LN_sig"
ASKED = {
    "fit": ["fit", FORMULA],
    "km": ["km", "Surv(time, status) ~ IPI", "--times", "1,5"],
    "describe": ["describe", "BMP6", "IPI"],
    "count": ["count", "BMP6 > 0", "--by", "IPI", "--mechanism", "laplace"],
    "sample": ["sample", FORMULA, "--chains", "4", "--steps", "20"],
    "select": ["select", "cut-point", "Surv(time, status)", "LN_sig", "--at", "5"],
}


def run(*words, code=0):
    done = CliRunner().invoke(main, list(map(str, words)), catch_exceptions=False)
    assert done.exit_code == code, done.output
    return done


@pytest.mark.parametrize("name", ASKED)
def test_each_run_is_the_command_s_own_object_and_the_whole_can_be_saved(name, tmp_path, monkeypatch):
    monkeypatch.setattr("coxveil.analyst.api.local.LocalSites.analyst", pytest.fail)
    saved = tmp_path / "runs.json"
    printed = json.loads(run(*ASKED[name], *LOCAL, "--epsilon", 8, "--rehearse", 2, "--json", "--save", saved).stdout)
    real = json.loads(coxveil.load(SAVED / f"{printed['fits'][0]['analysis']}.json").to_json())
    assert [fit.keys() >= real.keys() for fit in printed["fits"]] == [True, True]
    assert all(fit["privacy"]["rho_spent"] <= fit["privacy"]["rho"] and fit["job"] is None for fit in printed["fits"])
    assert json.loads(run("show", saved, "--json").stdout) == printed
    measure = "share" if name == "select" else "error"
    assert any(row[measure] is not None for row in printed["summary"])
    assert "This spent no budget" in run("show", saved).stdout


def test_the_summary_is_the_error_against_the_exact_result(lymphoma):
    exact = lymphoma.count("BMP6 > 0").counts[0].count
    runs = lymphoma.count("BMP6 > 0", epsilon=1, rehearse=5)
    counts = [fit.values.counts[0] for fit in runs.fits]
    row = runs.summary.loc[1, "BMP6 > 0"]
    assert row["exact"] == exact
    assert row["error"] == pytest.approx((sum((each.count - exact) ** 2 for each in counts) / 5) ** 0.5)
    assert row["covers"] == sum(each.ci_low <= exact <= each.ci_high for each in counts) / 5


def test_a_rehearsal_states_the_guarantee_that_its_job_would_have(lymphoma):
    real, rehearsed = (lymphoma.count(epsilon=1, mechanism="laplace", rehearse=n) for n in (None, 1))
    assert rehearsed.fits[0].privacy == real.privacy
    assert real.privacy.epsilon_alone is None


def test_a_rehearsal_never_passes_for_a_private_result(lymphoma, private_fit, tmp_path):
    runs = lymphoma.fit(FORMULA, epsilon=4, rehearse=2)
    assert runs.privacy is None
    assert "No guarantee" in runs.fits[0].result.privacy_statement
    private_fit.report(tmp_path / "both.html", runs)
    assert "as a whole has no guarantee" in (tmp_path / "both.html").read_text("utf-8")


def test_the_rehearse_command_writes_a_report_and_a_saved_result(tmp_path):
    files = ["--report", tmp_path / "runs.html", "--save", tmp_path / "runs.json"]
    done = run("rehearse", FORMULA, *LOCAL[:2], "--patients", 200, "--epsilon", "1,4", "--repeat", 1, *files)
    assert coxveil.load(tmp_path / "runs.json").scenario.patients == 200
    assert run("show", tmp_path / "runs.json").stdout == done.stdout
    assert "Exact power" in (tmp_path / "runs.html").read_text("utf-8")


def test_a_rehearsal_needs_no_openfhe(tmp_path):
    program = "import sys; sys.modules['openfhe'] = None; from coxveil.cli import main; main()"
    words = [*ASKED["km"], *LOCAL, "--epsilon", "4", "--rehearse", "2", "--report", tmp_path / "runs.html"]
    subprocess.run([sys.executable, "-c", program, *words], check=True, capture_output=True)
    assert "IPI=Low: survival at 5" in (tmp_path / "runs.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([*LOCAL, "--rehearse", 2], "--rehearse needs --epsilon"),
        (["--epsilon", 1, "--rehearse", 2], "--local"),
        ([*LOCAL, "--epsilon", 1, "--rehearse", 0], "from 1 to"),
        ([*LOCAL, "--epsilon", 1, "--rehearse", 2, "--robust"], "no private form"),
        ([*LOCAL[2:], "--epsilon", 1, "--rehearse", 2], "needs a study file"),
    ],
)
def test_a_mistake_is_named(words, cause):
    assert cause in run("fit", FORMULA, *words, code=1).stderr
