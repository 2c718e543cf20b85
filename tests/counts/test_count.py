import math

import numpy as np
import pytest
from scipy import stats

from coxveil_core.analyses.count.analysis import COUNT, PRIVATE_COUNT, RANDOMIZED_COUNT
from coxveil_core.analyses.count.error_bars import laplace_margin
from coxveil_core.analyses.count.options import CountOptions, PrivateCountOptions, RandomizedCountOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Category, Identifier, Number
from coxveil_core.study.table import Census
from tests.support.dealing import deal, lymphoma, run

STUDY = {"id": Identifier(), "age": Number((18, 100)), "sex": Category(("f", "m")), "dose": Number()}
VISITS = {"id": [1, 1, 1, 2, 3, 3, 4], "age": [49, 50, 51, 50, 70, 71, np.nan], "sex": [0, 0, 0, 1, 1, 1, 0]}
BATCH = tuple(f"BMP6 > {cut / 10}" for cut in range(-12, 13))


def counts(**options):
    return {
        (each.filter, each.group): each.count
        for each in run(COUNT, CountOptions(**options), STUDY, deal(VISITS)).counts
    }


def test_a_patient_counts_once_in_each_group_in_which_they_have_a_matching_row():
    assert counts() == {(None, None): 4}
    assert counts(filters=("age >= 50", "age > 90")) == {("age >= 50", None): 3, ("age > 90", None): 0}
    histogram = counts(filters=('sex == "f"', "age > 50"), by=("age",), cuts={"age": (70, 50)})
    assert [group for _, group in histogram][:4] == ["age<=50", "50<age<=70", "age>70", "age=(missing)"]
    assert list(histogram.values()) == [1, 1, 0, 1, 0, 2, 1, 0]


def test_patients_in_several_groups_are_pointed_out_and_count_once_under_noise():
    asked, tables = {"by": ("age",), "cuts": {"age": (50,)}}, deal(VISITS)
    assert "1 patient has rows in more than one" in run(COUNT, CountOptions(**asked), STUDY, tables).warnings[0]
    assert run(COUNT, CountOptions(by=("sex",)), STUDY, tables).warnings == []
    clear, swamped = (
        run(PRIVATE_COUNT, PrivateCountOptions(**asked), STUDY, tables, rho=rho, seed=0) for rho in (1e8, 0.01)
    )
    assert [round(each.count) for each in clear.counts] == [1, 1, 1, 1]
    assert clear.counts[-1].group == "(several groups)"
    assert (len(clear.warnings), swamped.warnings) == (1, [])


def test_the_census_sees_a_patient_who_is_singled_out_by_exclusion():
    table = deal(VISITS, sites=1)["site-0"]
    cells = COUNT.prepare(table, Scope(STUDY, ("a",)), CountOptions(filters=("age > 0",)), 0)
    assert COUNT.census(cells) == Census(patients=3, smallest_cell=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("analysis", "options", "honest_sites"),
    [
        (PRIVATE_COUNT, PrivateCountOptions(filters=BATCH), 2),
        (PRIVATE_COUNT, PrivateCountOptions(filters=BATCH, mechanism="laplace"), 3),
        (PRIVATE_COUNT, PrivateCountOptions(filters=BATCH, mechanism="laplace"), 1),
        (RANDOMIZED_COUNT, RandomizedCountOptions(filters=BATCH, local_epsilon=20), 3),
    ],
)
def test_measured_errors_respect_the_error_bars(analysis, options, honest_sites):
    truth = np.array([each.count for each in run(COUNT, CountOptions(filters=BATCH), *lymphoma()).counts])
    rehearsal = Rehearsal(analysis, options, *lymphoma())
    runs = [rehearsal.run(rho=0.5, honest_sites=honest_sites, seed=seed)[0].counts for seed in range(80)]
    value, se, low, high = (
        np.array([[getattr(each, key) for each in run] for run in runs]) for key in ("count", "se", "ci_low", "ci_high")
    )
    errors = (value - truth) / se
    assert abs(errors.mean()) < 0.08
    assert errors.std() == pytest.approx(1, abs=0.08)
    assert 0.935 < ((low <= truth) & (truth <= high)).mean() < 0.975


def test_a_batch_costs_root_k_and_a_histogram_one():
    def se(**options):
        return run(PRIVATE_COUNT, PrivateCountOptions(**options), *lymphoma(), rho=0.02, seed=0).counts[0].se

    assert se() == se(by=("IPI", "time")) == pytest.approx(5)
    assert se(filters=BATCH) == pytest.approx(25)


def test_a_large_batch_is_compared_with_composition():
    options = PrivateCountOptions(filters=BATCH * 4)
    result = run(PRIVATE_COUNT, options, *lymphoma(), rho=zcdp.rho_of(1, 1e-5), seed=0)
    basic, advanced = result.composition
    assert (basic.query_epsilon, basic.se) == pytest.approx((0.01, 100 * math.sqrt(2)), rel=1e-4)
    each = advanced.query_epsilon
    assert each * math.sqrt(200 * math.log(1e5)) + 100 * each * math.expm1(each) == pytest.approx(1)
    assert result.counts[0].se < advanced.se < basic.se


def test_a_local_epsilon_is_shared_among_the_answers_that_one_patient_can_change():
    options = RandomizedCountOptions(filters=BATCH[:2], by=("IPI",), local_epsilon=4 * math.log(3))
    result = run(RANDOMIZED_COUNT, options, *lymphoma(), seed=0)
    assert result.counts[0].se == pytest.approx(math.sqrt(235 * 3 / 16) / 0.5)


@pytest.mark.parametrize("scale", [0.01, 0.7, 3, 100, 5000])
def test_the_laplace_margin_is_the_quantile_of_the_noise(scale):
    quantile = stats.dlaplace(1 / scale).ppf(0.975)
    assert quantile <= laplace_margin(scale, 1, 0.95) <= quantile * 1.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"by": ("id",)}, "identifies patients"),
        ({"by": ("dose",)}, "no range"),
        ({"by": ("sex", "sex")}, "named twice"),
        ({"by": ("sex",), "cuts": {"sex": (1,)}}, "takes no cut points"),
        ({"by": ("age",), "cuts": {"age": (math.nan,)}}, "finite"),
        ({"cuts": {"age": (50,)}}, "not among the grouping columns"),
        ({"filters": ("age > 1",) * 5000}, "Ask for fewer"),
        ({"filters": ("__import__('os')",)}, "filter"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(InputError, match=message):
        counts(**options)
