"""An analyst needs neither OpenFHE nor POSIX."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from coxveil import example
from coxveil.cli import main
from coxveil_core.study.loading import dump_study

ROOT = Path(__file__).parents[2]
PRIVATE_FIT = ["fit", example.FORMULA, "--epsilon", "4"]
LOCAL = ["--study", str(example.STUDY), "--local", str(example.SITES)]


def on_a_bare_system(folder, commands, home=None):
    """The exit statuses, and all that was printed. The console is that of a Western Windows."""
    script = Path(__file__).with_name("bare_system.py")
    settings = {"PYTHONIOENCODING": "cp1252", "COXVEIL_HOME": str(home or folder / "home")}
    command = [sys.executable, "-X", "warn_default_encoding", script, json.dumps(commands)]
    done = subprocess.run(command, cwd=folder, env=os.environ | settings, capture_output=True, encoding="cp1252")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1]), done.stdout + done.stderr


def test_an_analyst_enrols_and_rehearses_on_a_bare_system(tmp_path):
    commands = [
        ["party", "init", "ada", "--role", "analyst"],
        ["party", "show"],
        ["demo", "--copy-to", "lymphoma"],
        ["study", "draft", "lymphoma/sites", "--output", "draft.yaml"],
        ["rehearse", *PRIVATE_FIT[1:], *LOCAL, "--repeat", "2", "--save", "rehearsal.json", "--csv", "rehearsal.csv"],
        [*PRIVATE_FIT, *LOCAL, "--rehearse", "2"],
        ["show", "rehearsal.json"],
        [*PRIVATE_FIT, *LOCAL],
    ]
    (*others, encrypted), printed = on_a_bare_system(tmp_path, commands)
    assert others == [0] * len(others), printed
    assert encrypted == 1 and "OpenFHE does not load" in printed and "Docker image" in printed


@pytest.mark.slow
@pytest.mark.broker
def test_an_analyst_runs_jobs_and_audits_on_a_bare_system(deployed, tmp_path):
    (tmp_path / "study.yaml").write_text(dump_study(deployed.study), encoding="utf-8")
    parties = (*deployed.study.roster.holders, *deployed.study.roster.sites)
    for party in parties:
        place = ["--home", str(deployed.home(party).path), "--out", str(tmp_path / f"{party}.jsonl")]
        assert CliRunner().invoke(main, ["audit", "export", *place]).exit_code == 0
    commands = [
        ["status", "--wait", "60"],
        [*PRIVATE_FIT, "--report", "fit.html", "--save", "fit.json"],
        ["km", "Surv(pmin(time, 5), status & time <= 5) ~ IPI", "--csv", "curves.csv"],
        ["budget"],
        ["jobs", "list"],
        ["audit", "verify", *(f"{party}.jsonl" for party in parties), "--study", "study.yaml"],
    ]
    statuses, printed = on_a_bare_system(tmp_path, commands, deployed.analyst_home)
    assert statuses == [0] * len(commands), printed
    assert "ε" in (tmp_path / "fit.html").read_text(encoding="utf-8")


@pytest.mark.slow
@pytest.mark.broker
@pytest.mark.timeout(1200)
def test_from_a_wheel_on_python_3_13_an_analyst_runs_a_private_fit_and_writes_its_report(deployed, wheel, tmp_path):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}

    def run(*command):
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout.strip()

    run(run(ROOT / "scripts" / "find-python", "3.13"), "-m", "venv", "venv")
    python, coxveil = (tmp_path / "venv" / "bin" / name for name in ("python", "coxveil"))
    install = python, "-m", "pip", "install", "--quiet", "--no-compile"
    for lock in ("build", "runtime"):
        run(*install, "--require-hashes", "--no-build-isolation", "-r", ROOT / "requirements" / f"{lock}.txt")
    # With no index, pip fails if the wheel asks for anything more, such as OpenFHE.
    run(*install, "--no-index", wheel)
    assert run(python, "--version").startswith("Python 3.13.")
    assert "openfhe" not in run(python, "-m", "pip", "list")
    assert run(python, "-c", "import coxveil; print(coxveil.__file__)").startswith(str(tmp_path))

    shutil.copytree(deployed.analyst_home, tmp_path / "home")
    fit = json.loads(run(coxveil, *PRIVATE_FIT, "--home", "home", "--report", "fit.html", "--json"))
    assert fit["privacy"]["epsilon"] == pytest.approx(4, rel=1e-3)
    report = (tmp_path / "fit.html").read_text(encoding="utf-8")
    assert len(fit["coefficients"]) == 5 and all(row["term"] in report for row in fit["coefficients"])
