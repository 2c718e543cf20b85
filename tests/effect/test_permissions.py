"""What a site's policy sees of an effect: its needs beforehand, and each step's census."""

import numpy as np
import pytest

from coxveil_core.analyses.effect.analysis import EFFECT
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.engine.rehearsal import SeededNoise
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.bundle import parts_of
from coxveil_core.kernel.job import JobResponder
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.steps import Node
from coxveil_site.policy import Unprotected
from tests.support.effects import ADJUST, COLUMNS, FORMULA, cohort, tables_of
from tests.support.stage import policy


def under_policies(frame, consenting=(), opened=None, min_cell=5, **options):
    """`opened` collects the statistics of each round that every site answered."""
    tables, options = tables_of(frame), EffectOptions(FORMULA, ADJUST, **options)
    scope = Scope(COLUMNS, tuple(tables))
    root, sites = Node.root(EFFECT, options, scope), []
    for place, (site, table) in enumerate(tables.items()):
        rules = policy(unprotected=Unprotected(min_cell=min_cell, own_values=site in consenting))
        sites.append(JobResponder(root, place, table, b"secret", rules.admit_cohort))

    def ask(query):
        total = np.sum([site.answer(query, SeededNoise(0)) for site in sites], axis=0)
        if opened is not None:
            opened.update(part.query.statistic for part in parts_of(query, len(sites)))
        return total

    return EFFECT.drive(Sums(scope, ask, np.random.default_rng(0), steps=root.needs.steps), options)


def placed(treated, control):
    """Each arm dealt out among these sites."""
    frame = cohort()
    dealt = (np.take(list(sites), frame["id"], mode="wrap") for sites in (treated, control))
    return frame.assign(site=np.where(frame["arm"] == 1, *dealt))


@pytest.mark.parametrize(
    ("treated", "control", "pooled"), [("a", "bc", True), ("a", "abc", True), ("bc", "a", True), ("ab", "ac", False)]
)
def test_a_site_that_alone_fills_a_sum_must_allow_it_before_anything_is_opened_by_arm(treated, control, pooled):
    frame, opened = placed(treated, control), set()
    with pytest.raises(RefusalError, match=r"unprotected\.own_values"):
        under_policies(frame, "bc", opened, pooled=pooled)
    assert opened == {"survey", "holds"}
    assert under_policies(frame, "a", pooled=pooled).coefficients[0].se


def test_arms_that_several_sites_fill_need_no_such_leave():
    assert under_policies(placed("ab", "cd"), pooled=True).coefficients[0].se
    assert under_policies(cohort()).coefficients[0].se


def test_trimming_that_leaves_one_holder_is_caught():
    frame = placed("a", "bc")
    frame.loc[frame[frame["arm"] == 1].nlargest(5, "marker").index, ["site", "stage", "age"]] = "b", 2, 110
    assert under_policies(frame, pooled=True).coefficients[0].se
    with pytest.raises(RefusalError, match=r"unprotected\.own_values"):
        under_policies(frame, pooled=True, trim=0.1)


def test_a_confounders_level_within_an_arm_is_a_cell():
    frame = cohort()
    cell = frame[(frame["site"] == "a") & (frame["arm"] == 1) & (frame["stage"] == 1)].dropna().index
    with pytest.raises(RefusalError, match="5 in each group"):
        under_policies(frame.drop(cell[2:]))


@pytest.mark.parametrize(
    ("options", "pooled", "statistics"),
    [
        ({"curves": False}, False, False),
        ({"curves": False, "bootstrap": 20}, False, False),
        ({}, True, False),
        ({"curves": False, "pooled": True}, True, True),
    ],
)
def test_sums_for_each_time_need_their_permission(options, pooled, statistics):
    root = Node.root(EFFECT, EffectOptions(FORMULA, ADJUST, **options), Scope(COLUMNS, ("a", "b")))
    needs = root.whole_needs()
    assert (needs.pooled, needs.replicates) == (pooled, options.get("bootstrap", 0))
    assert ("arm-risk-sets" in root.statistics()) == statistics
    assert needs.columns == {"time", "status", "arm", "age", "stage", "marker"}
