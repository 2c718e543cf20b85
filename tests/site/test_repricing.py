"""A lower `honest_sites` applies to the past too."""

import math
from contextlib import closing

import pytest
from msgspec.structs import replace

from coxveil.operator.audit.export import read_exports
from coxveil.operator.audit.ledgers import Replay
from coxveil_core.analyses.count.options import PrivateCountOptions
from coxveil_core.analyses.count.statistic import ANSWERS, NoParameters
from coxveil_core.arrays import pack
from coxveil_core.crypto.identity import Identity
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.mechanisms import Laplace, Selection
from coxveil_core.kernel.query import Query
from coxveil_core.wire.records import Entry, is_entry_of, read_record, sign_record
from coxveil_site import repricing
from coxveil_site.bookings import Bookings
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Allowance, load_policy
from coxveil_site.recovery import recover
from tests.formats.test_stored_federation import STORED
from tests.support.probe import Options, private_query
from tests.support.stage import Stage, policy


def spend_alone(stage, analyst, honest_sites):
    """A release whose ρ is 0.06 / `honest_sites`."""
    job = stage.open_job(0.07, analyst=analyst)
    stage.run_round(job, 1, private_query(0.06, honest_sites=1))
    stage.close_job(job)
    assert stage.ledgers["a"].head()[0].event.charge.rho == pytest.approx(0.06 / honest_sites)


def audited(ledger, lines=None):
    replay = Replay(ledger.identity.card)
    replay.read(lines or list(ledger.lines()))
    return replay


@pytest.fixture
def stage():
    stage = Stage(honest_sites="all")
    spend_alone(stage, "ann", 3)
    return stage


def test_each_lowering_reprices_the_standing_the_receipts_and_the_audit(stage):
    for honest_sites, rho in ((None, 0.03), (1, 0.06), ("all", 0.06)):
        stage.change_policy(honest_sites=honest_sites)
        ledger = stage.ledgers["a"]
        assert stage.parties["a"].standing().rho_spent == pytest.approx(rho)
        assert ledger.analyst_rho("ann") == pytest.approx(rho)
        assert (audited(ledger).faults, audited(ledger).totals.rho) == ([], pytest.approx(rho))
    spend_alone(stage, "bob", 3)
    assert read_record(stage.receipts()[0], Entry, None)[0].totals.rho == pytest.approx(0.08)


@pytest.mark.parametrize(("cap", "bob"), [("budget", True), ("analyst_epsilon", False)])
def test_the_budget_and_an_analyst_s_cap_count_the_new_price(stage, cap, bob):
    epsilon = zcdp.epsilon_of(0.05, 1e-5)
    stage.change_policy(honest_sites=1, **{cap: Allowance(epsilon) if cap == "budget" else epsilon})
    assert "budget left" in stage.objection("ann")
    assert bool(stage.objection("bob")) == bob


def test_a_smaller_study_under_the_same_policy_reprices_nothing():
    stage = Stage()
    spend_alone(stage, "ann", 2)
    ledger, last = stage.ledgers["a"], stage.ledgers["a"].head()[0]
    smaller = replace(last.event, job="other", sites=2, honest_sites=1)
    ledger.append(smaller, last.totals.plus(smaller.charge), stage.policy.budget)
    assert repricing.totals(ledger, stage.policy).rho == pytest.approx(0.06)
    assert repricing.totals(ledger, policy(honest_sites=1)).rho == pytest.approx(0.09)


def test_a_selection_keeps_its_price():
    stage = Stage()
    job = stage.open_job(1.0, Options(selects=True))
    stage.request(job, 1, private_query(factor=0.01, mechanism=Selection(1.0, 2.0)), recipient="h1")
    stage.pump()
    stage.change_policy(honest_sites=1)
    assert stage.totals().rho == pytest.approx(0.5)


@pytest.mark.parametrize(("honest_sites", "bounded"), [(2, True), (1, False)])
def test_laplace_noise_with_too_few_honest_shares_leaves_no_guarantee(honest_sites, bounded):
    stage = Stage(honest_sites="all")
    options = PrivateCountOptions(mechanism="laplace")
    job = stage.open_job(1.0, options, analysis="private-count", statistics=(ANSWERS.name,))
    stage.contributions(job, 1, Query(ANSWERS.name, pack(NoParameters()), 1, Laplace(1, 0.1, 2)))
    stage.change_policy(honest_sites=honest_sites)
    assert math.isfinite(stage.parties["a"].standing().epsilon_spent) == bounded
    assert audited(stage.ledgers["a"]).faults == []


@pytest.mark.parametrize("lowered_before_the_loss", [False, True])
def test_a_recovered_past_is_repriced_once(stage, lowered_before_the_loss):
    if lowered_before_the_loss:
        stage.change_policy(honest_sites=2)
    spend_alone(stage, "bob", 2 if lowered_before_the_loss else 3)
    stage.lose_ledger()
    ledger = stage.ledgers["a"]
    for honest_sites in (2, 1):
        recover(ledger, policy(honest_sites=honest_sites), [])
        spent = [ledger.head()[0].totals.rho / 2, ledger.analyst_rho("ann"), ledger.analyst_rho("bob")]
        assert spent == pytest.approx([0.06 / honest_sites] * 3)
    assert audited(ledger).faults == []


def test_a_carried_past_is_repriced(stage):
    ledger = Ledger.create(None, Identity("a", "site"), "cohort-a", previous=stage.ledgers["a"])
    repricing.reprice(ledger, policy(honest_sites=2))
    assert [ledger.head()[0].totals.rho, ledger.analyst_rho("ann")] == pytest.approx([0.03, 0.03])
    assert audited(ledger).faults == []


@pytest.mark.parametrize("lost", [False, True])
def test_spending_under_the_first_release_is_repriced(upgraded, lost):
    rules, rho = load_policy(upgraded.policy_path), zcdp.rho_of(1.0, 1e-5)
    if lost:
        upgraded.ledger_path.unlink()
    with closing((Ledger.create if lost else Ledger.open)(upgraded.ledger_path, upgraded.identity, "abc")) as ledger:
        lines = [line for export in read_exports(STORED / "exports.jsonl") for line in export.lines]
        recover(ledger, rules, [line for line in lines if is_entry_of(upgraded.identity.card, line)][-1:])
        for honest_sites, factor in ((None, 1), (1, 2)):
            budget = Bookings(ledger, replace(rules, honest_sites=honest_sites)).budget(None, "")
            assert budget.standing.rho_spent == pytest.approx(factor * rho, rel=1e-5)


def test_an_audit_catches_a_repricing_that_is_too_small_or_missing(stage, monkeypatch):
    ledger, before = stage.ledgers["a"], stage.totals()
    with monkeypatch.context() as patch:
        patch.setattr("coxveil_site.admission.reprice", lambda *_: None)
        stage.change_policy(honest_sites=1)
        spend_alone(stage, "ann", 1)
    assert "were not repriced" in audited(ledger).faults[0]
    stage = Stage(honest_sites="all")
    spend_alone(stage, "ann", 3)
    stage.change_policy(honest_sites=1)
    *lines, last = stage.ledgers["a"].lines()
    false = sign_record(stage.identities["a"], replace(read_record(last, Entry, None)[0], totals=before))
    assert "do not add up" in audited(stage.ledgers["a"], [*lines, false]).faults[0]
