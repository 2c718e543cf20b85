import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
def test_the_wheel_runs_the_demo_with_nothing_from_the_checkout(wheel, tmp_path):
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(tmp_path / "unpacked")
        shipped = set(archive.namelist())
    sources = [*(ROOT / "src").iterdir(), *ROOT.glob("services/*/coxveil_*")]
    files = [file.relative_to(package.parent) for package in sources for file in package.rglob("*.*")]
    assert {str(file) for file in files if file.suffix != ".pyc"} <= shipped

    # With -S, the editable install's path file is not read, so only the wheel can supply Coxveil.
    libraries = [entry for entry in sys.path if entry.endswith("site-packages")]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(tmp_path / "unpacked"), *libraries])}
    command = [sys.executable, "-S", "-m", "coxveil", "demo"]
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Rosenwald" in done.stdout and "lifelines" in done.stdout
