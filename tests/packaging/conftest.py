import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def wheel(pytestconfig, tmp_path_factory) -> Path:
    folder = tmp_path_factory.mktemp("wheel")
    command = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", folder, pytestconfig.rootpath]
    subprocess.run(command, check=True)
    [built] = folder.glob("*.whl")
    return built
