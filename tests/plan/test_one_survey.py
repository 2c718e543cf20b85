"""The private steps of a plan reuse one another's counts, centres, covariances and event times."""

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from coxveil_core.analyses.cox.private.statistics import SurveyAt
from coxveil_core.analyses.plan.analysis import PRIVATE_PLAN
from coxveil_core.analyses.plan.options import PlanOptions, PlanStep
from coxveil_core.analyses.plan.steps import step_options
from coxveil_core.arrays import unpack
from coxveil_core.engine.known import Known
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.bundle import parts_of
from coxveil_core.kernel.mechanisms import cost
from coxveil_core.kernel.query import LOCKSTEP
from coxveil_core.numerics.denoising import NoisyCovariance
from tests.support.confounded_cohorts import COLUMNS, FORMULA, SITES, Setting, at_sites, draw
from tests.support.papers import ADJUSTED, CURVES, PAPER, TABLE, WEIGHTED

RHO, PATIENTS = 0.37, 3000
ROWS = draw(PATIENTS, 1, Setting(effect=-0.3))


def run(plan, rows=ROWS, seed=2):
    """Each step's result, the plan's whole result and rounds, and each step's queries."""
    rehearsal, asked = Rehearsal(PRIVATE_PLAN, plan, COLUMNS, at_sites(rows)), {}
    site = rehearsal._responders[0]
    answer = site.answer

    def record(query, noise):
        for part in parts_of(query, SITES):
            asked.setdefault(part.step, []).append(part.query)
        return answer(query, noise)

    site.answer = record
    result, sums = rehearsal.run(rho=RHO, seed=seed)
    assert [step.error for step in result.steps.values()] == [""] * len(plan.steps)
    assert sums.rounds <= 3 + max(step.rounds for step in result.steps.values())
    return {name: step.result for name, step in result.steps.items()}, result, asked


def looks(queries):
    return [query for query in queries if query.statistic == "survey"]


def shares_of(statistic, queries, rho):
    """The share of `rho` that each release of the statistic took, however deep in its round."""
    inner = [[part.query for part in parts_of(query, SITES)] for query in queries if query.statistic == LOCKSTEP]
    own = [cost(query.mechanism, SITES) / rho for query in queries if query.statistic == statistic]
    return own + [share for parts in inner for share in shares_of(statistic, parts, rho)]


@pytest.fixture(scope="module")
def paper():
    return run(PAPER)


def test_a_paper_has_one_cohort_size_and_its_groups_add_up(paper):
    steps = paper[0]
    everyone, *groups = (group["n"] for group in steps["cohort"]["groups"])
    curves, arms = steps["curves"]["curves"], steps["weighted"]["arms"]
    assert everyone == pytest.approx(PATIENTS, abs=40)
    assert {steps[name]["n"] for name in ("curves", "adjusted", "weighted")} == {everyone} == {sum(groups)}
    assert groups[:2] == [each["n"] for each in curves] == [each["n"] for each in arms]
    assert groups[:2] == [each["risk_table"][0] for each in curves]
    assert {steps[name]["events"] for name in ("curves", "adjusted", "weighted")} == {sum(c["events"] for c in curves)}


def test_a_model_only_confirms_what_the_table_and_curves_released(paper):
    _, result, asked = paper
    (look,) = looks(asked["adjusted"])
    at = unpack(look.parameters, SurveyAt)
    assert cost(look.mechanism, SITES) < 0.02 * result.steps["adjusted"].rho
    assert (at.origin[1], at.scale[1]) == pytest.approx((62, 11), abs=1.5)
    assert at.cuts[1:-1] == pytest.approx(
        np.quantile(ROWS["time"][ROWS["status"] > 0], [0.15, 0.37, 0.63, 0.85]), rel=0.3
    )
    assert all(step.rho_spent == pytest.approx(step.rho) for step in result.steps.values())


def test_an_effect_spends_on_its_hazard_ratio_what_the_other_steps_save_it(paper):
    _, result, asked = paper
    in_plan = asked["weighted"], result.steps["weighted"].rho
    alone = run(PlanOptions("one", (WEIGHTED,)))[2]["weighted"], RHO
    for statistic, counts in {"event-times": [0, 3], "glm-moments": [2, 3]}.items():
        assert [len(shares_of(statistic, *each)) for each in (in_plan, alone)] == counts
    for statistic in ("effect-score", "effect-groups"):
        assert sum(shares_of(statistic, *in_plan)) > 1.1 * sum(shares_of(statistic, *alone))


def test_a_covariance_is_recalled_in_the_order_and_units_of_the_model_that_asks():
    known, matrix = Known(), np.array([[1, 0.2, 0.5], [0.2, 1, 0], [0.5, 0, 1]])
    known.learn_spread(["a", "c"], np.ones(2), NoisyCovariance(np.eye(2), np.full((2, 2), 0.3)))
    known.learn_spread(["a", "b", "c"], np.array([10.0, 1, 2]), NoisyCovariance(matrix, np.full((3, 3), 0.1)))
    recalled = known.spread(["c", "a"], np.array([1.0, 10]))
    assert recalled.matrix == pytest.approx(np.array([[4, 1], [1, 1]]))
    assert recalled.errors == pytest.approx(np.array([[0.4, 0.2], [0.2, 0.1]]))
    assert known.spread(["a", "d"], np.ones(2)) is None


def test_a_model_keeps_its_own_complete_cases():
    rows = ROWS | {"marker": np.where(np.arange(PATIENTS) % 5, ROWS["marker"], np.nan)}
    logistic = PlanStep("logistic", "private-glm", {"formula": "male ~ age + marker", "family": "binomial"})
    steps = run(PlanOptions("gaps", (ADJUSTED, logistic, CURVES, TABLE)), rows)[0]
    everyone = steps["cohort"]["groups"][0]
    lacking = everyone["variables"][1]["missing"]
    assert lacking == pytest.approx(600, abs=50)
    assert steps["curves"]["n"] == everyone["n"]
    assert steps["adjusted"]["n"] == steps["logistic"]["n"] == everyone["n"] - lacking
    assert steps["adjusted"]["events"] < 0.9 * steps["curves"]["events"]


def test_without_a_table_the_largest_model_surveys_for_the_others():
    smaller = PlanStep("smaller", "private-cox", {"formula": f"{FORMULA} + age"}, share=2)
    steps, _, asked = run(PlanOptions("models", (smaller, ADJUSTED)))
    assert len(looks(asked["smaller"])) == 1 < len(looks(asked["adjusted"]))
    assert steps["smaller"]["n"] == steps["adjusted"]["n"]


def test_a_step_on_other_patients_takes_nothing():
    older = replace(ADJUSTED, options=ADJUSTED.options | {"where": "age > 70"})
    steps, _, asked = run(PlanOptions("older", (TABLE, older)))
    assert unpack(looks(asked["adjusted"])[0].parameters, SurveyAt).origin[1] == (18 + 100) / 2
    assert steps["adjusted"]["n"] == pytest.approx((ROWS["age"] > 70).sum(), abs=60)


def test_a_plan_of_one_step_estimates_as_its_job_alone_does():
    plan = PlanOptions("one", (ADJUSTED,))
    alone = Rehearsal(*step_options(plan, ADJUSTED), COLUMNS, at_sites(ROWS)).run(rho=RHO, seed=2)[0]
    assert run(plan)[0]["adjusted"] == msgspec.to_builtins(alone) | {"captions": run(plan)[0]["adjusted"]["captions"]}


def test_counts_agree_unless_they_clearly_differ_and_never_exceed_the_cohort():
    known = Known(missing={"a": 30, "b": 50})
    assert (known.cohort(1000.2, 5), known.cohort(990, 5)) == (1000, 1000)
    assert [known.complete_cases(count, 10, ["c"]) for count in (980, 1200, 800, 815)] == [1000, 1000, 800, 800]
    assert [known.complete_cases(count, 10, ["a", "b"]) for count in (990, 935, 910)] == [950, 935, 920]
    assert Known().complete_cases(-20, 30, []) == 0
