"""What a site refuses, whatever the aggregator asks."""

import dataclasses
import datetime
import time

import msgspec
import pytest
from msgspec.structs import replace

from coxveil.operator.audit.ledgers import Replay
from coxveil_core.analyses.count.options import PrivateCountOptions, RandomizedCountOptions
from coxveil_core.analyses.count.statistic import ANSWERS, NoParameters
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.arrays import pack
from coxveil_core.crypto.identity import Identity, digest
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.kernel.mechanisms import Exact, Gaussian, Laplace, RandomizedResponse, Selection
from coxveil_core.kernel.query import Query
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.jobs import task_of
from coxveil_site.approvals import Approvals
from coxveil_site.extract import Extract
from coxveil_site.policy import Unprotected, load_policy
from tests.support.probe import Options, exact_query, private_query
from tests.support.stage import Stage, policy, table


@pytest.fixture
def stage():
    return Stage()


def everyone(reason):
    return dict.fromkeys("abc", reason)


@pytest.mark.parametrize(
    ("signer", "reason"),
    [
        (lambda stage: Identity("eve", "analyst"), "stranger"),
        (lambda stage: Identity("ann", "analyst"), "signature"),
        (lambda stage: stage.identities["hub"], "role"),
        (lambda stage: stage.identities["b"], "role"),
    ],
)
def test_refuses_a_job_that_no_listed_analyst_signed(stage, signer, reason):
    job = envelope.sign(signer(stage), stage.study, stage.job().message)
    with pytest.raises(RefusalError) as refusal:
        stage.parties["a"].handle(stage.sign("hub", stage.reservation(job)))
    assert refusal.value.reason == reason


def test_refuses_a_job_signed_for_another_revision(stage):
    amended = replace(stage.study, federation=replace(stage.roster, revision=2))
    job = envelope.sign(stage.identities["ann"], amended, stage.job().message)
    with pytest.raises(RefusalError, match="another revision"):
        stage.parties["a"].handle(stage.sign("hub", stage.reservation(job)))


@pytest.mark.parametrize(
    ("issued", "expires", "reason"), [(-20, -1, "expired"), (3600, 7200, "expired"), (0, 1e7, "limit")]
)
def test_refuses_a_job_out_of_its_time(stage, issued, expires, reason):
    stage.reserve(stage.job(issued=time.time() + issued, expires=time.time() + expires))
    assert stage.refusals() == everyone(reason)


def test_refuses_a_round_after_the_deadline(stage, monkeypatch):
    job = stage.open_job()
    monkeypatch.setattr(time, "time", lambda: job.message.expires + 1)
    stage.request(job, 1, exact_query())
    stage.pump()
    assert stage.refusals() == everyone("expired")


def test_refuses_a_replayed_job_even_after_a_restart(tmp_path):
    stage = Stage(tmp_path)
    job = stage.open_job(0.1)
    stage.close_job(job)
    stage.restart("a")
    stage.reserve(job)
    assert stage.refusals() == everyone("replay")


def test_refuses_another_job_under_an_open_id(stage):
    stage.reserve(stage.job(0.5, id=stage.open_job(0.1).message.id))
    assert stage.refusals() == everyone("replay")


def test_a_close_that_overtakes_its_reservation_reserves_nothing(stage):
    job = stage.job(0.1)
    stage.close_job(job)
    stage.reserve(job)
    assert stage.refusals() == everyone("replay")


@pytest.mark.parametrize(
    "code",
    [
        "open('{path}', 'w')",
        "I(open('{path}', 'w'))",
        "x + system('touch {path}')",
        "eval(x)",
        "I(system(x))",
        "log(__import__('os').mkdir('{path}'))",
    ],
)
def test_refuses_a_formula_that_holds_code(stage, tmp_path, code):
    formula = f"Surv(time, status) ~ {code.format(path=tmp_path / 'ran')}"
    stage.reserve(stage.job(options=CoxOptions(formula), analysis="cox"))
    assert stage.refusals() == everyone("job")
    assert not (tmp_path / "ran").exists()
    stage.open_job(options=CoxOptions("Surv(time, status) ~ x"), analysis="cox")


@pytest.mark.parametrize(
    "changes", [{"analysis": "probe"}, {"analysis": "nothing"}, {"rounds": 4}, {"options": b"[" * 100_000}]
)
def test_refuses_a_job_that_belies_its_analysis(stage, changes):
    stage.reserve(stage.read(stage.sign("ann", replace(stage.job(0.1).message, **changes))))
    assert stage.refusals() == everyone("job")


def test_refuses_a_key_that_too_few_holders_vouch_for(stage):
    genuine = stage.reservation(stage.job().data)
    own_key = bytes(len(genuine.key))
    one_holder = stage.sign("h1", m.Attestation("bfv", digest("joint-key", own_key)))
    for attestations in (genuine.attestations, (one_holder, one_holder)):
        stage.parties["a"].handle(stage.sign("hub", replace(genuine, key=own_key, attestations=attestations)))
        assert stage.refusals() == {"a": "key"}


@pytest.mark.parametrize(
    ("rules", "rho", "options", "cause"),
    [
        ({"analysts": ("bob",)}, 0.1, {}, "analyst ann"),
        ({"analyses": ("private-cox",)}, 0.1, {}, "analysis private-probe"),
        ({"columns": ("x",)}, 0.1, {"column": "y"}, "column 'y'"),
        ({"expires": datetime.date(2020, 1, 1)}, 0.1, {}, "expired on 2020-01-01"),
        ({"unprotected": None}, None, {}, "no unprotected release"),
        ({"unprotected": Unprotected(0, 0, min_sites=4)}, None, {}, "4 or more sites"),
        ({"unprotected": Unprotected(0, 0, max_queries=0)}, None, {}, "all the unprotected releases"),
        ({}, None, {"pooled": True}, "unprotected.pooled"),
        ({}, None, {"exposes": ("a",)}, "unprotected.own_values"),
    ],
)
def test_the_policy_refuses_a_job_and_says_why(rules, rho, options, cause):
    stage = Stage(**rules)
    stage.reserve(stage.job(rho, Options(**options)))
    assert cause in stage.drain(kind=m.Refused)["a"].message.cause
    assert stage.totals().queries == 0


def test_exact_replicates_need_a_permission_of_their_own(stage):
    task = task_of(stage.job().message, stage.study)
    task = dataclasses.replace(task, needs=dataclasses.replace(task.needs, replicates=200))
    with pytest.raises(RefusalError, match=r"unprotected\.replicates"):
        policy(unprotected=Unprotected(pooled=True, own_values=True)).admit(stage.study, "a", "ann", task)
    policy(unprotected=Unprotected(replicates=True)).admit(stage.study, "a", "ann", task)


@pytest.mark.parametrize(("limits", "cause"), [((3, 0), "at least 3 patients"), ((0, 3), "3 in each group")])
def test_a_small_cohort_is_refused_and_the_ledger_records_that_this_told_something(limits, cause):
    stage = Stage(unprotected=Unprotected(*limits))
    job = stage.open_job()
    assert set(stage.contributions(job, 1, exact_query())) == {"b"}
    assert cause in stage.drain(kind=m.Refused)["a"].message.cause
    stage.contributions(job, 1, exact_query())
    assert (stage.totals().queries, stage.totals().unprotected, stage.totals().epsilon(1e-5)) == (0, 1, None)
    replay = Replay(stage.roster.cards["a"])
    replay.read(list(stage.ledgers["a"].lines()))
    assert (replay.faults, replay.totals) == ([], stage.totals())


def test_a_round_that_fails_after_its_cohort_passed_is_recorded_too():
    stage = Stage(unprotected=Unprotected(min_cohort=2, min_cell=0))
    job = stage.open_job()
    for reason in ("parameters", "job"):
        stage.request(job, 1, replace(exact_query(), parameters=b"\xc1"), to="a")
        stage.pump()
        assert stage.refusals() == {"a": reason}
        assert (stage.totals().queries, stage.totals().unprotected) == (0, 1)


def test_a_small_cohort_never_refuses_a_private_job():
    stage = Stage(unprotected=Unprotected(min_cohort=100, min_cell=100))
    stage.spend()
    assert stage.totals().queries == 3


@pytest.mark.parametrize(
    ("round_", "query", "reason"),
    [
        (1, exact_query(), "statistic"),
        (1, replace(private_query(), mechanism=Exact(2), exponents=bytes(8)), "mechanism"),
        (1, private_query(rho=0.11), "budget"),
        (1, private_query(rho=0.1, honest_sites=3), "budget"),
        (1, private_query(mechanism=Laplace(1, 0.1, shares=1)), "mechanism"),
        (1, replace(private_query(), statistic="total"), "statistic"),
        (1, replace(private_query(), statistic="other"), "statistic"),
        (1, replace(private_query(), parameters=b"\xc1"), "parameters"),
        (1, replace(private_query(), length=5), "parameters"),
        (2, private_query(), "round"),
    ],
)
def test_a_private_job_cannot_be_asked_with_less_noise(stage, round_, query, reason):
    stage.request(stage.open_job(0.1), round_, query)
    stage.pump(["a", "b", "c"])
    assert stage.refusals() == everyone(reason)
    assert not stage.inboxes["h1"]
    assert stage.totals().queries == 0


def test_noise_below_four_grid_units_is_not_a_valid_message(stage):
    job = stage.open_job(1.0)
    stage.request(job, 1, private_query(mechanism=Gaussian(1.0, 3.9)))
    with pytest.raises(RefusalError, match="sigma"):
        stage.pump()


def test_refuses_rounds_past_the_job_s_limit(stage):
    job = stage.open_job(options=Options(rounds=1))
    stage.run_round(job, 1, exact_query())
    stage.request(job, 2, exact_query())
    stage.pump()
    assert stage.refusals() == everyone("round")


def test_a_selection_needs_the_selector_in_the_policy():
    stage = Stage(selectors=())
    job = stage.job(1.0, Options(selects=True))
    stage.reserve(job)
    assert not stage.drain(kind=m.Reserved)["a"].message.accepts_selector
    stage.request(job, 1, private_query(mechanism=Selection(1.0, 1.0)), recipient="h1")
    stage.pump()
    assert stage.refusals() == everyone("policy")


def test_a_job_waits_for_the_operator():
    stage = Stage(approval=True)
    job = stage.job(0.1)
    stage.reserve(job)
    assert set(stage.drain(kind=m.Held)) == set("abc")
    stage.request(job, 1, private_query())
    stage.pump()
    assert stage.refusals() == everyone("job")
    Approvals(stage.ledgers["a"], stage.policy).decide(job.message.id, approve=True, person="Ida")
    Approvals(stage.ledgers["b"], stage.policy).decide(job.message.id, approve=False, person="Ida", reason="No.")
    stage.reserve(job)
    replies = {name: type(signed.message) for name, signed in stage.drain().items()}
    assert replies == {"a": m.Reserved, "b": m.Refused, "c": m.Held}


def test_a_job_pins_its_extract_and_a_new_extract_keeps_the_spending(tmp_path):
    stage = Stage(tmp_path)
    job = stage.open_job(0.1)
    stage.run_round(job, 1, private_query())
    stage.restart("a", extract=Extract(table([9.0]), b"refreshed"))
    stage.tick()
    stage.request(job, 2, private_query(), to="a")
    stage.pump()
    assert stage.refusals() == {"a": "extract"}
    stage.spend(0.03)
    assert stage.totals().rho == pytest.approx(0.04)


def test_a_job_pins_the_count_of_honest_sites_that_its_result_will_state(tmp_path):
    stage = Stage(tmp_path)
    job = stage.open_job(0.1)
    stage.run_round(job, 1, private_query())
    stage.restart("a", rules=policy(honest_sites=1))
    stage.tick()
    stage.request(job, 2, private_query(), to="a")
    stage.pump()
    assert stage.refusals() == {"a": "extract"}


def test_an_expired_policy_is_trouble(stage):
    assert stage.parties["a"].ready
    stage.change_policy(expires=datetime.date(2020, 1, 1))
    assert "expired on 2020-01-01" in stage.parties["a"].trouble


def test_a_job_is_not_planned_again_each_round(stage, monkeypatch):
    job = stage.open_job(0.1)
    stage.run_round(job, 1, private_query())
    monkeypatch.setattr("coxveil_site.admission.task_of", lambda *_: pytest.fail("the job was planned again"))
    stage.run_round(job, 2, private_query())


def test_a_stricter_policy_stops_an_open_job(tmp_path):
    stage = Stage(tmp_path)
    job = stage.open_job(0.1)
    stage.restart("a", rules=policy(analysts=("bob",)))
    stage.tick()
    stage.request(job, 1, private_query(), to="a")
    stage.pump()
    assert stage.refusals() == {"a": "policy"}


POLICY = "dataset: cohort\ndata: rows.csv\nanalysts: [ann]\nbudget: {epsilon: 4, delta: 1e-6}\n"


def test_a_minimal_policy_allows_nothing_unprotected(tmp_path):
    (tmp_path / "policy.yaml").write_text(POLICY + "expires: 2030-01-31\n")
    loaded = load_policy(tmp_path / "policy.yaml")
    assert (loaded.unprotected, loaded.selectors, loaded.data) == (None, (), str(tmp_path / "rows.csv"))
    assert (loaded.budget.delta, loaded.expires) == (1e-6, datetime.date(2030, 1, 31))
    assert [loaded.honest(sites) for sites in (1, 2, 5)] == [1, 1, 4]
    assert msgspec.structs.replace(loaded, honest_sites=9).honest(3) == 3


@pytest.mark.parametrize(
    ("extra", "cause"),
    [("analyses: [cocks]", "cocks"), ("honest_sites: 0", "honest_sites"), ("aproval: true", "aproval")],
)
def test_a_mistake_in_a_policy_is_named(tmp_path, extra, cause):
    (tmp_path / "policy.yaml").write_text(POLICY + extra)
    with pytest.raises(InputError, match=cause):
        load_policy(tmp_path / "policy.yaml")


@pytest.mark.parametrize(
    ("analysis", "options", "promised", "weaker"),
    [
        (
            "randomized-count",
            RandomizedCountOptions(filters=("x > 1",), local_epsilon=0.1),
            RandomizedResponse(0.1),
            RandomizedResponse(0.2),
        ),
        ("private-count", PrivateCountOptions(mechanism="laplace"), Laplace(1, 0.1, 2), Gaussian(1.0, 2.0**40)),
        ("private-count", PrivateCountOptions(mechanism="laplace"), Laplace(1, 0.1, 2), Laplace(1, 0.1, 3)),
    ],
)
def test_a_pure_or_local_epsilon_binds_the_aggregator(stage, analysis, options, promised, weaker):
    rho = 1.0 if analysis == "private-count" else None
    job = stage.open_job(rho, options, analysis=analysis, statistics=(ANSWERS.name,))
    query = Query(ANSWERS.name, pack(NoParameters()), 1, weaker)
    assert stage.contributions(job, 1, query) == {}
    assert stage.refusals() == everyone("mechanism")
    assert len(stage.contributions(job, 1, replace(query, mechanism=promised))) == 3
