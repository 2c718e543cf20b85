"""No patient touches another's vector, to the last bit, and the bounds hold without clipping."""

import dataclasses
from collections import defaultdict

import numpy as np
import pytest
from msgspec.structs import replace

from coxveil_core.analyses.cox.private.piecewise import Bounds, Frame, Hazard
from coxveil_core.analyses.cox.private.spells import Spells
from coxveil_core.analyses.cox.private.statistics import (
    MOMENTS,
    SCORE,
    SPREAD,
    SURVEY,
    MomentsAt,
    ScoreAt,
    SpreadAt,
    SurveyAt,
)
from coxveil_core.kernel.patients import Patients
from coxveil_core.kernel.rowwise import Axes, exact_product

TERMS, CUTS = 7, np.array([0, 0.2, 0.5, 1, 2, 50])
BETA = np.linspace(-0.4, 0.6, TERMS)
GAINS = defaultdict(lambda: 1.0)
HAZARD = Hazard(BETA, np.zeros((2, 5)), np.array([[0, 1, 50], [0, 1, 50.0]]))


def patients(count, rows_each=1):
    """Follow-up under `HAZARD`, with heavy-tailed covariates."""
    rng, rows = np.random.default_rng(1), count * rows_each
    x = rng.standard_t(4, (rows, TERMS))
    event, censoring = rng.exponential(size=rows) / np.exp(x @ BETA), rng.uniform(0, 4, rows)
    zeros, seen, rank = np.zeros(rows), 1.0 * (event < censoring), np.arange(rows) % rows_each
    return Spells(
        0, x, zeros, zeros, np.minimum(event, censoring), seen, rng.integers(2, size=rows), zeros + 1, Patients(rank)
    )


def frame(events=1, whitening=None, tails=()):
    axes = Axes(np.zeros(TERMS), np.ones(TERMS), np.eye(TERMS) if whitening is None else whitening)
    drift = np.outer(np.linspace(0.5, -0.5, 5), BETA)
    return Frame(axes, CUTS, 2, 2, False, np.zeros((2, TERMS)), drift, Bounds(3.0, 11.0, 1.0, events), tails=tails)


@pytest.mark.parametrize("rows_each", [1, 5])
@pytest.mark.parametrize("tails", [(), (1, 6)])
@pytest.mark.parametrize("name", ["survey", "spread", "moments", "score"])
def test_a_patients_vector_is_the_same_bits_in_any_company(name, tails, rows_each):
    at = frame(2, np.random.default_rng(2).normal(0, 0.3, (TERMS, TERMS)), tails)
    statistic, parameters = {
        "survey": (SURVEY, SurveyAt(np.zeros(TERMS), np.ones(TERMS), 3.0, CUTS, GAINS)),
        "spread": (SPREAD, SpreadAt(at.axes, 9.0, 1.0)),
        "moments": (MOMENTS, MomentsAt(at, HAZARD, np.full((5, 2), 0.5), GAINS)),
        "score": (SCORE, ScoreAt(at, HAZARD)),
    }[name]
    rows = patients(67, rows_each)
    alone = [statistic.compute(rows.take(own), parameters) for own in np.arange(len(rows)).reshape(-1, rows_each)]
    together = statistic.compute(rows, parameters)
    assert together.any()
    np.testing.assert_array_equal(together, np.vstack(alone))


def test_a_site_apart_fills_its_own_strata_and_the_others_share_theirs():
    merged = replace(frame(), pooled=True, strata=4, centres=np.zeros((4, TERMS)), apart=(5,))
    at, rows = ScoreAt(merged, replace(HAZARD, log_rates=np.zeros((4, 5)))), patients(40)
    shared, apart = (
        at.layout.unpack(SCORE.compute(dataclasses.replace(rows, site=site), at))["by_period"] for site in (3, 5)
    )
    assert shared[:, :2].any()
    assert not shared[:, 2:].any()
    np.testing.assert_array_equal(apart, np.roll(shared, 2, axis=1))
    with pytest.raises(ValueError, match="sites apart"):
        Frame(merged.axes, CUTS, 2, 4, True, merged.centres, merged.drift, merged.bounds, apart=(1, 2))


def test_an_exact_product_does_not_depend_on_the_order_of_addition():
    rng = np.random.default_rng(3)
    rows, matrix, order = rng.normal(0, 300, (50, 200)), rng.normal(size=(200, 9)), rng.permutation(200)
    np.testing.assert_array_equal(exact_product(rows, matrix), exact_product(rows[:, order], matrix[order]))
    np.testing.assert_allclose(exact_product(rows / 300, matrix), rows / 300 @ matrix, atol=2e-3)


def test_earlier_rows_never_include_another_patients():
    rows = patients(2, 6)
    values = np.array([np.inf] * 6 + [1, 2, 3, 4, 5, 6])
    assert rows.patients.earlier(values)[6:].tolist() == [0, 1, 3, 6, 10, 15]


def test_unsorted_edges_and_misshapen_parameters_are_refused_before_any_row_is_read():
    nobody = patients(0)
    with pytest.raises(ValueError, match="in order"):
        Frame(frame().axes, CUTS[::-1], 2, 2, False, frame().centres, frame().drift, frame().bounds)
    with pytest.raises(ValueError, match="in order"):
        SURVEY.compute(nobody, SurveyAt(np.zeros(TERMS), np.ones(TERMS), 3.0, CUTS[::-1], GAINS))
    with pytest.raises(ValueError, match="in order"):
        SCORE.compute(nobody, ScoreAt(frame(), replace(HAZARD, clock=HAZARD.clock[:, ::-1])))
    with pytest.raises(ValueError, match="few"):
        Frame(frame().axes, np.arange(9000.0), 2, 2, False, frame().centres, np.zeros((8999, TERMS)), frame().bounds)
    with pytest.raises(ValueError, match="shape"):
        SCORE.compute(nobody, ScoreAt(frame(), replace(HAZARD, log_rates=np.zeros(5))))


@pytest.mark.parametrize(("rows_each", "events"), [(1, 1), (3, 1), (3, 2)])
@pytest.mark.parametrize("tails", [(), (1, 6)])
def test_the_bounded_score_is_unbiased_and_almost_never_needs_clipping(tails, rows_each, events):
    vectors = SCORE.compute(patients(20_000, rows_each), ScoreAt(frame(events, tails=tails), HAZARD))
    assert np.abs(vectors.sum(axis=0) / np.sqrt((vectors**2).sum(axis=0))).max() < 3.5
    overshoot = np.maximum(np.linalg.norm(vectors, axis=1) / (3.0 * events) - 1, 0)
    assert overshoot.mean() < (1e-3 if rows_each == 1 else 0.05)


def test_a_tail_keeps_more_of_a_long_survivor_far_out_on_it_within_the_same_reach():
    survivor = dataclasses.replace(
        patients(1), x=np.array([[1.0] * 6 + [1.5]]), stop=np.full(1, 9.0), event=np.zeros(1)
    )
    even, apart = (SCORE.compute(survivor, ScoreAt(frame(tails=tails), HAZARD))[0] for tails in ((), (6,)))
    assert apart[6] < 1.8 * even[6] < 0
    assert np.linalg.norm(apart) <= 3.0
