"""Curves, counts, tables and selection as users reach them: with real encryption, and through a real broker."""

import json
import math

import pytest
from click.testing import CliRunner

import coxveil
from coxveil import CoxveilError, Federation, example
from coxveil.cli import main
from tests.support.broker_federation import wait_until

pytestmark = pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")
OUTCOME = "Surv(time, status)"
LOCAL = ["--study", str(example.STUDY), "--local", str(example.SITES)]


@pytest.fixture(scope="module")
def federation():
    with Federation.local(example.SITES, example.STUDY) as made:
        yield made


def command(*words, where=LOCAL):
    done = CliRunner().invoke(main, [*words, *where, "--json"], catch_exceptions=False)
    assert done.exit_code == 0, done.output
    return json.loads(done.stdout, parse_constant=pytest.fail)


def test_km_command_agrees_with_lifelines():
    import pandas as pd
    from lifelines import KaplanMeierFitter

    frame = pd.concat(map(pd.read_csv, example.SITES.iterdir())).query("0 < BMP6 <= 1")
    found = command("km", f"{OUTCOME} ~ BMP6", "--cut", "BMP6=0,1", "--times", "0,5", "--interval", "log-log")
    curve, reference = found["curves"][1], KaplanMeierFitter().fit(frame.time, frame.status)
    assert (curve["group"], curve["risk_table"]) == ("0<BMP6<=1", [len(frame), (frame.time >= 5).sum()])
    assert curve["survival"]["ci_low"] == pytest.approx(list(reference.confidence_interval_.iloc[1:, 0]))
    assert (found["log_rank"][0]["test"]["df"], found["privacy"]) == (2, None)


def test_count_and_describe_commands_need_no_study_when_exact():
    alone = LOCAL[2:]
    assert [each["count"] for each in command("count", 'IPI == "High"', "time > 0", where=alone)["counts"]] == [30, 235]
    assert command("describe", "BMP6", "--by", "IPI", where=alone)["groups"][0]["n"] == 235


def test_select_commands():
    strong = ["--epsilon", "500"]
    rule = command("select", "rule", OUTCOME, 'IPI == "Low"', 'IPI != "Low"', "--at", "5", *strong)
    assert (rule["winner"], rule["mechanism"]) == ('IPI != "Low"', "exponential")
    cut = command("select", "cut-point", OUTCOME, "time", "--candidates", "1,5,9", "--at", "5", *strong)
    assert cut["winner"] == "time <= 5"
    assert command("select", "quantile", "BMP6", "--candidates", "-2,-1,0.5,2", *strong)["value"] == 0.5


def test_laplace_states_its_pure_epsilon_and_the_ledgers_reading(federation):
    result = federation.count("BMP6 > 0", epsilon=0.5, mechanism="laplace")
    assert (result.values.pure_epsilon, result.privacy.rho) == (0.5, 0.125)
    assert result.privacy.epsilon > 2
    assert result.counts[0].count.is_integer()
    assert result.privacy_label == "Private: pure ε = 0.5"
    assert "pure ε = 0.5, with δ = 0" in result.privacy_statement
    assert "δ = 1e-05 (ρ = 0.125)" in result.privacy_statement


def test_randomized_response_is_recorded_as_unprotected():
    with Federation.local(example.SITES, example.STUDY) as fresh:
        result = fresh.count("BMP6 > 0", epsilon=2, mechanism="randomized")
    assert (result.privacy, result.values.local_epsilon, result.values.asked) == (None, 2, 235)
    assert {(each.unprotected_releases, each.epsilon_spent) for each in result.outcome.receipts} == {(1, None)}


def test_bad_requests_are_refused_before_anything_is_spent(federation):
    def standing():
        budgets = federation._analyst().budget().values()
        return [(budget.standing, budget.rho_reserved) for budget in budgets], len(federation._analyst().jobs())

    # A site's first entry, on what a patient is, follows its start.
    wait_until(lambda: all(ledger.sequence for ledger, _ in standing()[0]))
    before = standing()
    asks = [
        lambda column, epsilon: federation.count(f"{column} > 0", epsilon=epsilon),
        lambda column, epsilon: federation.count(by=column, epsilon=epsilon, mechanism="laplace"),
        lambda column, epsilon: federation.count(by=column, epsilon=epsilon, mechanism="randomized"),
        lambda column, epsilon: federation.describe(column, epsilon=epsilon),
        lambda column, epsilon: federation.km(f"{OUTCOME} ~ {column}", epsilon=epsilon),
        lambda column, epsilon: federation.select_quantile(column, epsilon=epsilon),
        lambda column, epsilon: federation.select_cut_point(OUTCOME, column, at=5, epsilon=epsilon),
        lambda column, epsilon: federation.select_rule(OUTCOME, ["time > 0", f"{column} > 0"], at=5, epsilon=epsilon),
    ]
    for ask in asks:
        with pytest.raises(CoxveilError, match="no column 'height'"):
            ask("height", 1)
        for epsilon in (0, -1, math.nan, math.inf):
            with pytest.raises(CoxveilError, match="ε must be a positive number"):
                ask("BMP6", epsilon)
    for ask in (
        lambda: federation.select_rule(OUTCOME, [], at=5, epsilon=1),
        lambda: federation.select_cut_point(OUTCOME, "BMP6", candidates=[], at=5, epsilon=1),
        lambda: federation.select_quantile("BMP6", candidates=[], epsilon=1),
    ):
        with pytest.raises(CoxveilError, match="at least two different candidates"):
            ask()
    with pytest.raises(CoxveilError, match="mechanism needs an ε"):
        federation.count(mechanism="laplace")
    assert standing() == before
    federation.count(epsilon=1)
    assert standing() != before


def test_results_tabulate_plot_and_come_back_from_a_file(federation, tmp_path):
    curves = federation.km(f"{OUTCOME} ~ IPI")
    results = [
        curves,
        federation.km(f"{OUTCOME} ~ 1", epsilon=4),
        federation.count(["BMP6 > 0", "BMP6 > 1"], epsilon=1),
        federation.describe(["BMP6", "status"], by="IPI", epsilon=4),
        federation.select_quantile("BMP6", candidates=[-1, 0, 1], epsilon=1),
    ]
    for result in results:
        result.save(tmp_path / "result.json")
        loaded = coxveil.load(tmp_path / "result.json")
        assert (type(loaded), loaded.text()) == (type(result), result.text())
        assert loaded.summary.equals(result.summary)
    curves.report(tmp_path / "report.html", *results[1:])
    page = (tmp_path / "report.html").read_text()
    assert all(text in page for text in ("Log-rank test", "basic composition", "Table 1", "Private selection"))
    survival = curves.at([0, 5, 24]).loc["IPI=Medium", "survival"].tolist()
    assert survival == pytest.approx([1, 0.391, math.nan], abs=1e-3, nan_ok=True)


@pytest.mark.broker
def test_each_family_runs_through_a_real_broker(deployed):
    def ask(*words):
        return command(*words, where=["--home", str(deployed.analyst_home)])

    assert ask("km", f"{OUTCOME} ~ IPI")["events"] == 124
    assert ask("km", f"{OUTCOME} ~ 1", "--epsilon", "8")["curves"][0]["n"] == pytest.approx(235, abs=50)
    assert ask("count", "--epsilon", "4", "--mechanism", "laplace")["counts"][0]["count"] == pytest.approx(235, abs=10)
    assert ask("describe", "IPI", "--epsilon", "8")["groups"][0]["n"] == pytest.approx(235, abs=15)
    choice = ask("select", "quantile", "BMP6", "--candidates", "-2,-1,0.5,2", "--epsilon", "8")
    assert (choice["value"], choice["mechanism"]) == (0.5, "exponential")
