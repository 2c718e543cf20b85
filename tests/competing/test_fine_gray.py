"""Fine–Gray regression against survival's finegray and cmprsk's crr."""

import numpy as np
import pytest
from pytest import approx

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.errors import InputError
from tests.support.competing import ROWS, R, run
from tests.support.cox_fits import estimates

FORMULA = "Surv(untied, cause == 1) ~ age + sex"


def fit(formula=FORMULA, rows=ROWS, analysis=COX, **options):
    return run(analysis, CoxOptions(formula, fine_gray=True, **options), rows)


@pytest.mark.parametrize("case", R["fine_gray"], ids=lambda case: f"{case['formula']}, {case['options']}")
def test_a_fit_matches_coxph_on_the_rows_of_finegray(case):
    result = fit(case["formula"], zph="identity", **case["options"])
    assert estimates(result) == approx(np.column_stack([case["estimate"], case["se"]]), rel=1e-7)
    assert (result.loglik, result.n) == (approx(case["loglik"]), ROWS["marker"].count())
    check = result.proportional_hazards
    assert [*(row.test.statistic for row in check.terms), check.overall.statistic] == approx(case["zph"], rel=1e-6)


def test_a_pooled_fit_matches_crr_whose_errors_also_count_the_censoring_curve():
    estimate, se = estimates(fit(pooled=True)).T
    assert estimate == approx(R["crr"]["estimate"], rel=1e-7)
    assert se == approx(R["crr"]["se"], rel=0.01)


def test_subgroups_sites_and_a_lasso_fit_the_same_model():
    formula = "Surv(tied, cause == 1) ~ age"
    result = fit(formula, heterogeneity=True, subgroups=("arm",))
    site, arm = result.heterogeneity[0].by_site[0], result.subgroups[0].subgroups[0].coefficients[0]
    for found, column in ((site, "site"), (arm, "arm")):
        alone = estimates(fit(formula, ROWS[ROWS[column] == 0]))[0]
        assert [found.estimate, found.se] == approx(alone, rel=1e-6)
    assert fit(formula, lasso=1e-10).coefficients[0].estimate == approx(result.coefficients[0].estimate)


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("Surv(tied, cause) ~ age", {}, "needs one cause as the event"),
        ("Surv(tied, sex == 1) ~ age", {}, "competing `causes`"),
        ("Surv(start, tied, cause == 1) ~ age", {}, "start times"),
        (FORMULA, {"concordance": True, "zph": "km"}, "concordance, zph on the km scale"),
        (FORMULA, {"analysis": PRIVATE_COX}, "For fine_gray there is no private form"),
    ],
)
def test_what_it_cannot_do_is_refused_by_name(formula, options, message):
    with pytest.raises(InputError, match=message):
        fit(formula, **options)
