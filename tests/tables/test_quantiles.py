"""Table 1's quartiles, differences and weights, and knots that are quantiles."""

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.analyses.describe.analysis import DESCRIBE, PRIVATE_DESCRIBE
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.dictionary import Identifier, Number
from coxveil_core.study.model import Model
from tests.support.dealing import deal, run
from tests.support.tables import COHORT, DICTIONARY, R, analyse

SCOPE = Scope(DICTIONARY, ("a", "b"))


def three(variable):
    return list(msgspec.structs.astuple(variable.quartiles))


@pytest.mark.parametrize("case", R["table_one"], ids=lambda case: str(case["weights"]))
def test_table_one_matches_r_in_four_rounds(case):
    options = DescribeOptions(
        columns=("age", "x", "sex"), by=("arm",), weights=case["weights"], quartiles=True, smd=True
    )
    result, rounds = analyse(DESCRIBE, options)
    groups = result.groups[:4]
    assert [group.n for group in groups] == approx(case["n"])
    for place, name in enumerate(("age", "x")):
        ours, theirs = [group.variables[place] for group in groups], case["columns"][name]
        assert [each.mean for each in ours] == approx(theirs["mean"])
        assert [each.sd for each in ours] == approx(theirs["sd"])
        assert [each.smd for each in ours[2:]] == approx(theirs["smd"])
        assert np.array(list(map(three, ours))) == approx(np.array(theirs["quartiles"]), rel=1e-11)
    males = [group.variables[2].levels[1] for group in groups]
    assert [level.share for level in males] == approx(case["columns"]["male"]["mean"])
    assert [level.smd for level in males[2:]] == approx(case["columns"]["male"]["smd"])
    assert rounds <= 4


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(-1e9, 1e9) | st.sampled_from([0.0, -0.0, 1.0, 1 + 2**-52, 5e-324]), min_size=1, max_size=30))
def test_quartiles_are_exact_for_any_values(values):
    result = run(DESCRIBE, DescribeOptions(quartiles=True), {"x": Number()}, deal({"x": values}))
    ordered, found = np.sort(values), three(result.groups[0].variables[0])
    assert found == approx(
        np.quantile(values, [0.25, 0.5, 0.75]), rel=1e-12, abs=1e-15 * np.abs(ordered).max() + 1e-320
    )
    assert len(values) % 2 == 0 or found[1] == ordered[len(values) // 2]


def test_a_patient_counts_once_for_everyone_and_an_empty_group_has_no_quartiles():
    columns = {"id": [1, 1, 1, 2, 3], "arm": [0, 0, 1, 0, 1], "x": [1, 50, 60, 2, 9]}
    dictionary = {"id": Identifier(), "arm": DICTIONARY["arm"], "x": Number()}
    groups = run(DESCRIBE, DescribeOptions(by=("arm",), quartiles=True), dictionary, deal(columns)).groups
    assert [each.quartiles and each.quartiles.median for (each,) in (group.variables for group in groups)] == [
        2,
        1.5,
        34.5,
        None,
        None,
    ]


def test_the_scale_of_the_weights_does_not_matter_and_rows_without_one_are_left_out():
    weights = np.where(COHORT["k"] == 1, np.nan, COHORT["w"] * (COHORT["k"] == 2))
    options = DescribeOptions(columns=("age",), weights="w", quartiles=True)
    (usual,), (tiny,) = (analyse(DESCRIBE, options, w=weights * scale)[0].groups for scale in (1, 1e-6))
    assert tiny.patients == np.count_nonzero(COHORT["k"] == 2)
    assert (tiny.variables[0].sd, tiny.variables[0].quartiles) == (
        approx(usual.variables[0].sd),
        usual.variables[0].quartiles,
    )


def test_only_quartiles_need_more_permission_and_a_plain_table_gains_no_key():
    plain, more = (Node.root(DESCRIBE, DescribeOptions(quartiles=asked), SCOPE) for asked in (False, True))
    assert (plain.statistics(), plain.whole_needs().rounds, plain.whole_needs().pooled) == (("totals",), 2, False)
    assert more.whole_needs().pooled
    text = msgspec.json.encode(analyse(DESCRIBE, DescribeOptions(by=("arm",)))[0]).decode()
    assert not any(key in text for key in ("quartiles", "smd", "patients", "reference"))
    with pytest.raises(InputError, match="For quartiles there is no private form"):
        Node.root(PRIVATE_DESCRIBE, DescribeOptions(quartiles=True), SCOPE)


@pytest.mark.parametrize("baseline", [{"pooled": True}, {"baseline_site": "site-0"}], ids=str)
@pytest.mark.parametrize("case", R["splines"], ids=lambda case: case["side"])
def test_knots_from_the_data_give_r_s_fit_predictions_and_nested_test(case, baseline):
    asked = {"profiles": ({"age": 71, "x": 0.3, "z": 1},), "times": (10, 40), "nested": (case["smaller"],)}
    options = CoxOptions(f"Surv(time, status) ~ {case['side']}", where=case["where"], **asked, **baseline)
    result, _ = analyse(COX, options, site=COHORT["site"] * ("pooled" in baseline))
    assert [row.term for row in result.coefficients] == case["terms"]
    assert next(iter(result.knots.values())) == approx(case["knots"], rel=1e-11)
    assert [row.estimate for row in result.coefficients] == approx(case["estimate"])
    assert [row.se for row in result.coefficients] == approx(case["se"])
    assert result.predictions[0].survival + result.predictions[0].se == approx(case["survival"] + case["survival_se"])
    assert result.comparisons[0].loglik == approx(case["smaller_loglik"])


def test_subgroups_sites_and_replicates_use_the_knots_of_the_whole_cohort():
    def fit(spline):
        more = {"subgroups": ("sex",), "heterogeneity": True, "bootstrap": 20, "zph": "identity"}
        result, _ = analyse(COX, CoxOptions(f"Surv(time, status) ~ z + {spline}", **more))
        within = result.subgroups[0].interaction.statistic, result.heterogeneity[1].q, result.bootstrap.terms[1].se
        return result, (*within, result.proportional_hazards.overall.statistic, *result.left_out.values())

    result, placed = fit("ns(age, df = 2)")
    low, middle, high = result.knots["ns(age, df = 2)"]
    assert placed == approx(fit(f"ns(age, knots = {middle}, Boundary.knots = c({low}, {high}))")[1])


def test_a_logistic_model_takes_its_knots_from_the_data_too():
    result, _ = analyse(GLM, GlmOptions("status ~ z + ns(age, df = 3)", family="binomial"))
    assert np.array([[row.estimate, row.se] for row in result.coefficients]) == approx(np.array(R["logistic"]))


@pytest.mark.parametrize("side", ["z + x", "z + ns(x, df = 2)"])
def test_a_fit_and_its_checks_prepare_the_rows_once(side, monkeypatch):
    designs, design = [], Model.design
    monkeypatch.setattr(Model, "design", lambda model, table: designs.append(table) or design(model, table))
    analyse(COX, CoxOptions(f"Surv(time, status) ~ {side}", concordance=True, nested=("~ z",)))
    assert len(designs) == 4


def test_knots_need_the_permission_for_fine_counts_and_have_no_private_form():
    options = CoxOptions("Surv(time, status) ~ ns(age, df = 4)")
    needs = Node.root(COX, options, SCOPE).whole_needs()
    assert (needs.pooled, needs.columns) == (True, {"time", "status", "age"})
    with pytest.raises(InputError, match=r"ns\(age, df = 4\).* no private form"):
        Node.root(PRIVATE_COX, options, SCOPE)


@pytest.mark.parametrize(
    ("term", "error", "message"),
    [
        ("ns(k, df = 6)", AnalysisError, "Many patients may share a value"),
        ("ns(log(-w), df = 2)", AnalysisError, "No row has a value"),
        ("ns(age, df = 2.5)", InputError, "whole number"),
        ("ns(age, df = 3, knots = 50)", InputError, "both `df` and `knots`"),
    ],
)
def test_knots_that_cannot_be_placed_say_why(term, error, message):
    with pytest.raises(error, match=message):
        analyse(COX, CoxOptions(f"Surv(time, status) ~ {term}"))
