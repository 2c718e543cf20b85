"""The private effect on simulated confounded studies, against the weighted fit of the pooled rows."""

from functools import cache

import msgspec
import numpy as np
import pytest

from coxveil_core.analyses.effect.analysis import EFFECT
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.private.analysis import PRIVATE_EFFECT
from coxveil_core.engine.analysis import encode_result
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Identifier, Number, Time
from coxveil_core.study.table import Table
from tests.support.confounded_cohorts import (
    ADJUST,
    COLUMNS,
    FORMULA,
    Setting,
    at_sites,
    draw,
    exact_weights,
    weighted_fit,
)

EPSILON_1, EPSILON_4, AMPLE = 0.0305, 0.373, 1e7
ROWS = draw(3000, 1, Setting(-0.5))


def rehearsal(rows=ROWS, analysis=PRIVATE_EFFECT, **options):
    return Rehearsal(analysis, EffectOptions(FORMULA, ADJUST, **options), COLUMNS, at_sites(rows))


def warned(result, words):
    return any(words in warning for warning in result.warnings)


@pytest.mark.parametrize(
    "options",
    [
        {"estimand": "overlap"},
        {"estimand": "att", "pooled": True, "trim": 0.05},
        {"stabilise": True, "trim": 0.2},
        {"max_weight": 3},
    ],
    ids=str,
)
def test_with_little_noise_every_figure_is_the_exact_one(options):
    """The ATT is trimmed so that no weight reaches the highest cap, which an exact job does not have."""
    exact = rehearsal(analysis=EFFECT, rmst=1500, **options).run()[0]
    private, sums = rehearsal(rmst=1500, **options).run(rho=AMPLE, seed=0)
    pairs = [(private.coefficients[0], exact.coefficients[0])]
    pairs += [(private.rmst_difference, exact.rmst_difference), (private.risk_difference, exact.risk_difference)]
    for found, expected in pairs:
        assert found.estimate == pytest.approx(expected.estimate, abs=0.2 * expected.se)
        assert found.se == pytest.approx(expected.se, rel=0.1)
    for found, expected in zip(private.balance, exact.balance, strict=True):
        assert (found.before, found.after) == pytest.approx((expected.before, expected.after), abs=0.02)
    for found, expected in zip(private.arms, exact.arms, strict=True):
        for name in ("n", "events", "weight", "effective_n", "trimmed", "capped"):
            assert getattr(found, name) == pytest.approx(getattr(expected, name), rel=0.02, abs=5), name
    assert [curve.group for curve in private.curves.curves] == ["arm=0", "arm=1"]
    assert 0.999 * AMPLE < sums.spent <= AMPLE
    assert sums.rounds <= 20


@cache
def repeated(estimand, rho):
    prepared = rehearsal(estimand=estimand, rmst=1500)
    return [prepared.run(rho=rho, seed=seed)[0] for seed in range(12)]


@pytest.mark.slow
@pytest.mark.parametrize(("estimand", "rho", "most"), [("overlap", EPSILON_4, 0.35), ("ate", EPSILON_1, 1.3)])
def test_the_estimate_is_near_the_exact_one_and_its_stated_noise_covers_the_gap(estimand, rho, most):
    beta, se = weighted_fit(ROWS, exact_weights(ROWS, estimand))
    runs = repeated(estimand, rho)
    gaps = np.array([run.coefficients[0].estimate - beta for run in runs])
    stated = np.array([run.coefficients[0].se * run.noise_shares[0] ** 0.5 for run in runs])
    assert np.median(np.abs(gaps)) < most * se
    assert 0.4 < np.sqrt(np.mean((gaps / stated) ** 2)) < 1.5
    assert not any(warned(run, "swamps the signal:") or warned(run, "hardly overlap") for run in runs)
    assert sum(warned(run, "may still be confounded") for run in runs) <= 1


def test_the_differences_at_a_time_allow_for_the_noise():
    exact = rehearsal(analysis=EFFECT, rmst=1500).run()[0]
    for name in ("risk_difference", "rmst_difference"):
        expected, found = getattr(exact, name), [getattr(run, name) for run in repeated("ate", EPSILON_1)]
        gaps = [(one.estimate - expected.estimate) / np.sqrt(one.se**2 - expected.se**2) for one in found]
        assert np.sqrt(np.mean(np.square(gaps))) < 1.5


def test_only_weights_without_a_bound_are_capped_and_the_cap_rises_with_epsilon():
    overlap, ate = repeated("overlap", EPSILON_4)[0], repeated("ate", EPSILON_1)[0]
    assert overlap.max_weight is None
    assert not warned(overlap, "capped")
    assert warned(ate, f"capped at {ate.max_weight:g}")
    assert rehearsal().run(rho=10, seed=0)[0].max_weight > 2 * ate.max_weight


def test_the_cap_brings_no_confounding_back(monkeypatch):
    monkeypatch.setattr("coxveil_core.analyses.effect.private.arms._LEAST_ROOM", 0.02)
    rows = draw(10_000, 2, Setting(0, 2.0))
    result = rehearsal(rows).run(rho=10, seed=0)[0]
    assert sum(arm.capped for arm in result.arms) > 0.5 * result.n
    assert max(abs(row.after) for row in result.balance) < 0.05
    assert abs(result.coefficients[0].estimate) < 2 * result.coefficients[0].se


def test_imbalance_that_the_analyst_s_own_cap_leaves_is_named():
    assert warned(rehearsal(max_weight=1.5).run(rho=10, seed=0)[0], "may still be confounded")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rows", "rho", "words"),
    [
        (draw(150, 0, Setting()), 0.005, "noise swamps the signal:"),
        (draw(3, 0, Setting()), EPSILON_1, "too few to tell from the noise"),
        (ROWS | {"arm": 0 * ROWS["arm"]}, EPSILON_4, "arm=1 are too few to tell"),
        (ROWS | {"arm": 0 * ROWS["arm"]}, AMPLE, "arm=1 are too few to tell"),
        (ROWS | {"status": 0 * ROWS["arm"]}, EPSILON_4, "noise swamps the signal:"),
        (ROWS | {"arm": 1.0 * (ROWS["site"] == 0)}, EPSILON_4, "add --pooled"),
        (ROWS | {"arm": ROWS["male"]}, EPSILON_4, "hardly overlap"),
    ],
    ids=["small", "tiny", "one arm", "one arm, clearly", "no events", "external control", "separated"],
)
@pytest.mark.parametrize("estimand", ["ate", "overlap"])
def test_a_hopeless_comparison_ends_with_a_warning_that_names_the_cause(rows, rho, words, estimand):
    result = rehearsal(rows, estimand=estimand, rmst=1500).run(rho=rho, seed=0)[0]
    assert warned(result, words), result.warnings
    assert msgspec.json.decode(encode_result(result), type=type(result)).coefficients[0].se > 0


def test_an_external_control_arm_is_compared_when_pooled():
    rows = ROWS | {"site": np.where(ROWS["arm"], 0, 1 + ROWS["male"])}
    beta, se = weighted_fit(rows | {"site": 0 * rows["site"]}, exact_weights(rows, "att"))
    result = rehearsal(rows, estimand="att", pooled=True, curves=False).run(rho=EPSILON_4, seed=0)[0]
    assert result.coefficients[0].estimate == pytest.approx(beta, abs=se)
    assert result.curves is None
    assert not warned(result, "--pooled")


def test_splitting_follow_up_into_rows_changes_nothing():
    def halves(table):
        patient, stop = np.tile(np.arange(table.rows), 2), table.columns["time"]
        middle, columns = stop // 2, table.take(patient).columns
        columns |= {"start": np.append(middle, 0 * stop), "time": np.append(stop, middle), "id": patient.astype(float)}
        return Table(columns | {"status": np.append(table.columns["status"], 0 * stop)}, len(patient), patient)

    options = EffectOptions("Surv(start, time, status) ~ arm", ADJUST, "overlap")
    tables = {site: halves(table) for site, table in at_sites(ROWS).items()}
    split = Rehearsal(PRIVATE_EFFECT, options, COLUMNS | {"start": Time(4000), "id": Identifier()}, tables)
    result = split.run(rho=AMPLE, seed=0)[0]
    beta, se = weighted_fit(ROWS, exact_weights(ROWS, "overlap"))
    assert (result.coefficients[0].estimate, result.coefficients[0].se) == pytest.approx((beta, se), abs=0.15 * se)
    assert result.n == pytest.approx(3000, abs=2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (EffectOptions(FORMULA, ADJUST, bootstrap=100), "For bootstrap there is no private form"),
        (EffectOptions(FORMULA, ADJUST, subgroups=("male",)), "For subgroups there is no private form"),
        (EffectOptions(f"{FORMULA} + cluster(male)", "age"), r"For cluster\(\) there is no private form"),
        (EffectOptions(FORMULA, "age + unbounded"), "has none for unbounded"),
        (EffectOptions(FORMULA, "ns(age, df = 3)"), "knots"),
    ],
)
def test_what_has_no_private_form_is_refused_by_name_before_any_round(options, words):
    with pytest.raises(InputError, match=words):
        Rehearsal(PRIVATE_EFFECT, options, COLUMNS | {"unbounded": Number()}, at_sites(ROWS))
