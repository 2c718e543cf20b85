"""The last release, taken from the git history, as a peer to measure against."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

VERSION, COMMIT = "0.1.0", "9812e9c"
_SOURCES = (".", "src", "services/site", "services/keyholder", "services/aggregator")


def run(*arguments: object) -> dict[str, float]:
    """The figures that Python prints, given these arguments and that release's code."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["tar", "-xC", folder], input=subprocess.check_output(["git", "archive", COMMIT]), check=True)
        path = os.pathsep.join(str(Path(folder, source)) for source in _SOURCES)
        command = [sys.executable, *map(str, arguments)]
        figures: dict[str, float] = json.loads(
            subprocess.check_output(command, cwd=folder, env=os.environ | {"PYTHONPATH": path})
        )
    return figures
