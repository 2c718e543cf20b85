"""What can be checked of the R package without R. `make test-r` runs the package itself."""

import json
import re
from importlib.metadata import version
from pathlib import Path

from click.testing import CliRunner

from coxveil.cli import main

PACKAGE = Path(__file__).parents[2] / "clients" / "r"


def printed(*arguments):
    ran = CliRunner().invoke(main, arguments)
    assert ran.exit_code == 0, ran.output
    return json.loads(ran.stdout)


def test_every_command_of_an_analyst_has_an_r_function():
    commands = printed("--interface")["commands"]
    assert {"fit", "plan run", "select cut-point"} <= commands.keys()
    source = "".join(path.read_text() for path in (PACKAGE / "R").glob("*.R"))
    assert set(re.findall(r'veil_command\(\s*"([^"]+)"', source)) == commands.keys()
    exported = re.findall(r"export\((\w+)\)", (PACKAGE / "NAMESPACE").read_text())
    assert {"veil_" + re.sub("[ -]", "_", words) for words in commands} <= set(exported)


def test_the_package_has_the_version_of_the_command():
    assert f"\nVersion: {version('coxveil')}\n" in (PACKAGE / "DESCRIPTION").read_text()


def test_the_full_json_of_every_stored_result_has_its_json_and_reopens(tmp_path):
    stored = sorted((PACKAGE.parents[1] / "tests" / "formats").glob("results-*/*.json"))
    assert stored
    for path in stored:
        forms = printed("show", str(path), "--full-json")
        (tmp_path / "again.json").write_text(forms["saved"], "utf-8")
        assert printed("show", str(tmp_path / "again.json"), "--json") == forms["values"], path.name
        assert len({len(column) for column in forms["table"].values()}) == 1, path.name
