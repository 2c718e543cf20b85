"""Subgroups, and heterogeneity between sites."""

import numpy as np
import pytest
from pytest import approx

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.steps import Node
from tests.support.tables import COHORT, DICTIONARY, R, analyse

SITE, STATUS = COHORT["site"], COHORT["status"]


def fit(side, changed=None, **options):
    return analyse(COX, CoxOptions(f"Surv(time, status) ~ {side}", **options), **changed or {})


@pytest.mark.parametrize("case", R["subgroups"], ids=lambda case: f"{case['side']} {case['weights']}")
def test_subgroups_match_r_in_the_rounds_of_one_more_fit(case):
    model = {"pooled": case["pooled"], "weights": case["weights"]}
    result, rounds = fit(case["side"], subgroups=("sex,age",), cuts={"age": (55, 65)}, **model)
    for table, theirs in zip(result.subgroups, case["tables"], strict=True):
        assert (table.interaction.statistic, table.interaction.df) == approx((theirs["test"], theirs["df"]))
        for row, expected in zip(table.subgroups, theirs["rows"], strict=True):
            assert (row.patients, row.events) == (expected["n"], expected["events"])
            assert [each.estimate for each in row.coefficients] == approx(expected["estimate"])
            assert [each.se for each in row.coefficients] == approx(expected["se"])
    assert rounds <= 2 * fit(case["side"], **model)[1] + 2


def test_a_subgroup_keeps_the_filter_of_the_fit():
    result, _ = fit("z + sex", where="k == 1 | k == 2", subgroups=("sex",))
    alone, _ = fit("z", where="k < 3 & sex == 'm'")
    assert result.subgroups[0].subgroups[1].coefficients[0].estimate == approx(alone.coefficients[0].estimate)


def test_subgroups_without_an_estimate_are_named_and_left_out_of_the_test():
    k, z = np.arange(360) % 5, COHORT["z"]
    changed = {"k": k, "z": z * (k != 1), "status": STATUS * (k != 0) * ~((k == 2) & (z == 1))}
    result, _ = fit("z + x", changed, subgroups=("k",), cuts={"k": (0, 1, 2, 3, 4)})
    (table,) = result.subgroups
    problems = [(row.patients, (row.problem or "")[:24]) for row in table.subgroups]
    assert problems == [
        (72, "no events"),
        (72, "its patients do not allo"),
        (72, "the estimate is infinite"),
        (72, ""),
        (72, ""),
        (0, "no patients"),
    ]
    assert (table.interaction.df, len(result.warnings)) == (1, 3)


def test_a_subgroup_without_the_reference_level_shows_no_other_comparison_in_its_place():
    arm = np.where(COHORT["sex"] == 1, np.maximum(COHORT["arm"], 1), COHORT["arm"])
    (table,) = fit("arm", {"arm": arm}, subgroups=("sex",))[0].subgroups
    assert [each.estimate for each in table.subgroups[1].coefficients] == [None, None]
    assert table.interaction is None


@pytest.mark.parametrize(
    ("side", "options", "message"),
    [
        ("sex + x", {"subgroups": ("sex",)}, "cannot also divide"),
        ("z", {"subgroups": ("status",)}, "is an outcome"),
        ("z", {"subgroups": ("age",)}, "Give cut points"),
        ("z", {"cuts": {"age": (50,)}}, "not among the subgroups"),
        ("z", {"subgroups": ("age",), "cuts": {"age": tuple(range(99))}}, "more than 60 subgroups"),
        ("1", {"subgroups": ("sex",)}, "no terms"),
        ("z", {"heterogeneity": True, "ridge": 1.0}, "ridge penalty"),
    ],
)
def test_what_would_mislead_is_refused(side, options, message):
    with pytest.raises(InputError, match=message):
        fit(side, **options)


@pytest.mark.parametrize("pooled", [False, True])
@pytest.mark.parametrize("case", R["heterogeneity"], ids=lambda case: case["side"])
def test_heterogeneity_matches_r(case, pooled):
    result, _ = fit(case["side"], weights=case["weights"], pooled=pooled, heterogeneity=True)
    for ours, theirs in zip(result.heterogeneity, case["terms"], strict=True):
        assert [row.estimate for row in ours.by_site] == approx(theirs["by_site"])
        for key in ("q", "tau2", "estimate", "se"):
            assert getattr(ours, key) == approx(theirs[key]), key


def test_heterogeneity_needs_every_site_to_open_its_own_values():
    def exposes(**options):
        root = Node.root(COX, CoxOptions("Surv(time, status) ~ z", **options), Scope(DICTIONARY, ("a", "b")))
        return root.whole_needs().exposes, "own-fit" in root.statistics()

    assert (exposes(heterogeneity=True), exposes(subgroups=("sex",))) == ((("a", "b"), True), ((), False))


def test_sites_without_events_or_a_comparable_estimate_are_named_and_left_out():
    changed = {"status": STATUS * (SITE != 0), "arm": np.where(SITE == 1, np.maximum(COHORT["arm"], 1), COHORT["arm"])}
    changed["z"] = COHORT["z"] * (SITE == 2)
    result, _ = fit("x + arm + z", changed, heterogeneity=True)
    known = [[row.estimate is not None for row in one.by_site] for one in result.heterogeneity]
    assert known == [[0, 1, 1, 1], [0, 0, 1, 1], [0, 0, 1, 1], [0, 0, 1, 0]]
    assert [one.df for one in result.heterogeneity] == [2, 1, 1, 0]
    assert [warning.rpartition(": ")[2][:14] for warning in result.warnings] == [
        "site-0.",
        "site-1. A term",
        "site-1, site-3",
        "Fewer than two",
    ]


def test_a_hundred_tiny_sites_take_one_round_at_any_scale():
    changed = {"site": np.arange(360) % 100}
    result, rounds = fit("x", changed, heterogeneity=True)
    scaled, _ = fit("I(x * 1e12)", changed, heterogeneity=True)
    assert rounds == fit("x", changed)[1] + 1
    assert 40 < result.heterogeneity[0].df < 99
    assert scaled.heterogeneity[0].q == approx(result.heterogeneity[0].q)
