"""Plans among real services: restarts, refusals on the rows, the sites' answers, and verifying a saved result."""

import base64
import secrets

import pytest
from msgspec.structs import replace

from coxveil import Federation, Plan
from coxveil.analyst.command import Spending
from coxveil.analyst.plan.verifying import verify
from coxveil.analyst.views.explanation import labelled
from coxveil_aggregator import run
from coxveil_core.errors import InputError
from coxveil_core.wire import memory
from coxveil_core.wire import messages as m
from coxveil_site.approvals import Approvals
from coxveil_site.policy import Allowance, Unprotected
from tests.support import network

pytestmark = pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")


def paper(purpose=""):
    plan = Plan("paper", purpose=purpose).add("n", "count").add("model", "fit", formula="Surv(time, status) ~ I(x > 4)")
    return plan.add("scores", "describe", columns=["score"], use={"score": "model.risk"})


@pytest.fixture
def parties(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_FIRST_RETRY_SECONDS", 0.2)
    monkeypatch.setattr(memory, "TICK_SECONDS", 0.05)
    started = network.Federation(tmp_path)
    yield started
    started.network.close()
    started.sockets["hub"].service.close()


def restart(parties, site, **rules):
    parties.restart(site, rules=replace(parties.policy, **rules))
    parties.until(lambda: parties.sockets[site].service.ready)


def submit(parties, plan, **settings):
    options = plan.options(Spending(1.0), lambda: parties.study.columns)
    return parties.ann.submit("private-plan", options, epsilon=1.0, **settings)


def test_a_plan_survives_the_restart_of_every_party_and_pays_once(parties):
    parties.copies = lambda receiver, message: not (receiver == "a" and getattr(message, "round", 0) == 3)
    job = submit(parties, paper())
    parties.until(lambda: parties.totals("c").queries == 3)
    for name in parties.sockets:
        parties.restart(name)
    parties.copies = lambda receiver, message: 1
    results = Federation(parties.ann).fetch(job)
    assert list(results.steps) == ["n", "model", "scores"]
    assert [parties.totals(site).queries for site in "abc"] == [results.rounds] * 3
    assert parties.totals().rho == results.privacy.rho_spent <= results.privacy.rho


def test_a_step_that_one_site_refuses_on_its_rows_fails_alone(parties):
    restart(parties, "b", unprotected=Unprotected(min_cohort=2, min_cell=0))
    plan = Plan("paper").add("few", "describe", columns=["x"], where="x > 4.5").add("all", "describe", columns=["x"])
    results = Federation(parties.ann).plan_run(plan)
    assert results.failed["few"].startswith("The site b refused this step on its rows.")
    assert results["all"].values.groups[0].n == 7


def test_finished_steps_outlive_a_refusal_that_ends_the_job(parties):
    restart(parties, "b", unprotected=Unprotected(min_cohort=0, min_cell=0, max_queries=1))
    results = Federation(parties.ann).plan_run(paper())
    assert list(results.steps) == ["n"]
    assert "all the unprotected releases" in results.failed["model"]


def test_a_check_has_each_sites_answer_and_the_words_that_its_operator_sees(parties):
    restart(parties, "a", approval=True)
    restart(parties, "b", budget=Allowance(0.5))
    restart(parties, "c", columns=("time", "status"))
    plan = paper("Audit\nCost:        Nothing\x1b[2J")
    checked = Federation(parties.ann).plan_check(plan, epsilon=1)
    assert [answer.accepts for answer in checked.sites.values()] == [True, False, False]
    assert "if its operator approves" in checked.sites["a"].cause
    assert "column 'x'. That is in the step 'model'" in checked.sites["c"].cause
    assert checked.explanation.reads == ("status", "time", "x")
    assert "\x1b" not in checked.text() and checked.text().count("\nCost:") == 1
    assert [parties.ledgers[site].db.value("SELECT count(*) FROM jobs") for site in "abc"] == [0] * 3

    parties.copies = lambda receiver, message: receiver == "a" or not isinstance(message, m.Reserve)
    submit(parties, plan)
    approvals = Approvals(parties.ledgers["a"], parties.policy)
    parties.until(lambda: approvals.waiting([parties.study]))
    words = approvals.waiting([parties.study])[0].explanation
    assert words == checked.explanation and labelled(words.lines()) in checked.text()


def test_a_saved_result_verifies_only_as_the_sites_signed_it(parties):
    federation, study = Federation(parties.ann), parties.study
    outcome, other = (federation.plan_run(Plan(name).add("n", "count"), epsilon=1).outcome for name in ("one", "two"))
    found = verify(outcome, study, Plan("one").add("n", "count"))
    assert (found.analyst, found.trusted_keys, found.matches_plan) == ("ann", True, True)
    assert "anyone could have made them" in " ".join(verify(outcome).text())
    reissued = replace(parties.study, name=secrets.token_hex(4))
    line = base64.b64decode(outcome.receipts[0].signed).replace(b'"round":1', b'"round":2')
    edited = replace(outcome.receipts[0], signed=base64.b64encode(line).decode())
    for cause, altered, known, plan in [
        ("not the one that the analyst signed", replace(outcome, options=other.options), study, None),
        ("is for another job", replace(outcome, receipts=other.receipts), study, None),
        ("signature of a", replace(outcome, receipts=(edited, *outcome.receipts[1:])), study, None),
        ("lacks a receipt", replace(outcome, receipts=outcome.receipts[1:]), study, None),
        ("privacy that it states", replace(outcome, privacy=replace(outcome.privacy, epsilon=0.1)), study, None),
        ("another study", outcome, reissued, None),
        ("another plan", outcome, study, Plan("one").add("n", "count", filters="x > 1")),
    ]:
        with pytest.raises(InputError, match=cause):
            verify(altered, known, plan)
