"""The operator's commands, given a database."""

import re
import subprocess
import sys

import pandas as pd
import pytest
import yaml
from click.testing import CliRunner

from coxveil import example
from coxveil.cli import main
from coxveil.operator.enrolment.development import DevelopmentFederation, Settings
from coxveil_site.ledger import Ledger
from coxveil_site.policy import load_policy
from tests.support.postgres import PASSWORD, PASSWORD_VARIABLE
from tests.support.sources import save

ROWS = pd.read_csv(example.SITES / "abc.csv")


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture
def site(tmp_path, request):
    """A site's home, and a function that points its policy at the database, with these changes."""
    database = save(ROWS, "postgres", tmp_path, request)
    federation = DevelopmentFederation(tmp_path / "federation")
    federation.create(Settings(example.SITES, example.STUDY))
    home = federation.home("abc")

    def site(**changes):
        data = {"url": database.url, "query": database.query, "password_env": PASSWORD_VARIABLE} | changes
        home.policy_path.write_text(yaml.safe_dump(yaml.safe_load(home.policy_path.read_text()) | {"data": data}))
        return home

    return site


@pytest.fixture
def policy(site):
    return site().policy_path


@pytest.fixture
def sqlite_source(tmp_path, request):
    save(ROWS, "sqlite", tmp_path, request)
    (tmp_path / "source.yaml").write_text("data: {url: 'sqlite:///north.sqlite', query: SELECT * FROM cohort}")
    return tmp_path / "source.yaml"


@pytest.mark.parametrize("described", ["policy", "sqlite_source"])
def test_check_and_draft_read_a_database_as_they_do_the_same_rows_in_a_file(described, request):
    path = request.getfixturevalue(described)
    for command in (("check", "--study", example.STUDY), ("study", "draft", "--name", "cohort")):
        file, database = (run(*command, source) for source in (example.SITES / "abc.csv", path))
        assert (file.exit_code, database.exit_code) == (0, 0), database.output
        assert database.stdout.splitlines()[1:] == file.stdout.splitlines()[1:]


@pytest.mark.parametrize("command", [("check", "--study", example.STUDY), ("study", "draft")])
def test_a_pasted_url_is_not_repeated(command):
    result = run(*command, "postgresql://owner:hunter2@/cohort")
    assert (result.exit_code != 0, "password_file" in result.output, "hunter2" in result.output) == (True, True, False)


@pytest.mark.parametrize(
    ("changes", "cause", "logged"),
    [
        ({"url": "postgresql://owner@/postgres?host={home}"}, "Cannot connect", "Cannot connect"),
        ({"query": "SELECT * FROM nowhere"}, '"nowhere" does not exist', "coxveil (check|doctor)"),
        ({"query": "SELECT 1 AS one"}, "has no column", "coxveil (check|doctor)"),
    ],
)
def test_a_site_without_its_rows_says_why_and_spends_nothing(site, tmp_path, changes, cause, logged):
    home = site(**{key: value.format(home=tmp_path) for key, value in changes.items()})
    assert cause in run("check", home.policy_path, "--study", example.STUDY).output
    command = [sys.executable, "-m", "coxveil", "serve", "site", "--home", home.path, "--listen", "127.0.0.1:0"]
    served = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert served.returncode == 1 and re.search(logged, served.stderr) and PASSWORD not in served.stderr
    ledger = Ledger.open(home.ledger_path, home.identity, load_policy(home.policy_path).dataset)
    totals = ledger.head()[0].totals
    ledger.close()
    assert (totals.rho, totals.queries) == (0, 0)
