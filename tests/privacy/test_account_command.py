import json

import pytest
from click.testing import CliRunner

from coxveil.analyst.api.accounting import account
from coxveil.cli import main
from coxveil_core.kernel import zcdp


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


@pytest.mark.parametrize("flag", ["--jobs", "--queries"])
def test_four_jobs_are_told_their_epsilon_first(flag):
    assert run(f"{flag} 4 --epsilon 4").stdout.startswith("Each of 4 jobs may have --epsilon 1.8")
    assert json.loads(run(f"{flag} 4 --epsilon 4 --json").stdout)["job_epsilon"] == account(4, epsilon=4).job_epsilon


@pytest.mark.parametrize(("jobs", "group", "delta"), [(1, 1, 1e-5), (4, 1, 1e-5), (30, 1, 1e-8), (3, 2, 1e-5)])
def test_the_jobs_fit_in_the_budget_and_larger_ones_would_not(jobs, group, delta):
    each = account(jobs, epsilon=4, group=group, delta=delta).job_epsilon
    fitting, larger = (jobs * group**2 * zcdp.rho_of(epsilon, delta) for epsilon in (each, 1.002 * each))
    assert fitting <= zcdp.rho_of(4, delta) < larger


@pytest.mark.parametrize(("arguments", "cause"), [("", "exactly one of"), ("--epsilon nan", "positive number")])
def test_a_bad_question_gets_one_message(arguments, cause):
    result = run(arguments)
    assert result.exit_code == 1
    assert cause in result.stderr
