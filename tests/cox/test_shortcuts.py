"""What saves rounds or bytes must not change a result."""

import numpy as np
import pytest
from pytest import approx

from coxveil_core.analyses.cox import fitting, inventory, pooled
from coxveil_core.engine.sums import Sums
from coxveil_core.study.dictionary import Time
from tests.support.cox_fits import estimates, fit, simulate


@pytest.fixture
def asked(monkeypatch):
    queries, send = [], Sums.send
    monkeypatch.setattr(Sums, "send", lambda sums, query: queries.append(query) or send(sums, query))
    return queries


def assert_alike(quick, plain):
    assert estimates(quick) == approx(estimates(plain), rel=1e-7)
    assert (quick.loglik, quick.score.statistic) == approx((plain.loglik, plain.score.statistic), rel=1e-9)
    assert quick.converged and quick.warnings == plain.warnings


@pytest.mark.parametrize("seed", (0, 2))
@pytest.mark.parametrize("options", [{}, {"robust": True}, {"ridge": 5.0}, {"weights": "w"}], ids=str)
def test_a_small_fit_saves_rounds(monkeypatch, seed, options):
    columns = simulate(seed=seed) | {"w": 1 + np.arange(300) % 3 / 2}
    columns["x"] = np.exp(columns["x"] * seed / 3) + columns["x"]
    quick, few = fit(columns, **options)
    monkeypatch.setattr(fitting, "MOST_BENT_TERMS", 0)
    monkeypatch.setattr(inventory, "_SHORT_OPENING", 0)
    plain, many = fit(columns, **options)
    assert_alike(quick, plain)
    assert few < many and quick.iterations == plain.iterations


def long_follow_up(entering):
    rng = np.random.default_rng(1)
    columns = {f"x{number}": rng.normal(size=4000) for number in range(8)}
    time = np.minimum(np.ceil(rng.exponential(1500 * np.exp(-columns["x0"] / 2))), 3000)
    start = np.floor(time * rng.random(4000)) * entering
    return columns | {"start": start, "time": time, "status": (rng.random(4000) < 0.8) * 1.0}


@pytest.mark.parametrize(("entering", "also"), [(False, ""), (True, ""), (False, "+ I(x0 + x1)")])
def test_a_long_pooled_fit_sends_sketches_between_its_first_and_last_rounds(monkeypatch, asked, entering, also):
    formula = f"Surv(start, time, status) ~ {' + '.join(f'x{number}' for number in range(8))} {also}"
    described = {"start": Time(max=3000), "time": Time(max=3000)}

    def run():
        asked.clear()
        result, _ = fit(long_follow_up(entering), formula, described=described, pooled=True, robust=True)
        result.coefficients[8:] = []
        return result, sum(query.length * query.width for query in asked)

    plain, much = run()
    monkeypatch.setattr(pooled, "_STUDY_SAVES", 0)
    quick, little = run()
    assert_alike(quick, plain)
    assert little < 0.9 * much


def test_a_huge_value_that_is_never_at_risk_does_not_blur_a_sketched_fit(monkeypatch):
    columns, formula = long_follow_up(False), f"Surv(time, status) ~ {' + '.join(f'x{number}' for number in range(8))}"
    columns["time"] += 1
    monkeypatch.setattr(pooled, "_STUDY_SAVES", 0)

    def run(value):
        for row, sign in enumerate((1, -1)):  # they cancel, so that the centre stays
            columns["x0"][row], columns["time"][row], columns["status"][row] = sign * value, 1, 0
        return fit(columns, formula, described={"start": Time(max=3001), "time": Time(max=3001)}, pooled=True)[0]

    assert_alike(run(1e9), run(0.0))


def test_pooled_weights_too_large_for_integers_give_the_fit_of_small_ones():
    columns, described = long_follow_up(False), {"start": Time(max=3000), "time": Time(max=3000)}
    light, heavy = (
        fit(
            columns | {"w": np.full(4000, w)}, "Surv(time, status) ~ x0", described=described, pooled=True, weights="w"
        )[0]
        for w in (1.0, 1e19)
    )
    assert heavy.coefficients[0].estimate == approx(light.coefficients[0].estimate, rel=1e-7)
