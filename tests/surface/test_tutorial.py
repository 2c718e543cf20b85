"""Runs the tutorial as a reader would. A `text` block quotes lines that the block before it must print."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
INTERPRETERS = {"sh": ["bash", "-euo", "pipefail", "-c"], "python": [sys.executable, "-c"]}


@pytest.mark.slow
def test_the_tutorial_goes_from_files_to_a_report(tmp_path):
    environment = {**os.environ, "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    printed = ""
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", (DOCS / "tutorial.md").read_text("utf-8"), re.DOTALL | re.MULTILINE)
    for language, block in blocks:
        if language == "text":
            assert [line for line in block.splitlines() if line not in printed] == [], printed
            continue
        if language == "yaml":
            assert block == (tmp_path / "plan.yaml").read_text("utf-8")
            continue
        done = subprocess.run([*INTERPRETERS[language], block], cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, f"{block}\n{done.stderr.decode()}"
        printed = done.stdout.decode()
    expected = {
        "lymphoma.html": ["Kaplan–Meier", "Cox regression", "235 patients", "No guarantee"],
        "models.html": ["Tests of proportional hazards", "Logistic regression", "Propensity-weighted effect"],
        "private.html": ["Private: ε = 4"],
        "paper.html": ["Propensity-weighted effect", "Predicted survival"],
    }
    for name, parts in expected.items():
        page = (tmp_path / name).read_text("utf-8")
        assert [part for part in parts if part not in page] == []
