"""The contributor's page, followed to the letter on a copy of the source."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from coxveil import example

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "contributing.md").read_text("utf-8")
PROGRAM = """
import dataclasses, json, sys
import coxveil
from coxveil.cli import main
from coxveil_core.analyses.share.analysis import PRIVATE_SHARE
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.engine.steps import run_step
from coxveil_core.kernel.statistic import Needs
from coxveil.analyst.catalogue import commands

for words in [["--help"], *json.loads(sys.argv[1])]:
    main(words, standalone_mode=False)
with coxveil.Federation.local("sites", "study.yaml") as federation:
    private, cohort = federation.share("BMP6 > 0", epsilon=50), federation._cohort()
command = commands()["share"]
step = command.request(*command.read({"condition": "BMP6 > 0", "epsilon": 50}), lambda: cohort.study.columns).step
outer = dataclasses.replace(
    PRIVATE_SHARE,
    needs=lambda scope, options: Needs(frozenset(), 0, steps={"inner": step}),
    prepare=lambda *_: None,
    statistics=(),
    drive=lambda sums, options: run_step(sums, "inner"),
)
stepped = Rehearsal(outer, step.options, cohort.study.columns, cohort.tables).run(rho=20.0, seed=1)[0]
print(json.dumps({
    "exact": coxveil.load("exact.json").summary["share"].item() / 100,
    "private": private.summary["share"].item(),
    "rehearsed": coxveil.load("rehearsal.json").summary["private"].item(),
    "step": stepped.share,
    "help": coxveil.Federation.share.__doc__,
}))
"""


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs Python on a tree to which the page's blocks have been added."""
    tree = tmp_path_factory.mktemp("tree")
    shutil.copytree(ROOT / "src", tree / "src")
    *files, line = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    for block in files:
        path = tree / block.splitlines()[0].removeprefix("# ")
        path.parent.mkdir(exist_ok=True)
        (path.parent / "__init__.py").touch()
        path.write_text(block, "utf-8")
    registry = tree / "src/coxveil_core/analyses/registry.py"
    registry.write_text(registry.read_text("utf-8").replace("FAMILIES = (\n", f"FAMILIES = (\n{line}"), "utf-8")

    def run(*words, cwd):
        env = {**os.environ, "PYTHONPATH": os.pathsep.join([str(tree / "src"), *sys.path])}
        done = subprocess.run([sys.executable, *words], cwd=cwd, env=env, capture_output=True, encoding="utf-8")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_new_analysis_has_its_command_method_step_rehearsal_saved_result_and_report(python, tmp_path):
    lines = re.search(r"```sh\n(.*?)```", PAGE, re.DOTALL)[1].splitlines()
    printed = python("-c", PROGRAM, json.dumps([shlex.split(line)[1:] for line in lines]), cwd=tmp_path)
    found = json.loads(printed.splitlines()[-1])
    truth = (pd.concat(map(pd.read_csv, example.SITES.glob("*.csv")))["BMP6"] > 0).mean()
    assert found["exact"] == pytest.approx(truth)
    assert [found[way] for way in ("private", "rehearsed", "step")] == pytest.approx([truth] * 3, abs=0.02)
    assert "percent: Give a percentage." in found["help"]
    assert re.search(r"share +Give a share", printed)
    report = (tmp_path / "share.html").read_text("utf-8")
    assert all(words in report for words in ("<h2>Share of patients", "<h2>Rehearsal", "counted at each site"))


@pytest.mark.slow
def test_the_per_patient_privacy_test_takes_it_in(python):
    tests = "tests/privacy/test_statistics.py", "-k", "private-share and last_bit", "-p", "no:cacheprovider"
    assert re.search(r"\b[1-9]\d* passed", python("-m", "pytest", "-q", *tests, cwd=ROOT))
