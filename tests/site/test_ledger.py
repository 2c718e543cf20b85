"""No crash, repeat, race or restore may overspend, charge twice or answer a round in two ways."""

import shutil
import sqlite3
import threading
from contextlib import closing

import pytest

from coxveil_core.errors import CoxveilError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.responder import Responder
from coxveil_core.storage import StorageError
from coxveil_core.wire import messages as m
from coxveil_site.ledger import Ledger, LedgerError, LedgerInUseError
from coxveil_site.policy import Allowance, Unprotected
from coxveil_site.recovery import recover
from tests.support.probe import Options, exact_query, private_query
from tests.support.stage import Stage

BUDGET = zcdp.rho_of(1.0, 1e-5)


def copy_ledger(source, target):
    """The files as a killed process would leave them."""
    target.mkdir(exist_ok=True)
    for stale in target.glob("a.sqlite*"):
        stale.unlink()
    for name in ("a.sqlite", "a.sqlite-wal"):
        if (source / name).exists():
            shutil.copy(source / name, target)


def restore(stage, backup):
    stage.ledgers["a"].close()
    copy_ledger(backup, stage.folder)
    stage.restart("a")


def test_a_site_charges_by_its_own_policy():
    for honest_sites, expected in ((1, 0.02), (None, 0.01), ("all", 0.02 / 3)):
        stage = Stage(honest_sites=honest_sites)
        stage.run_round(stage.open_job(0.1), 1, private_query(rho=0.01, honest_sites=2))
        assert stage.totals().rho == pytest.approx(expected)
        assert stage.totals().rho_alone == pytest.approx(0.02)


def test_a_repeated_request_gets_the_stored_answer_and_another_gets_none():
    stage = Stage()
    job = stage.open_job(0.1)
    first, again = (stage.contributions(job, 1, private_query())["a"].data for _ in range(2))
    assert first == again
    assert stage.contributions(job, 1, private_query(factor=2.0)) == {}
    assert stage.refusals()["a"] == "replay"
    stage.contributions(job, 2, private_query())
    assert stage.contributions(job, 1, private_query()) == {}
    assert stage.totals().queries == 2


def test_a_kill_at_any_step_charges_once_and_gives_one_answer(tmp_path, monkeypatch):
    live = tmp_path / "live"
    stage = Stage(live)
    job = stage.open_job(0.1)
    deaths = []

    def then_die(step):
        def stepped(*arguments):
            outcome = step(*arguments)
            copy_ledger(live, tmp_path / str(len(deaths)))
            deaths.append(list(stage.inboxes["h1"]))
            return outcome

        return stepped

    with monkeypatch.context() as patch:
        db = stage.ledgers["a"].db  # not the class, which the threads of other federations use too
        patch.setattr(db, "rows", then_die(db.rows))
        patch.setattr(db, "run", then_die(db.run))
        patch.setattr(stage.parties["a"], "_send", then_die(stage.send))
        stage.request(job, 1, private_query(), to="a")
        stage.pump(["a"])
    stage.inboxes.clear()

    committed = []
    for step, already_sent in enumerate(deaths):
        restore(stage, tmp_path / str(step))
        committed.append(stage.totals().queries)
        assert committed[-1] >= len(already_sent), "a contribution left before its charge was on disk"
        stage.tick()
        resent = stage.contributions(job, 1, private_query(), to="a")["a"].data
        assert set(already_sent) <= {resent}
        assert (stage.totals().queries, stage.totals().rho) == (1, pytest.approx(0.01))
    assert len(deaths) > 10 and committed == sorted(committed) and set(committed) == {0, 1}


def test_a_full_disk_charges_and_sends_nothing(tmp_path):
    stage = Stage(tmp_path)
    job = stage.open_job(0.1)
    stage.ledgers["a"].db.run("PRAGMA max_page_count = 1")
    with pytest.raises(StorageError, match="full"):
        stage.contributions(job, 1, private_query(), to="a")
    assert not stage.inboxes["h1"] and stage.totals().queries == 0
    stage.ledgers["a"].db.run("PRAGMA max_page_count = 1000000")
    stage.run_round(job, 1, private_query())
    assert stage.totals().queries == 1


def test_a_job_that_cannot_be_afforded_is_refused_with_what_is_left():
    stage = Stage(budget=Allowance(1.0))
    stage.spend(0.75 * BUDGET)
    stage.reserve(stage.job(0.5 * BUDGET))
    left = zcdp.affordable_epsilon(0.25 * BUDGET, 1e-5)
    assert f"left for a job of ε = {left:g}" in stage.drain(kind=m.Refused)["a"].message.cause
    stage.spend(zcdp.rho_of(left, 1e-5))
    assert 0.999 < stage.totals().epsilon(1e-5) <= 1.0


def test_a_reservation_holds_until_its_job_closes():
    stage = Stage(budget=Allowance(1.0))
    first = stage.open_job(BUDGET)
    stage.run_round(first, 1, private_query(BUDGET / 4))
    stage.reserve(stage.job(BUDGET / 2))
    assert stage.refusals()["a"] == "budget"
    stage.close_job(first)
    stage.open_job(BUDGET * 0.74)


def test_an_analyst_s_cap_leaves_the_rest_to_others():
    stage = Stage(analyst_epsilon=1.0)
    stage.spend(BUDGET * 0.9)
    stage.reserve(stage.job(BUDGET / 2))
    assert "It allows ann" in stage.drain(kind=m.Refused)["a"].message.cause
    stage.spend(BUDGET, analyst="bob")


def test_the_query_cap_stops_an_unprotected_job_midway():
    stage = Stage(unprotected=Unprotected(0, 0, max_queries=1))
    job = stage.open_job()
    stage.run_round(job, 1, exact_query())
    assert stage.contributions(job, 2, exact_query()) == {}
    assert stage.totals().epsilon(1e-5) is None


def test_studies_that_race_for_one_ledger_never_overspend(tmp_path):
    first = Stage(tmp_path, budget=Allowance(1.0))
    settings = {"identities": first.identities, "ledgers": first.ledgers, "budget": Allowance(1.0)}
    stages = [first, *(Stage(**settings) for _ in range(3))]
    start = threading.Barrier(len(stages))

    def grab(stage):
        reservations = [stage.reservation(stage.job(BUDGET * 0.19, Options(rounds=1)).data) for _ in range(3)]
        start.wait()
        for reservation in reservations:
            stage.parties["a"].handle(stage.sign("hub", reservation))
            stage.contributions(stage.read(reservation.job), 1, private_query(BUDGET * 0.19), to="a")

    threads = [threading.Thread(target=grab, args=(stage,)) for stage in stages]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (first.totals().queries, first.totals().rho) == (5, pytest.approx(0.95 * BUDGET))


def test_a_missing_ledger_is_an_error_and_an_existing_one_is_never_replaced(tmp_path):
    stage = Stage(tmp_path)
    identity, path = stage.identities["a"], stage.path("a")
    with pytest.raises(LedgerError, match="no ledger"):
        Ledger.open(tmp_path / "gone.sqlite", identity, "cohort-a")
    with pytest.raises(LedgerError, match="never replaced"):
        Ledger.create(path, identity, "cohort-a")
    with pytest.raises(LedgerInUseError):
        Ledger.open(path, identity, "cohort-a")
    stage.ledgers["a"].close()
    with pytest.raises(LedgerError, match="does not renew its budget"):
        Ledger.open(path, identity, "renamed")
    with pytest.raises(LedgerError, match="another site's"):
        Ledger.open(path, stage.identities["b"], "cohort-a")


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        ("DELETE FROM entries WHERE sequence = 2", "damaged at entry 3"),
        ("UPDATE entries SET line = replace(line, 'ann', 'bob') WHERE sequence = 2", "damaged at entry 3"),
        ("DELETE FROM entries", "damaged"),
        ("PRAGMA user_version = 2", "Upgrade Coxveil"),
    ],
)
def test_a_damaged_ledger_does_not_open(tmp_path, damage, cause):
    stage = Stage(tmp_path)
    stage.spend()
    stage.ledgers["a"].close()
    with closing(sqlite3.connect(stage.path("a"), isolation_level=None)) as connection:
        connection.execute(damage)
    with pytest.raises(CoxveilError, match=cause):
        stage.restart("a")


@pytest.fixture
def rolled_back(tmp_path):
    """Site a has spent 0.09, and its ledger is a backup from when it had spent 0.03."""
    stage = Stage(tmp_path / "live")
    stage.spend()
    copy_ledger(stage.folder, tmp_path / "backup")
    stage.spend(analyst="bob")
    stage.spend()
    restore(stage, tmp_path / "backup")
    return stage


def test_a_restored_ledger_releases_nothing_before_or_after_the_holders_answer(rolled_back):
    stage = rolled_back
    stage.send("a", stage.sign("hub", stage.reservation(stage.job(0.1).data)))
    stage.pump(["a"])
    assert set(stage.drain(kind=m.Held)) == {"a"}
    stage.pump()
    assert stage.refusals() == {"a": "rollback"}
    assert "ledger recover" in stage.parties["a"].trouble
    assert stage.totals().queries == 3


def test_holders_refuse_a_restored_ledger_that_never_asked_them(rolled_back):
    stage = rolled_back
    stage.ledgers["a"].unconfirmed.clear()  # as when a whole virtual machine goes back to a snapshot
    stage.request(stage.open_job(0.1), 1, private_query())
    stage.pump()
    assert stage.refusals() == dict.fromkeys(stage.roster.holders, "rollback")
    assert not stage.parties["a"].ready
    assert recover(stage.ledgers["a"], stage.policy, stage.receipts())
    assert (stage.totals().queries, stage.totals().rho) == (10, pytest.approx(0.1))


def test_recovery_restores_every_total_and_the_site_works_again(rolled_back):
    stage = rolled_back
    ledger = stage.ledgers["a"]
    assert recover(ledger, stage.policy, stage.receipts())
    assert stage.totals() == stage.totals("b")
    assert [ledger.analyst_rho(name) for name in ("ann", "bob")] == pytest.approx([0.06, 0.03])
    assert not recover(ledger, stage.policy, stage.receipts())
    stage.tick()
    stage.spend()
    stage.restart("a")
    assert stage.totals() == stage.totals("b")


def test_recovery_never_lowers_and_takes_no_one_else_s_word(tmp_path):
    stage = Stage(tmp_path)
    stage.spend()
    old = stage.receipts()
    stage.spend()
    assert not recover(stage.ledgers["a"], stage.policy, old)
    with pytest.raises(CoxveilError, match="signature of a"):
        recover(stage.ledgers["a"], stage.policy, stage.receipts("b"))
    assert stage.totals().queries == 6


def test_a_fresh_ledger_in_place_of_a_lost_one_is_caught_and_old_jobs_stay_dead(tmp_path):
    stage = Stage(tmp_path / "live")
    job = stage.open_job(0.1)
    stage.run_round(job, 1, private_query())
    restore(stage, tmp_path)
    stage.tick()
    assert not stage.parties["a"].ready
    recover(stage.ledgers["a"], stage.policy, [])
    assert stage.parties["a"].ready and stage.totals() == stage.totals("b")
    stage.reserve(job)
    assert stage.refusals() == {"a": "replay"}


def test_a_second_study_cannot_spend_what_only_the_first_one_s_holders_remember(rolled_back):
    second = Stage(identities=rolled_back.identities, ledgers={"a": rolled_back.ledgers["a"]})
    second.reserve(second.job(0.1))
    assert set(second.drain(kind=m.Reserved)) == {"b", "c"}
    rolled_back.tick()
    second.tick()
    assert second.refusals() == {"a": "rollback"}


def test_holders_who_opened_nothing_cannot_confirm_a_restored_ledger_that_has_a_job_open(tmp_path):
    stage = Stage(tmp_path / "live", holders=4)
    job = stage.open_job(0.1)
    copy_ledger(stage.folder, tmp_path / "backup")
    stage.request(job, 1, private_query())
    stage.pump(["a", "b", "c", "h1", "h2"])
    stage.inboxes.clear()
    restore(stage, tmp_path / "backup")
    stage.request(job, 1, private_query(), to="a")
    stage.pump(["a", "h3", "h4"])
    assert stage.totals().queries == 0
    stage.pump()
    assert stage.refusals() == {"a": "rollback"}


def test_a_round_that_cannot_be_afforded_reads_no_row(monkeypatch):
    monkeypatch.setattr(Responder, "__init__", lambda *_: pytest.fail("the rows were read"))
    stage = Stage()
    job = stage.open_job(0.1)
    assert stage.contributions(job, 1, private_query(rho=0.2)) == {}
