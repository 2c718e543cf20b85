"""Terms that cannot be estimated, which a private fit can only suspect, and terms that merely come near to that."""

from dataclasses import replace

import pytest

from benchmarks.awkward_cohorts import Recipe
from coxveil.analyst.simulate import Scenario, simulate
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.private.analysis import PRIVATE_GLM
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from coxveil_core.study.dictionary import Category, Number

RECIPE = Recipe(900, 0.5, "bell half lab")
COX_MODEL = PRIVATE_COX, CoxOptions(RECIPE.formula), RECIPE.dictionary
LOGISTIC = (
    PRIVATE_GLM,
    GlmOptions("status ~ bell0 + half1 + lab2", "binomial"),
    RECIPE.dictionary | {"status": Number(range=(0, 1))},
)


def with_lab(seed, values):
    return {site: replace(t, columns=t.columns | {"lab2": values(t.columns)}) for site, t in RECIPE.draw(seed).items()}


def constant(columns):
    return 0 * columns["lab2"] + 3


def fit(model, tables, epsilon, seed):
    return Rehearsal(*model, tables).run(rho=rho_of(epsilon, DEFAULT_DELTA), seed=seed)[0]


def warns(result):
    return any("lab2" in warning or "every term" in warning for warning in result.warnings)


@pytest.mark.parametrize("epsilon", [4, 1000])
@pytest.mark.parametrize("model", [COX_MODEL, LOGISTIC], ids=["cox", "logistic"])
def test_a_constant_term_is_named_and_seldom_significant(model, epsilon):
    fits = [fit(model, with_lab(seed, constant), epsilon, seed) for seed in range(12)]
    assert sum(map(warns, fits)) >= 10
    assert sum(abs(each.coefficients[-1].estimate) > 1.96 * each.coefficients[-1].se for each in fits) <= 1


def test_an_aliased_term_is_usually_named_and_a_real_one_is_not():
    aliased = [fit(COX_MODEL, with_lab(seed, lambda rows: rows["bell0"] + 5), 30, seed) for seed in range(10)]
    assert sum(map(warns, aliased)) > 5
    assert not any(warns(fit(COX_MODEL, RECIPE.draw(seed), 30, seed)) for seed in range(10))


def test_a_constant_term_does_not_hold_back_the_other_coefficients():
    tables = with_lab(18, constant)
    exact = Rehearsal(COX, CoxOptions("Surv(time, status) ~ bell0 + half1"), RECIPE.dictionary, tables).run()[0]
    for ours, theirs in zip(fit(COX_MODEL, tables, 1e6, 18).coefficients[:2], exact.coefficients, strict=True):
        assert ours.estimate == pytest.approx(theirs.estimate, abs=0.3 * theirs.se)


def test_a_real_interaction_is_still_found():
    formula, found = "Surv(time, status) ~ age * stage", 0
    columns = RECIPE.dictionary | {"age": Number(range=(20, 100)), "stage": Category(levels=("I", "II", "III"))}
    scenario = Scenario(1500, effects={"age": 0.02, "stageIII": -1.9, "age:stageIII": 0.04})
    for seed in range(10):
        tables = simulate(columns, formula, scenario, seed=seed)
        interaction = fit((PRIVATE_COX, CoxOptions(formula), columns), tables, 4, seed).coefficients[-1]
        found += interaction.estimate > 1.96 * interaction.se
    assert found >= 7
