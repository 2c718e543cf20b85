import json

import pytest
from click.testing import CliRunner

from coxveil.api.accounting import account
from coxveil.cli import main


def run(arguments):
    return CliRunner().invoke(main, ["account", *arguments.split()])


def test_the_table_has_every_accountant():
    rows = dict(line.split() for line in run("--queries 91 --sigma 1").stdout.splitlines()[2:8])
    assert list(rows) == ["basic", "advanced", "classic-gaussian", "simple-zcdp", "ledger", "exact-gaussian"]
    assert (rows["simple-zcdp"], rows["classic-gaussian"]) == ("91.28", "NA")


def test_json_and_python_agree():
    printed = json.loads(run("--queries 20 --epsilon 0.5 --sensitivity 2 --group 3 --delta 1e-6 --json").stdout)
    answer = account(20, epsilon=0.5, sensitivity=2, group=3, delta=1e-6)
    assert {row["accountant"]: row["sigma"] for row in printed["accountants"]} == answer.summary["sigma"].to_dict()
    assert printed["rho"] == answer.rho


@pytest.mark.parametrize(("arguments", "cause"), [("", "exactly one of"), ("--epsilon nan", "positive number")])
def test_a_bad_question_gets_one_message(arguments, cause):
    result = run(arguments)
    assert result.exit_code == 1
    assert cause in result.stderr
