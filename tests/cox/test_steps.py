"""Checks, nested models and the bootstrap, as steps of one fit."""

import numpy as np
import pytest
from pytest import approx

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.statistics.risk_set_sums import At
from coxveil_core.analyses.cox.statistics.trend import TREND, Trend
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.kernel.derivation import patient_weights, resampled
from coxveil_core.kernel.job import JobResponder
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.dictionary import Category, Event, Identifier, Number, Time
from tests.support.cox_fits import deal, estimates, fit, simulate

SCOPE = Scope({"time": Time(200), "status": Event(0, 1), "x": Number(), "z": Number()}, ("only",))
FORMULA = "Surv(time, status) ~ x + z"


def trend_with(table, step="", **options):
    """What a site answers to an aggregator that weights each time as it likes."""
    root = Node.root(COX, CoxOptions(FORMULA, **options), SCOPE)
    site = JobResponder(root, 0, deal(simulate(), 1)["site-0"], b"")
    sums = Sums(SCOPE, lambda query: site.answer(query, None), np.random.default_rng(0), steps=root.needs.steps)
    return (enter(sums, step) if step else sums).exact(TREND, Trend(At(np.zeros(2)), 0.0, table), 8, width=4)


def test_a_job_without_pooled_sums_cannot_pick_out_one_time():
    one_time = 1.0 * (np.arange(201) == 5)
    with pytest.raises(RefusalError, match="no statistic 'trend'"):
        trend_with(one_time)
    step = "proportional hazards"
    assert trend_with(one_time, step, zph="log") == approx(trend_with(1 - one_time, step, zph="log"))
    assert trend_with(one_time, step, zph="km") != approx(trend_with(1 - one_time, step, zph="km"))
    assert Node.root(COX, CoxOptions(FORMULA, zph="km"), SCOPE).whole_needs().pooled


def test_checks_and_nested_models_share_the_rounds_of_the_fit():
    _, plain = fit(simulate())
    result, rounds = fit(simulate(), robust=True, concordance=True, zph="identity", nested=("~ x", "~ z", "~ 1"))
    assert rounds <= plain + 2
    assert result.comparisons[1].loglik == approx(fit(simulate(), "Surv(time, status) ~ z")[0].loglik, rel=1e-10)


@pytest.mark.parametrize("model", [{"weights": "w"}, {"formula": FORMULA + " + cluster(id)"}])
def test_weights_or_clusters_make_a_nested_test_the_robust_wald_test(model):
    columns = simulate() | {"w": np.random.default_rng(1).uniform(0.5, 9, 300), "id": np.arange(300) // 2}
    result, _ = fit(columns, sites=1, described={"id": Identifier()}, nested=("~ x",), **model)
    (comparison,), (estimate, se) = result.comparisons, estimates(result)[1]
    assert (comparison.kind, comparison.test.df) == ("wald", 1)
    assert comparison.test.statistic == approx((estimate / se) ** 2)


def test_the_wald_test_holds_when_the_smaller_model_keeps_an_aliased_term():
    columns = simulate() | {"w": np.random.default_rng(1).uniform(0.5, 9, 300)}
    columns["both"] = columns["x"] + columns["z"]
    aliased, _ = fit(columns, "Surv(time, status) ~ x + z + both", weights="w", nested=("~ both",))
    plain, _ = fit(columns, "Surv(time, status) ~ both + z", weights="w", nested=("~ both",))
    assert aliased.comparisons[0].test.statistic == approx(plain.comparisons[0].test.statistic)


@pytest.mark.parametrize("pooled", [False, True])
def test_each_replicate_is_the_fit_of_the_resampled_patients(pooled):
    columns, described = simulate(400) | {"id": np.arange(400) // 2}, {"id": Identifier()}
    homes = columns["id"] % 2
    result, _ = fit(columns, sites=homes, described=described, bootstrap=20, pooled=pooled, level=0.8)
    draws = []
    for number in range(1, 21):
        tables = deal(columns, homes).values()
        drawn = [resampled(t, patient_weights(s.to_bytes(4, "big"), number, t.patients)) for s, t in enumerate(tables)]
        rows = {name: np.concatenate([one.columns[name] for one in drawn]) for name in drawn[0].columns}
        draws.append(estimates(fit(rows, sites=np.repeat([0, 1], [one.rows for one in drawn]), pooled=pooled)[0])[:, 0])
    expected = np.vstack([np.std(draws, axis=0, ddof=1), np.quantile(draws, [0.1, 0.9], axis=0, method="weibull")])
    found = np.array([[term.se, term.ci_low, term.ci_high] for term in result.bootstrap.terms]).T
    assert found == approx(expected, abs=0.01 * expected[0].min())


def test_two_hundred_replicates_take_three_rounds_and_agree_with_the_robust_errors():
    columns = simulate(1500)
    (robust, _), (_, plain), (result, rounds) = fit(columns, robust=True), fit(columns), fit(columns, bootstrap=200)
    assert rounds <= plain + 3
    assert [term.se for term in result.bootstrap.terms] == approx(estimates(robust)[:, 1], rel=0.15)
    assert not result.warnings


def test_a_group_that_replicates_miss_or_leave_without_events_is_named():
    columns = simulate()
    columns["z"] = np.zeros(300)
    columns["z"][:3], columns["status"][:3], columns["time"][:3] = 1, [1, 0, 0], [20, 30, 40]
    result, _ = fit(columns, sites=1, bootstrap=100)
    steady, rare = result.bootstrap.terms
    assert (steady.used, rare.se, rare.ci_low) == (100, None, None)
    assert 85 < rare.used < 100
    assert steady.se == approx(result.coefficients[0].se, rel=0.25)
    assert ["no estimate of z" in result.warnings[0], "of z was infinite" in result.warnings[1]] == [True, True]


def test_a_bootstrap_that_would_mislead_is_refused():
    with pytest.raises(InputError, match="break up clusters"):
        fit(simulate(), FORMULA + " + cluster(z)", bootstrap=50)
    for count in (5, -1, 10**6):
        with pytest.raises(InputError, match="replicates"):
            fit(simulate(), bootstrap=count)


def test_an_empty_reference_level_is_named_with_the_level_that_stands_in():
    columns = simulate() | {"arm": 1 + np.arange(300) // 3 % 3}
    result, _ = fit(columns, "Surv(time, status) ~ x + arm", described={"arm": Category(("a", "b", "c", "d", "e"))})
    assert "reference level of arm is empty" in result.warnings[-1]
    assert "compared with armd" in result.warnings[-1]
    result, _ = fit(columns, "Surv(time, status) ~ x + arm", described={"arm": Category(("b", "c", "d", "e"))})
    assert "reference" in result.warnings[-1]
    columns["arm"] -= 1
    result, _ = fit(columns, "Surv(time, status) ~ x + arm", described={"arm": Category(("b", "c", "d", "e"))})
    assert "reference" not in " ".join(result.warnings)


def test_a_prediction_outside_the_ranges_is_called_an_extrapolation():
    profiles = ({"x": 1, "z": 0}, {"x": "30", "z": 0})
    result, _ = fit(simulate(), described={"x": Number((-4, 4))}, pooled=True, profiles=profiles)
    assert [warning[:45] for warning in result.warnings] == ["Profile 2 has x = 30, outside the study's ran"]
