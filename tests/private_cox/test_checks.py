"""The private tests of proportional hazards and of nested models."""

import numpy as np
import pytest

import coxveil
from coxveil import example
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.steps import Node
from tests.support.changing_hazards import COLUMNS, FORMULA, NESTED, Setting, draw, p_values

TURNING = draw(Setting(1000, late=0.67, score=0.2), 1)


def fit(analysis=PRIVATE_COX, rho=0.37, **options):
    return Rehearsal(analysis, CoxOptions(FORMULA, **options), COLUMNS, TURNING).run(rho=rho, seed=2)


@pytest.mark.parametrize("transform", ["identity", "log", "km", "rank"])
def test_with_little_noise_the_tests_are_near_the_exact_ones(transform):
    asked = {"zph": transform, "nested": (NESTED,)}
    private, exact = fit(rho=1e4, **asked)[0], fit(COX, **asked | {"zph": "identity"})[0]
    found, wanted = ([row.test.statistic for row in one.proportional_hazards.terms] for one in (private, exact))
    assert found[0] == pytest.approx(wanted[0], rel=0.5 if transform == "log" else 0.3) and wanted[0] > 20
    assert max(found[1:]) < 8
    assert (private.proportional_hazards.overall.df, private.comparisons[0].dropped) == (5, ["rare", "score"])
    assert private.comparisons[0].test.statistic == pytest.approx(exact.comparisons[0].test.statistic, rel=0.25)


@pytest.mark.slow
def test_the_noise_alone_does_not_reject_a_true_model():
    p = np.array([p_values(Setting(150, epsilon=1.0), seed) for seed in range(12)])
    assert (p < 0.05).sum() <= 3 and (p.mean(axis=0) > 0.3).all()


def test_a_plain_fit_pays_nothing_for_the_tests_and_a_nested_model_is_free():
    (plain, sums), (nested, same), (_, checked) = fit(), fit(nested=(NESTED,)), fit(zph="rank")
    assert (nested.coefficients, same.rounds) == (plain.coefficients, sums.rounds)
    assert checked.spent == pytest.approx(0.37) and checked.rounds <= 16
    root = Node.root(PRIVATE_COX, CoxOptions(FORMULA), Scope(COLUMNS, tuple(TURNING)))
    assert (root.whole_needs().rounds, root.statistics()) == (15, ("survey", "spread", "moments", "score"))


def test_a_model_that_is_not_nested_is_refused_before_any_round():
    with pytest.raises(InputError, match="not nested"):
        Rehearsal(PRIVATE_COX, CoxOptions(FORMULA, nested=("~ I(age > 60)",)), COLUMNS, TURNING)


@pytest.mark.filterwarnings("ignore:The noise swamps")
def test_a_federation_runs_and_shows_the_checks():
    with coxveil.Federation.local(example.SITES, example.STUDY) as federation:
        result = federation.fit("Surv(time, status) ~ BMP6 + IPI", epsilon=4, checks=True, nested="~ IPI")
    assert result.proportional_hazards["df"].tolist() == [1, 2, 3]
    assert result.comparisons["df"].tolist() == [1]
    view = result.view()
    assert [each.title for each in view.listings[1:]] == [
        "Tests of proportional hazards",
        "Private Wald tests of nested models",
    ]
    assert "the rank of time among events" in view.methods and "before shrinkage" in view.methods
    assert result.outcome.result["comparisons"][0]["loglik"] is None
