"""What a verifier takes for rounding, and what it does not."""

import platform

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from coxveil import Plan, example
from coxveil.analyst.command import Spending
from coxveil_core.analyses import registry
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.statistics.risk_set_sums import At, SharedBaseline
from coxveil_core.analyses.effect.statistics import Times
from coxveil_core.analyses.effect.weights import NO_CAP, Weighting
from coxveil_core.arrays import on_grid, pack
from coxveil_core.engine import replay
from coxveil_core.engine.scrutiny import _thresholds, request_difference, result_difference
from coxveil_core.kernel.bundle import Part, bundle
from coxveil_core.kernel.steps import Node
from coxveil_site.sources import read_table
from tests.support import honest_jobs, probe


@pytest.fixture(scope="module")
def recorded():
    return list(zip(honest_jobs.jobs(), honest_jobs.transcripts_from_another_processor(), strict=True))


@pytest.mark.slow
@pytest.mark.skipif(platform.machine() != "x86_64", reason="names an x86-64 kernel")
def test_no_analysis_raises_a_false_alarm_on_another_processor(recorded):
    verdicts = [(job[0], *honest_jobs.judge(number, job, seen)) for number, (job, seen) in enumerate(recorded)]
    assert [(name, alarm) for name, alarm, _ in verdicts if alarm] == []
    assert any(differed for *_, differed in verdicts), "the two kernels gave the same bits, so nothing was tested"


def test_a_time_may_not_move_by_a_hair_although_a_coefficient_may():
    name, options = next(case for case in honest_jobs.cases() if case[0] == "effect" and case[1].pooled)
    root = Node.root(registry.find(name), options, honest_jobs.SCOPE)
    step, statistic = next(
        (step, statistic)
        for step, child in root.children.items()
        for statistic in child.step.analysis.statistics
        if statistic.parameters is Times
    )

    def query(coefficient, time):
        parameters = pack(Times(np.array([coefficient]), np.array([time, 90.0]), False))
        return bundle(
            [
                Part(
                    replace(probe.exact_query(), statistic=statistic.name, parameters=parameters),
                    step,
                    min(1, root.children[step].step.replicates),
                )
            ],
            3,
        )

    assert request_difference(query(1.0, 5.0), query(1 + 1e-12, 5.0), root) == ""
    assert request_difference(query(1.0, 5.0), query(1.0, 5 - 1e-12), root) == "thresholds"


def agree(ours, sent):
    """Both as a statistic's parameters, and as a step's numbers."""
    query = probe.exact_query()
    as_parameters = [replace(query, parameters=pack(np.array(one))) for one in (ours, sent)]
    as_numbers = [bundle([Part(query, "step", 0, tuple(one))], 3) for one in (ours, sent)]
    (verdict,) = {replay.agree(*as_parameters, 3), replay.agree(*as_numbers, 3)}
    return verdict


@pytest.mark.parametrize("cap", [NO_CAP, 1e9, 250.0])
def test_a_cap_on_weights_does_not_free_the_propensity_model(cap):
    def numbers(slope, cap=cap):
        return Weighting(np.array([-np.e, slope]), cap=cap).numbers.tolist()

    assert agree(numbers(np.pi), numbers(np.pi + 1e-9))
    assert not agree(numbers(np.pi), numbers(np.pi + 1e-5))
    assert not agree(numbers(np.pi), numbers(np.pi + 1e-5, cap * (1 + 1e-12)))


def test_a_small_coefficient_is_held_to_its_own_size():
    large, small = np.pi, np.e * 1e-6
    assert agree([large, small, 3e-17 * np.e], [large * (1 + 1e-9), small * (1 + 1e-9), -2e-14])
    assert not agree([large, small], [large, small * (1 + 1e-5)])
    assert not agree([large, 0.0], [large, 1e-10])


@pytest.mark.parametrize(
    ("analysis", "arguments", "offer", "ours", "sent"),
    [
        ("select_rule", {"rules": ["LN_sig > 0", "LN_sig < 0"]}, "high_risk", (1.0,), (1 - 1e-13,)),
        ("select_cut_point", {"column": "LN_sig"}, "high_risk", (1.0, 0.0), (1.0, 1e-13)),
        ("select_cut_point", {"column": "LN_sig"}, "above", (1.0,), (1 - 1e-13,)),
    ],
)
def test_a_later_step_gets_the_very_winner_of_a_selection(analysis, arguments, offer, ours, sent):
    plan = Plan("cut").add("cut", analysis, outcome="Surv(time, status)", at=5, **arguments)
    plan.add("n", "count", filters="side == 1", use={"side": f"cut.{offer}"})
    options = plan.options(Spending(1.0, 1e-5), lambda: honest_jobs.COLUMNS)
    root = Node.root(registry.find("private-plan"), options, honest_jobs.SCOPE)
    query = replace(probe.private_query(), statistic=root.children["n"].step.analysis.statistics[0].name)
    one, other = (bundle([Part(query, "n", 0, numbers)], 3) for numbers in (ours, sent))
    assert request_difference(one, other, root) == "thresholds"


def test_rounding_changes_neither_an_imputations_draws_nor_who_must_consent():
    options = CoxOptions("Surv(time, status) ~ BMP6 + IPI", impute=2)
    root = Node.root(registry.find("cox"), options, honest_jobs.SCOPE)
    draws = max((node.step.draws for node in root.walk() if node.step.draws), key=lambda one: one.length)
    table = read_table(example.SITES / "gcb.csv", honest_jobs.COLUMNS).only(draws.reads)

    def drawn(imputation):
        return pack(dict(draws.compute(table, np.append(imputation, np.ones(draws.length - 1)), 7, 0)))

    assert drawn(1.0) != drawn(2.0) == drawn(2 - 1e-12)
    consent = next(node.step.draws for node in root.walk() if node.step.analysis.name == "consent")
    asked = [consent.compute(table, np.full(consent.length, mark), 7, 0)[".sole"].any() for mark in (1e-13, 1.0)]
    assert asked == [False, True]


def test_a_published_coefficient_cannot_carry_tied_scores_over_a_cut():
    ours = [0.3, 1.25, 0.0, np.inf, np.nan]
    assert agree(ours, [0.1 + 0.2, 1.25, 1e-13, np.inf, np.nan])
    assert not agree(ours, [0.3 + 1e-8, *ours[1:]])
    assert not agree(ours, [np.nan, *ours[1:]])
    assert not agree(ours, [*ours[:3], 1e300, np.nan])


def test_a_count_of_tied_events_must_be_exact_since_sites_truncate_it():
    def marked(count):
        one = np.ones(1)
        return list(_thresholds(At(one, one, (SharedBaseline(0, one, np.array([count]), *[one] * 6),))))

    assert marked(3.0) != marked(np.nextafter(3.0, 0))


def test_a_computed_threshold_is_rounded_to_the_same_bits():
    values = np.array([0.0, 0.1, -3.7e9, 5.0, np.inf])
    assert on_grid(values * (1 + 1e-14)).tobytes() == on_grid(values).tobytes()
    np.testing.assert_allclose(on_grid(values), values, rtol=2.0**-24)


@pytest.mark.parametrize(
    ("change", "place"),
    [
        ({"p": 1e-4 * (1 + 1e-9), "draws": (np.arange(20.0) * (1 + 1e-12)).tobytes()}, ""),
        ({"p": 1.001e-4}, "result.p"),
        ({"p": None}, "result.p"),
        ({"n": 10**9 + 1}, "result.n"),
        ({"warnings": []}, "result.warnings"),
        ({"warnings": ["Nearly singular!"]}, "result.warnings[0]"),
        ({"draws": (np.arange(20.0) + np.eye(20)[7]).tobytes()}, "result.draws"),
        ({"more": 1}, "result"),
    ],
)
def test_a_result_may_differ_only_by_rounding(change, place):
    ours = {"p": 1e-4, "n": 10**9, "warnings": ["Nearly singular."], "draws": np.arange(20.0).tobytes()}
    assert result_difference(msgspec.json.encode(ours), msgspec.json.encode(ours | change)) == place
