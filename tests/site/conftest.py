import shutil
from pathlib import Path

import pytest

from coxveil.party.home import Home


@pytest.fixture
def upgraded(tmp_path):
    """A site's home from the first release, where `analyst` has spent ε = 1 at 2 honest sites of 3."""
    shutil.copytree(Path(__file__).parents[1] / "formats" / "federation-1" / "homes" / "abc", tmp_path / "abc")
    return Home(tmp_path / "abc")
