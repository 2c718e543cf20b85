import math
import runpy
from pathlib import Path

import numpy as np
import pytest

from coxveil import exponential_mechanism, pac_sample_size
from coxveil_core.analyses.select.analysis import SELECT
from coxveil_core.analyses.select.options import CutPoint, Quantile, Rule, SelectOptions
from coxveil_core.engine.rehearsal import Rehearsal, SeededNoise
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Category, Event, Number, Time
from tests.support.dealing import deal, run

STUDY = {
    "time": Time(10),
    "status": Event(0, 1),
    "cause": Event(0, causes={"relapse": 1, "death": 2}),
    "x": Number((0, 1)),
    "y": Number(),
    "arm": Category(("a", "b")),
}
OUTCOME = "Surv(time, status)"
both_mechanisms = pytest.mark.parametrize("selector", [True, False])


def cohort(n, censored=False, risk=lambda x: x):
    """The chance of an event by time 5 is `risk`. Censoring, if any, is uniform up to time 8."""
    rng = np.random.default_rng(4)
    x = rng.random(n)
    event = np.where(rng.random(n) < risk(x), rng.uniform(0, 5, n), 10)
    end = rng.uniform(0, 8, n) if censored else np.full(n, 9)
    return {"time": np.minimum(event, end), "status": event <= end, "x": x}


@both_mechanisms
def test_a_cut_point_is_within_its_bound_of_the_best(selector):
    columns, cuts = cohort(600), np.linspace(0, 1, 21).round(2)
    right = ((columns["x"][:, None] > cuts) == columns["status"][:, None]).sum(axis=0)
    options = SelectOptions(CutPoint(outcome=OUTCOME, at=5, column="x", direction="above"))
    rehearsal = Rehearsal(SELECT, options, STUDY, deal(columns))
    choices = [rehearsal.run(rho=0.03, selector=selector, seed=seed)[0] for seed in range(60)]
    shortfalls = np.array([right.max() - right[cuts == choice.value][0] for choice in choices])
    bounds = np.array([choice.bound for choice in choices])
    assert {choice.mechanism for choice in choices} == {"exponential" if selector else "gaussian"}
    assert (shortfalls <= bounds).mean() >= 0.95
    assert shortfalls.any()
    assert np.median(bounds) < (right.max() - right.min()) / 2


@both_mechanisms
@pytest.mark.parametrize("probability", [0.5, 0.9])
def test_a_quantile_of_a_skewed_column_is_within_its_bound(selector, probability):
    x = np.random.default_rng(1).beta(0.8, 12, 1000)
    rehearsal = Rehearsal(SELECT, SelectOptions(Quantile(column="x", probability=probability)), STUDY, deal({"x": x}))
    choices = [rehearsal.run(rho=0.03, selector=selector, seed=seed)[0] for seed in range(30)]
    target, bound = probability * len(x), choices[0].bound
    misses = np.array(
        [max(target - (x <= each.value).sum(), (x <= each.value - 0.001).sum() - target) for each in choices]
    )
    assert bound / 10 < misses.max() <= bound < 80


@both_mechanisms
def test_censoring_does_not_move_the_cut_point(selector):
    """The best cut is at 0.5. Dropping the censored, who would mostly have survived, moves it to 0.35."""
    options = SelectOptions(CutPoint(outcome=OUTCOME, at=5, column="x"))
    choice = run(SELECT, options, STUDY, deal(cohort(30_000, censored=True)), rho=10, selector=selector, seed=0)
    assert choice.winner in ("x > 0.45", "x > 0.5", "x > 0.55")
    assert choice.n == pytest.approx(30_000, abs=10)


def test_balanced_accuracy_finds_a_cut_point_for_a_rare_event():
    tables = deal(cohort(10_000, risk=lambda x: np.where(x <= 0.3, 0.3, 0.02)))
    plain, balanced = (
        run(
            SELECT,
            SelectOptions(CutPoint(outcome=OUTCOME, at=5, column="x", metric=metric)),
            STUDY,
            tables,
            rho=10,
            seed=0,
        )
        for metric in ("accuracy", "balanced")
    )
    assert plain.winner in ("x > 1", "x <= 0")
    assert balanced.winner == "x <= 0.3"


def test_a_competing_event_is_a_known_outcome():
    """Were the deaths taken as censored, arm a would seem to relapse for certain."""
    columns = {"time": [1, 1, 1, 9] * 100, "cause": [1, 2, 2, 0] * 100, "arm": [0, 0, 0, 1] * 100}
    question = Rule(outcome='Surv(time, cause == "relapse")', at=5, rules=('arm == "a"', 'arm == "a" and arm == "b"'))
    assert run(SELECT, SelectOptions(question), STUDY, deal(columns), rho=10, seed=0).winner == question.rules[1]


def test_the_pac_sample_size_is_the_least_that_meets_the_bound():
    def loss(n):
        return math.sqrt(2 * math.log(2 * 50 / 0.05) / n) + 2 / 0.1 * math.log(2 * 50 / 0.05) / n

    needed = pac_sample_size(50, epsilon=0.1, tolerance=0.1)
    assert loss(needed) <= 0.1 < loss(needed - 1)


@pytest.mark.parametrize(
    ("question", "message"),
    [
        (Rule(outcome=OUTCOME, at=5, rules=("x > 0", "x > 0")), "at least two different"),
        (Rule(outcome=OUTCOME, at=11, rules=("x > 0", "x > 1")), "at most the study's 10"),
        (CutPoint(outcome=f"{OUTCOME} ~ x", at=5, column="x"), "outcome alone"),
        (CutPoint(outcome="Surv(time, cause)", at=5, column="x"), "which cause"),
        (CutPoint(outcome=OUTCOME, at=5, column="arm"), "not a number"),
        (CutPoint(outcome=OUTCOME, at=5, column="x", tolerance=0), "tolerance"),
        (Quantile(column="y"), "no range"),
        (Quantile(column="x", probability=50), "between 0 and 1"),
        (Quantile(column="x", candidates=(1, math.inf)), "finite"),
    ],
)
def test_bad_questions_are_refused(question, message):
    with pytest.raises(InputError, match=message):
        SELECT.needs(Scope(STUDY, ("a",)), SelectOptions(question))


@pytest.mark.parametrize(
    "changes",
    [{"candidates": []}, {"score": lambda _: math.nan}, {"sensitivity": 0}, {"epsilon": 0}, {"epsilon": math.inf}],
)
def test_the_library_function_refuses_bad_input(changes):
    with pytest.raises(InputError):
        exponential_mechanism(**{"candidates": [1, 2], "score": float, "epsilon": 1, "sensitivity": 1} | changes)


def test_the_library_function_takes_scores_of_any_size():
    for noise in (None, SeededNoise(0)):
        assert exponential_mechanism([-1e308, 1e308, 0], float, epsilon=1, sensitivity=1e-9, noise=noise) == 1e308


def test_the_auction_example_earns_nearly_the_best_revenue(capsys):
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "auction.py"), run_name="__main__")
    private, best = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert 0 <= best - private <= 2 * math.log(100 / 1e-10) < best / 5


@pytest.mark.parametrize(
    ("wrong", "named"),
    [({"epsilon": "1"}, "ε"), ({"epsilon": True}, "ε"), ({"level": None}, "level"), ({"tolerance": "a"}, "tolerance")],
)
def test_an_argument_that_is_no_number_is_named(wrong, named):
    with pytest.raises(InputError, match=named):
        pac_sample_size(10, **{"epsilon": 1} | wrong)
