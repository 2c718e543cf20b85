"""Private curves on simulated cohorts. The benchmark of the same name measures the same things more finely."""

import msgspec
import numpy as np
import pytest

from benchmarks.private_curves import DICTIONARY, YEAR, Setting, read
from coxveil_core.analyses.curves.analysis import KM
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.private.analysis import PRIVATE_KM
from coxveil_core.analyses.curves.private.statistic import LIFE_TABLE, Cuts, prepare
from coxveil_core.arrays import pack, unpack
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from coxveil_core.study.model import ModelSpec
from tests.support.dealing import deal, run

VISITS = {"id": Identifier(), "start": Time(20), "time": Time(20), "status": Event(0, 1), "arm": Category(("a", "b"))}
CAUSES = {"start": Time(20), "time": Time(20), "cause": Event(0, causes={"x": 1, "y": 2}), "w": Number()}


def options(formula, **settings):
    return CurveOptions(model=ModelSpec(formula), **settings)


def competing(n=4000):
    rng = np.random.default_rng(3)
    time = np.minimum(rng.geometric(0.15, n), 20)
    return {"start": rng.integers(0, time) * (rng.random(n) < 0.3), "time": time, "cause": rng.integers(0, 3, n)}


def test_three_thousand_patients_at_epsilon_one_stay_close_and_are_covered():
    gap, coverage = Setting(3000, 1).accuracy(25)
    assert gap < 0.03
    assert coverage > 0.88


@pytest.mark.slow
def test_bands_are_as_wide_as_sampling_and_noise_together():
    setting, at = Setting(300, 1), np.array([6.0 * YEAR])
    private = [setting.curves(setting.draw(seed), "1", seed, tuple(at)).curves[0] for seed in range(150)]
    estimates, errors = (np.concatenate([read(curve, key, at) for curve in private]) for key in ("estimate", "se"))
    assert errors.mean() == pytest.approx(estimates.std(), rel=0.15)
    assert read(setting.curves(setting.draw(0), "1", None).curves[0], "se", at)[0] < 0.85 * estimates.std()


@pytest.mark.slow
def test_the_log_rank_test_keeps_its_size_where_noise_dominates_and_has_power():
    assert 0.01 <= Setting(600, 1).rejections(200, 1.0) <= 0.085
    assert Setting(3000, 1).rejections(10, 1.6) == 1


@pytest.mark.parametrize("rho", [0.003, 0.1])
def test_survival_never_rises_and_the_states_sum_to_one(rho):
    rehearsal = Rehearsal(PRIVATE_KM, options("Surv(time, cause) ~ 1"), CAUSES, deal(competing(400)))
    for seed in range(20):
        (curve,) = rehearsal.run(rho=rho, seed=seed)[0].curves
        for sign, band in [(-1, curve.survival), *((1, band) for band in curve.incidence.values())]:
            lines = np.array([band.ci_low, band.estimate, band.ci_high])
            assert (sign * np.diff(lines) >= -1e-12).all()
            assert (np.diff(np.vstack([0 * lines[0], lines, 1 + 0 * lines[0]]), axis=0) >= -1e-12).all()
        states = [band.estimate for band in (curve.survival, *curve.incidence.values())]
        np.testing.assert_allclose(np.sum(states, axis=0), 1)


@pytest.mark.parametrize("formula", ["Surv(time, cause) ~ 1", "Surv(start, time, cause) ~ 1"])
def test_without_noise_the_curves_are_the_exact_ones(formula):
    tables, asked = deal(competing()), options(formula, times=tuple(range(1, 21)))
    (exact,), (private,) = (
        run(KM, asked, CAUSES, tables).curves,
        run(PRIVATE_KM, asked, CAUSES, tables, rho=1e8, seed=0).curves,
    )
    assert private.time == exact.time
    for ours, theirs in zip(*([curve.survival, *curve.incidence.values()] for curve in (private, exact)), strict=True):
        np.testing.assert_allclose(ours.estimate, theirs.estimate, atol=1e-4)
        np.testing.assert_allclose(ours.se, theirs.se, rtol=0.1)


def test_a_curve_ends_with_its_follow_up_and_not_at_the_horizon():
    far = DICTIONARY | {"time": Time(60 * YEAR)}
    tables = Setting(3000, 1).draw(0)
    rehearsal = Rehearsal(PRIVATE_KM, options("Surv(time, status) ~ 1"), far, tables)
    ends = [rehearsal.run(rho=0.03, seed=seed)[0].curves[0].time[-1] for seed in range(10)]
    assert 13 * YEAR < min(ends) <= max(ends) < 22 * YEAR


def test_a_patient_is_followed_until_an_event_a_gap_or_a_change_of_group():
    def vectors(rows):
        table = deal(dict(zip(VISITS, zip(*rows, strict=True), strict=True)), sites=1)["site-0"]
        block = prepare(table, Scope(VISITS, ("a",)), options("Surv(start, time, status) ~ arm"), 0)
        return LIFE_TABLE.compute(block, Cuts(np.array([4.0, 9, 20])))

    joined = [(1, 3, 7, 1, 0), (1, 1, 3, 0, 0), (1, 7, 9, 1, 0)]
    gap, change = [(2, 0, 5, 0, 1), (2, 6, 8, 1, 1)], [(3, 5, 6, 0, 0), (3, 6, 12, 1, 1)]
    found = vectors(joined + gap + change)
    np.testing.assert_array_equal(found, vectors([(1, 1, 7, 1, 0), (2, 0, 5, 0, 1), (3, 5, 6, 0, 0)]))
    assert np.linalg.norm(found, axis=1).max() <= 2**0.5


def test_what_the_noise_hides_is_a_warning_and_never_an_error():
    columns = {"time": np.linspace(0.05, 19, 900), "status": np.ones(900), "arm": np.zeros(900)}
    study = {name: VISITS[name] for name in columns}
    result = run(PRIVATE_KM, options("Surv(time, status) ~ arm"), study, deal(columns), rho=0.1, seed=1)
    assert [curve.group for curve in result.curves] == ["arm=a"]
    assert result.log_rank == []
    assert "no curve: arm=b" in result.warnings[0]
    assert "off the study's time grid" in result.warnings[1]
    nobody = deal({name: [] for name in columns})
    assert run(PRIVATE_KM, options("Surv(time, status) ~ arm"), study, nobody, rho=0.1, seed=1).curves == []


@pytest.mark.parametrize("steps", [[5, 2, 9], [0, 4], [3, np.nan], [[1, 2]]])
def test_a_site_takes_only_rising_cuts(steps):
    with pytest.raises(msgspec.DecodeError, match="must rise"):
        unpack(pack({"steps": np.array(steps, float)}), Cuts)


def test_weights_and_clusters_are_refused_by_name():
    scope = Scope(VISITS | CAUSES, ("a",))
    for name, model in [
        ("weights", ModelSpec("Surv(time, status) ~ 1", "w")),
        ("cluster", ModelSpec("Surv(time, status) ~ cluster(id)")),
    ]:
        with pytest.raises(InputError, match=f"{name}.* no private form"):
            PRIVATE_KM.needs(scope, CurveOptions(model=model))


@pytest.mark.slow
def test_the_tail_of_a_small_arm_is_not_optimistic():
    """Uncorrected, the last value of these curves lies too high, since noise that adds patients lengthens a curve."""
    study, errors = {name: DICTIONARY[name] for name in ("time", "status")}, []
    for seed in range(150):
        rng = np.random.default_rng(seed)
        death, end = 6 * (rng.exponential(size=300) / np.log(2)) ** (1 / 1.3), rng.uniform(1, 12, 300)
        tables = deal({"time": np.ceil(np.minimum(death, end) * YEAR), "status": death <= end})
        (curve,) = run(PRIVATE_KM, options("Surv(time, status) ~ 1"), study, tables, rho=0.023, seed=seed).curves
        errors.append(curve.survival.estimate[-1] - 0.5 ** ((curve.time[-1] / YEAR / 6) ** 1.3))
        assert curve.faint_from is None or curve.faint_from <= curve.time[-1]
    assert abs(np.mean(errors)) < 0.015


def test_a_result_says_when_only_first_rows_count():
    eyes = {"id": np.arange(600) // 2, "time": np.arange(600) % 19 + 1, "status": np.ones(600), "arm": [0, 1] * 300}
    result = run(PRIVATE_KM, options("Surv(time, status) ~ arm"), VISITS, deal(eyes), rho=10, seed=0)
    assert ([curve.group for curve in result.curves], result.first_row_only) == (["arm=a"], True)
