"""The examples in docs/plans.md run as written, and a stored result still verifies."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

from coxveil.cli import main

ROOT = Path(__file__).parents[2]
BLOCKS = dict(re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs" / "plans.md").read_text("utf-8"), re.DOTALL))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")
def test_the_examples_run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("plan.yaml").write_text(BLOCKS["yaml"], "utf-8")
    for line in BLOCKS["sh"].splitlines():
        done = CliRunner().invoke(main, shlex.split(line)[1:])
        assert done.exit_code == 0, (line, done.output, done.exception)
    assert "It is the plan in the file that you gave." in done.output
    exec(BLOCKS["python"], {})
    assert "Would accept." in capsys.readouterr().out


def test_a_stored_result_verifies_under_the_fingerprint_that_it_was_published_with():
    done = CliRunner().invoke(main, ["plan", "verify", str(ROOT / "tests/formats/results-1/private-plan.json")])
    assert done.exit_code == 0 and "f857721585f5d229" in done.output
