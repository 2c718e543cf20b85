"""With the test in the aggregator's seat: a site admits a plan whole, and holds each step to what was signed."""

import msgspec
import numpy as np
import pytest

from coxveil_core.analyses import registry
from coxveil_core.analyses.plan.options import PlanOptions, PlanStep
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.allotment import decliners
from coxveil_core.kernel.bundle import Part, bundle
from coxveil_core.kernel.mechanisms import Laplace, Selection
from coxveil_core.storage import StorageError
from coxveil_core.wire import messages as m
from coxveil_core.wire.transport import SITES
from coxveil_site.policy import Allowance, Unprotected
from tests.support import probe
from tests.support.stage import ROWS, TRUE_SUM, Stage

RHO = 0.04
COUNT = PlanStep("counted", "private-count", {"filters": ["y > 1"]})


def probes(analysis="private-probe", **first):
    return PlanStep("one", analysis, first), PlanStep("two", analysis, {}, share=3)


def signed(stage, steps, rho=RHO, rounds=6):
    named = {"analysis": "private-plan" if rho else "plan", "statistics": ("lockstep", "each", "total")}
    return stage.job(rho, PlanOptions("paper", tuple(steps)), rounds=rounds, **named)


def opened(stage, steps, rho=RHO):
    stage.reserve(job := signed(stage, steps, rho))
    assert set(stage.drain(kind=m.Reserved)) == set(ROWS)
    return job


def shared(*parts):
    return bundle([Part(query, step) for step, query in parts], len(ROWS))


def refusal(stage, job, round_, query):
    stage.request(job, round_, query, to="a")
    stage.pump(ROWS)
    return stage.drain()["a"].message


@pytest.mark.parametrize(
    ("rules", "cause"),
    [
        (
            {"analyses": ("private-plan", "private-describe")},
            "the analysis private-count. That is in the step 'counted'",
        ),
        ({"columns": ("x",)}, "the column 'y'. That is in the step 'counted'"),
        ({"budget": Allowance(0.5)}, "budget left for a job of ε = 0.5"),
    ],
)
def test_one_forbidden_step_refuses_the_whole_plan_with_nothing_spent(rules, cause):
    stage = Stage(**rules)
    allowed = PlanStep("table", "private-describe", {"columns": ["x"]})
    stage.reserve(job := signed(stage, [allowed, COUNT], rounds=1))
    assert [cause in reply.message.cause for reply in stage.drain(kind=m.Refused).values()] == [True] * 3
    assert refusal(stage, job, 1, shared(("table", probe.private_query()))).reason == "job"
    budget = stage.parties["a"].presence("0" * 32, "ann").budget
    assert (budget.rho_reserved, budget.standing.queries) == (0, 0)


def test_a_policy_lists_the_steps_analyses_and_need_not_list_the_plan():
    stage = Stage(analyses=("private-count",))
    stage.reserve(signed(stage, [COUNT], rounds=1))
    assert set(stage.drain(kind=m.Reserved)) == set(ROWS)


def test_no_budget_moves_between_steps_even_across_a_restart(tmp_path):
    stage = Stage(tmp_path)
    job = opened(stage, probes())
    stage.run_round(job, 1, shared(("one", probe.private_query(0.006)), ("two", probe.private_query(0.001))))
    stage.restart("a")
    stage.tick()
    stage.drain()
    halves = [("one", probe.private_query(0.003))] * 2
    for query in (shared(("one", probe.private_query(0.005))), shared(*halves)):
        assert "'one' would spend more than the share" in refusal(stage, job, 2, query).cause
    stage.run_round(job, 2, shared(("one", probe.private_query(0.004)), ("two", probe.private_query(0.029))))
    entry = stage.ledgers["a"].head()[0]
    assert {name: step.rho for name, step in entry.event.steps.items()} == pytest.approx({"one": 0.01, "two": 0.03})
    assert (entry.totals.rho, entry.event.job_digest) == (pytest.approx(RHO), job.digest.hex())


def test_no_rounds_move_between_steps():
    stage = Stage()
    job, query = opened(stage, probes("probe"), None), probe.exact_query()
    stage.run_round(job, 1, shared(*[("one", query)] * 3))
    assert refusal(stage, job, 2, shared(("two", query), ("one", query))).reason == "round"
    assert refusal(stage, job, 2, shared(("two", shared(("", query), ("", query))))).reason == "statistic"
    assert stage.run_round(job, 2, shared(("two", query)))[:4] == pytest.approx(TRUE_SUM)


@pytest.mark.parametrize(
    ("query", "reason"),
    [
        (probe.private_query(), "statistic"),
        (shared(("three", probe.private_query())), "statistic"),
        (shared(("", probe.private_query())), "statistic"),
        (shared(("two", probe.exact_query())), "statistic"),
        (shared(("two", probe.private_query(mechanism=Laplace(1, 0.01, 2)))), "mechanism"),
    ],
)
def test_nothing_outside_the_plan_runs(query, reason):
    stage = Stage()
    assert refusal(stage, opened(stage, probes()), 1, query).reason == reason
    assert stage.totals().queries == 0


def test_a_step_cannot_borrow_anothers_right_to_select():
    stage = Stage()
    job, choice = opened(stage, probes(selects=True)), probe.private_query(mechanism=Selection(1.0, 0.1))
    for step, expected in (("two", m.Refused), ("one", m.Contributed)):
        stage.request(job, 1, shared((step, choice)), to="a", recipient="h1")
        stage.pump(ROWS)
        assert isinstance(stage.drain()["a"].message, expected)


def test_a_steps_account_is_committed_with_its_charge_or_not_at_all(monkeypatch):
    stage = Stage()
    job, query = opened(stage, probes()), shared(("one", probe.private_query(0.01)))

    def full(*_arguments):
        raise StorageError("The disk is full.")

    with monkeypatch.context() as patch, pytest.raises(StorageError):
        patch.setattr(stage.ledgers["a"], "raise_analyst_rho", full)
        refusal(stage, job, 1, query)
    assert isinstance(refusal(stage, job, 1, query), m.Contributed)


def test_a_step_that_one_site_refuses_on_its_rows_opens_nothing_and_leaves_the_others(tmp_path):
    stage = Stage(tmp_path)
    small = PlanStep("small", "count", {"filters": ["x > 4.5"]})
    stage.restart("b", rules=msgspec.structs.replace(stage.policy, unprotected=Unprotected(min_cohort=0, min_cell=2)))
    stage.tick()
    stage.reserve(job := signed(stage, [small, probes("probe")[1]], None, rounds=4))
    stage.drain()
    name = registry.find("count").statistics[0].name
    counting = msgspec.structs.replace(probe.exact_query(length=1), statistic=name, parameters=b"\x80")
    total = stage.run_round(job, 1, shared(("small", counting), ("two", probe.exact_query())))
    assert decliners(counting, total[:3], tuple(ROWS)) == "The site b"
    assert abs(total[0]) > 1e6  # and not 2, the count of the other sites
    assert np.array_equal(total[3:7], TRUE_SUM)
    stage.restart("b")
    stage.tick()
    stage.request(job, 2, shared(("small", counting)), to="b")
    stage.pump(ROWS)
    assert "already refused the step 'small'" in stage.drain()["b"].message.cause


def test_a_proposal_reserves_nothing_and_cannot_be_replayed_as_the_job():
    stage = Stage(approval=True)
    proposal = stage.sign("ann", m.Proposal(signed(stage, probes()).message))
    changes = stage.ledgers["a"].db.value("SELECT total_changes()")
    stage.send(SITES, stage.sign("hub", m.Consult(proposal)))
    stage.pump()
    assert [(one.message.objection, one.message.approval) for one in stage.drain().values()] == [("", True)] * 3
    assert stage.ledgers["a"].db.value("SELECT total_changes()") == changes
    with pytest.raises(RefusalError, match="Proposal from the analyst ann is out of place"):
        stage.parties["a"].handle(stage.sign("hub", stage.reservation(proposal)))
