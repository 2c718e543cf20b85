"""Every estimand and option against the answers that answers.R stored."""

import json

import pytest

from tests.support.effects import FOLDER, cohort, effect, run

ANSWERS = json.loads((FOLDER / "answers.json").read_text())


@pytest.mark.parametrize("name", ANSWERS)
def test_an_effect_matches_r(name):
    expected = ANSWERS[name]
    result, rounds = run(cohort(), **expected["options"])
    (row,) = result.coefficients
    assert (row.term, row.estimate) == ("arm", pytest.approx(expected["estimate"], abs=1e-8))
    assert row.se == pytest.approx(expected["se"], rel=1e-6)
    assert [one.estimate for one in result.propensity.coefficients] == pytest.approx(expected["propensity"], rel=1e-7)
    for key in ("before", "after"):
        assert [getattr(one, key) for one in result.balance] == pytest.approx(expected[key], abs=1e-8), key
    for key in ("n", "events", "effective_n"):
        assert [getattr(arm, key) for arm in result.arms] == pytest.approx(expected[key], rel=1e-8), key
    assert [curve.group for curve in result.curves.curves] == ["arm=0", "arm=1"]
    assert rounds <= 15 or result.knots
    if expected["differences"]:
        found = result.risk_difference, result.rmst_difference
        assert [one.estimate for one in found] == pytest.approx(expected["differences"]["estimate"], rel=1e-7)
        assert [one.se for one in found] == pytest.approx(expected["differences"]["se"], rel=1e-6)
        assert all(one.treated - one.control == pytest.approx(one.estimate) for one in found)


def test_each_subgroup_has_its_own_propensity_model():
    result, rounds = run(cohort(), subgroups=("sex", "stage"))
    by_sex, by_stage = result.subgroups
    expected = [ANSWERS["women"], ANSWERS["men"]]
    for found, answer in zip(by_sex.subgroups, expected, strict=True):
        assert (found.patients, found.events) == (sum(answer["n"]), sum(answer["events"]))
        assert (found.coefficients[0].estimate, found.coefficients[0].se) == pytest.approx(
            (answer["estimate"], answer["se"])
        )
    gap = expected[0]["estimate"] - expected[1]["estimate"]
    assert by_sex.interaction.statistic == pytest.approx(gap**2 / sum(one["se"] ** 2 for one in expected))
    assert by_stage.interaction.df == 2
    assert result.coefficients == effect(cohort()).coefficients
    assert rounds <= 15
