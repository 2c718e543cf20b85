"""What a site's policy sees of an imputation, and what a restart may not change."""

import numpy as np
import pytest

from coxveil_core.analyses.effect.analysis import EFFECT
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.engine.rehearsal import SeededNoise
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.bundle import parts_of
from coxveil_core.kernel.job import JobResponder
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.steps import Node
from coxveil_site.policy import Unprotected
from tests.support.dealing import deal
from tests.support.incomplete import COLUMNS, cohort
from tests.support.stage import policy

PATIENTS = 450
SITE = np.arange(PATIENTS) % 3
EVERYWHERE = np.arange(PATIENTS) < 150
SCOPE = Scope(COLUMNS, ("site-0", "site-1", "site-2"))
OPTIONS = GlmOptions("ill ~ age + log(marker)", "binomial", impute=2)


def fit(
    gaps, allowing=(), opened=None, restarting=False, secret=b"secret", job=(GLM, OPTIONS), given=(), **permissions
):
    """The sites in `allowing` give the `permissions`. `opened` collects the statistics that every site answered."""
    columns, (analysis, options) = cohort(PATIENTS, 0) | dict(given), job
    tables = deal(columns | {name: np.where(gone, np.nan, columns[name]) for name, gone in gaps.items()}, SITE)
    root = Node.root(analysis, options, SCOPE)

    def started():
        rules = [policy(unprotected=Unprotected(**permissions if site in allowing else {})) for site in range(3)]
        return [JobResponder(root, at, tables[name], secret, rules[at].admit_cohort) for at, name in enumerate(tables)]

    sites = started()

    def ask(query):
        total = np.sum([site.answer(query, SeededNoise(0)) for site in (started() if restarting else sites)], axis=0)
        if opened is not None:
            opened.update(part.query.statistic for part in parts_of(query, 3))
        return total

    return analysis.drive(Sums(SCOPE, ask, np.random.default_rng(0), steps=root.needs.steps), options)


def test_many_gaps_at_every_site_need_no_further_permission():
    assert fit({"marker": EVERYWHERE}).n == PATIENTS


def _one_ill_patient_among_the_gaps():
    ill = cohort(PATIENTS, 0)["ill"] == 1
    return {
        "marker": (EVERYWHERE & ~ill) | np.isin(np.arange(PATIENTS), [np.argmax(ill & (s == SITE)) for s in range(3)])
    }


@pytest.mark.parametrize(
    "gaps",
    [
        {"marker": np.arange(PATIENTS) < 6},
        {"marker": EVERYWHERE, "age": np.arange(PATIENTS) < 153},
        _one_ill_patient_among_the_gaps(),
    ],
    ids=["few lack a column", "few lack just one of two", "few of one level lack it"],
)
def test_sums_that_differ_by_a_few_patients_are_refused_before_anything_is_opened(gaps):
    opened = set()
    with pytest.raises(RefusalError, match=r"unprotected\.replicates"):
        fit(gaps, (0, 1), opened, replicates=True)
    assert not opened
    assert fit(gaps, range(3), replicates=True).n == PATIENTS


@pytest.mark.parametrize(
    ("gaps", "counted"),
    [
        ({"marker": EVERYWHERE | (SITE == 0)}, set()),
        ({"marker": EVERYWHERE & (SITE == 0)}, {"gaps"}),
        ({"marker": EVERYWHERE, "age": EVERYWHERE | ((SITE == 0) & (np.arange(PATIENTS) > 300))}, {"gaps"}),
    ],
    ids=["it lacks the column", "it alone has gaps", "it alone has rows that lack just one of two"],
)
def test_a_site_whose_share_a_difference_shows_must_allow_its_own_values(gaps, counted):
    opened = set()
    with pytest.raises(RefusalError, match=r"unprotected\.own_values"):
        fit(gaps, (1, 2), opened, own_values=True)
    assert opened == counted
    assert fit(gaps, (0,), own_values=True).n == PATIENTS


def test_the_only_site_that_has_a_column_must_allow_its_own_values():
    with pytest.raises(RefusalError, match=r"unprotected\.own_values"):
        fit({"marker": SITE > 0}, (1, 2), own_values=True)
    assert fit({"marker": SITE > 0}, range(3), own_values=True).imputation.columns[0].absent_sites == 2


@pytest.mark.parametrize("control", [0, 1])
def test_the_only_site_that_holds_an_arm_is_asked_before_any_sum_by_arm(control):
    job = EFFECT, EffectOptions("Surv(time, status) ~ arm", "age + log(marker)", curves=False, pooled=True, impute=2)
    opened, arms = set(), {"arm": np.where(SITE == 0, control, 1.0 - control)}
    with pytest.raises(RefusalError, match=r"unprotected\.own_values"):
        fit({"marker": EVERYWHERE}, (1, 2), opened, job=job, given=arms, own_values=True)
    assert opened == {"gaps"}
    assert fit({"marker": EVERYWHERE}, (0,), job=job, given=arms, own_values=True).n == PATIENTS


@pytest.mark.parametrize("gaps", [{}, {"marker": EVERYWHERE}], ids=["complete rows", "gaps"])
@pytest.mark.parametrize(
    ("formula", "using", "rare"),
    [("ill ~ marker + smoker", None, "smoker"), ("ill ~ marker", "smoker", "smoker"), ("ill ~ marker", None, "ill")],
)
def test_a_small_level_is_refused_before_anything_is_opened(gaps, formula, using, rare):
    job = GLM, GlmOptions(formula, "binomial", impute=2, impute_using=using)
    opened, one_at_each_site = set(), {rare: 1.0 * (np.arange(PATIENTS) >= PATIENTS - 3)}
    with pytest.raises(RefusalError, match="5 in each group"):
        fit(gaps, range(3), opened, job=job, given=one_at_each_site, replicates=True)
    assert not opened


def test_a_site_that_restarts_in_every_round_draws_the_same_values_and_another_secret_does_not():
    gaps = {"marker": EVERYWHERE, "age": np.arange(PATIENTS) % 5 == 0}
    results = [fit(gaps, range(3), min_cell=0, **how) for how in ({}, {"restarting": True}, {"secret": b"other"})]
    assert results[0] == results[1] != results[2]


@pytest.mark.parametrize("option", ["impute_by_site", "site_intercepts"])
def test_a_level_for_each_site_exposes_them_all(option):
    options = GlmOptions("ill ~ age", impute=2, impute_using="smoker", **{option: True})
    needs = Node.root(GLM, options, SCOPE).whole_needs()
    assert (needs.exposes, needs.columns) == (SCOPE.sites, {"ill", "age", "smoker"})
    assert Node.root(GLM, OPTIONS, SCOPE).whole_needs().exposes == ()
