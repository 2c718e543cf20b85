"""Imputation of simulated cohorts, against the same analysis before any value was lost."""

import numpy as np
import pytest
from msgspec import structs

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.baseline import cumulative_hazards
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.effect.analysis import EFFECT
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.glm.analysis import GLM
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.study.dictionary import Category, Number
from tests.support.dealing import deal, run
from tests.support.incomplete import COLUMNS, TERMS, blanked, cohort

FORMULA = f"Surv(time, status) ~ {TERMS}"
WHOLE = cohort(900, 0)
LACKING = blanked(WHOLE, "status", 0)


def cox(formula=FORMULA, columns=LACKING, dictionary=COLUMNS, impute=3, **options):
    return run(COX, CoxOptions(formula, impute=impute, **options), dictionary, deal(columns), seed=0)


def distance(fit, reference):
    """The largest gap between their estimates, in the first one's standard errors."""
    pairs = zip(fit.coefficients, reference.coefficients, strict=True)
    return max(abs(row.estimate - other.estimate) / row.se for row, other in pairs)


@pytest.mark.parametrize(
    ("analysis", "options", "outcome"),
    [
        (COX, CoxOptions(FORMULA), "status"),
        (GLM, GlmOptions(f"ill ~ {TERMS}", "binomial"), "ill"),
        (EFFECT, EffectOptions("Surv(time, status) ~ arm", TERMS, curves=False), "status"),
    ],
)
def test_imputation_undoes_the_bias_of_complete_cases_in_the_rounds_of_one_chain(analysis, options, outcome):
    whole, tables = run(analysis, options, COLUMNS, deal(WHOLE)), deal(blanked(WHOLE, outcome, 0))
    imputed, sums = Rehearsal(analysis, structs.replace(options, impute=6), COLUMNS, tables).run(seed=0)
    assert distance(imputed, whole) < 1.5 < 3 < distance(run(analysis, options, COLUMNS, tables), whole)
    assert imputed.n == 900
    assert sums.rounds < 30
    assert [one.method for one in imputed.imputation.columns] == ["linear", "logistic", "multinomial"]


def test_with_nothing_missing_it_is_the_plain_fit():
    imputed, plain = cox(columns=WHOLE), cox(columns=WHOLE, impute=0)
    assert distance(imputed, plain) == 0
    assert np.allclose(imputed.covariance, plain.covariance)
    assert imputed.wald.statistic == pytest.approx(plain.wald.statistic)
    assert (imputed.imputation.columns, imputed.warnings) == ([], [])


def test_checks_nested_models_and_predictions_are_pooled():
    profile = {"age": 1, "marker": 2, "smoker": "yes", "stage": "II"}
    asked = {"concordance": True, "zph": "km", "nested": ("~ age",), "profiles": (profile,), "times": (0, 500, 1000)}
    imputed, whole = (cox(columns=rows, impute=m, pooled=True, **asked) for rows, m in ((LACKING, 6), (WHOLE, 0)))
    assert imputed.concordance.estimate == pytest.approx(whole.concordance.estimate, abs=0.02)
    assert imputed.proportional_hazards.overall.p > 0.05
    assert 10 < imputed.comparisons[0].test.statistic < whole.comparisons[0].test.statistic
    ours, theirs = imputed.predictions[0], whole.predictions[0]
    assert ours.survival == pytest.approx(theirs.survival, abs=0.05)
    assert ours.se[0] == 0
    assert ours.se[2] > theirs.se[2]


def test_a_kept_baseline_predicts_as_rubins_rules_do_on_each_imputations_prediction():
    profile, times = {"age": 1.5, "marker": 2, "smoker": "yes", "stage": "II"}, (0, 500, 1000)
    fit = cox(pooled=True, baseline=True, profiles=(profile,), times=times)
    beta, x = np.array([row.estimate for row in fit.coefficients]), np.array([[1.5, np.log(2), 1, 1, 0]])
    given = np.zeros(1), beta, np.array(fit.covariance), np.array(times, float)
    (hazard,), (se,) = cumulative_hazards([(fit.baselines[0], x)], *given)
    assert hazard == pytest.approx(fit.predictions[0].cumulative_hazard)
    assert se * np.exp(-hazard) == pytest.approx(fit.predictions[0].se)


def test_an_effects_curves_are_pooled_even_where_trimming_differs():
    options = EffectOptions("Surv(time, status) ~ arm", TERMS, rmst=1000, trim=0.3)
    whole = run(EFFECT, options, COLUMNS, deal(WHOLE))
    imputed = run(EFFECT, structs.replace(options, impute=3), COLUMNS, deal(LACKING), seed=0)
    assert imputed.rmst_difference.ci_low < whole.rmst_difference.estimate < imputed.rmst_difference.ci_high
    unchanged = run(EFFECT, structs.replace(options, impute=2), COLUMNS, deal(WHOLE)).curves.curves[1]
    for field in ("time", "at_risk", "n_event", "risk_table"):
        assert getattr(unchanged, field) == pytest.approx(getattr(whole.curves.curves[1], field))
    assert unchanged.survival.ci_low == pytest.approx(whole.curves.curves[1].survival.ci_low)
    for curve in imputed.curves.curves:
        at = np.searchsorted(curve.time, 1000, "right") - 1
        assert curve.risk.estimate == pytest.approx(1 - curve.survival.estimate[at])
        assert curve.risk.se == pytest.approx(curve.survival.se[at])


def test_splines_and_strata_of_imputed_columns_keep_every_row():
    fit = cox("Surv(time, status) ~ ns(log(marker), df = 2) + strata(stage)")
    assert fit.n == 900
    assert fit.knots["ns(log(marker), df = 2)"][1] == pytest.approx(np.nanmedian(np.log(LACKING["marker"])))
    assert any("no interactions or curves" in warning for warning in fit.warnings)


@pytest.mark.parametrize("term", ["sqrt(marker)", "log(marker + 1)", "cut(marker, c(0, 1, 1000))", "I(marker^0.3)"])
def test_no_imputed_value_leaves_a_term_undefined(term):
    assert cox(f"Surv(time, status) ~ age + {term}", impute=2).n == 900


def test_rows_without_a_response_or_outside_the_filter_or_a_terms_domain_are_left_out():
    first = np.arange(900)
    columns = LACKING | {
        "time": np.where(first < 9, np.nan, WHOLE["time"]),
        "age": np.where(first < 30, 0, WHOLE["age"]),
    }
    columns["marker"] = np.where(first // 3 == 4, 0, LACKING["marker"])
    outside = int((columns["age"] >= 1).sum())
    fit = cox("Surv(time, status) ~ age + log(marker)", columns, where="age < 1")
    assert fit.left_out == {"filter": outside, "missing value": 9, "undefined transform": 3}


def test_a_site_with_no_rows_adds_nothing():
    tables = deal(LACKING, np.arange(900) % 2)
    assert run(GLM, GlmOptions("age ~ log(marker) + stage", impute=2), COLUMNS, tables, seed=0).n == 900


def test_a_level_that_nobody_has_is_never_imputed():
    dictionary = {**COLUMNS, "stage": Category(("I", "II", "III", "IV"))}
    assert cox(dictionary=dictionary).coefficients[-1].estimate is None


def test_a_column_that_predicts_a_missing_one_recovers_information():
    proxy = np.log(WHOLE["marker"]) + np.random.default_rng(0).normal(0, 0.05, 900)
    given = "Surv(time, status) ~ log(marker)", LACKING | {"proxy": proxy}, {**COLUMNS, "proxy": Number()}
    assert cox(*given, impute=5, impute_using="proxy").imputation.terms[0].fmi < 0.02
    assert cox(*given, impute=5).imputation.terms[0].fmi > 0.1


def test_sites_that_differ_need_their_own_levels():
    shifted = LACKING | {"marker": LACKING["marker"] * np.exp(4 * (np.arange(900) % 3))}
    formula = "Surv(time, status) ~ age + log(marker)"
    whole = cox(formula, WHOLE, impute=0)
    assert distance(cox(formula, shifted, impute_by_site=True), whole) < 1.5
    assert distance(cox(formula, shifted), whole) > 3


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"bootstrap": 20, "ridge": 1}, "impute cannot be combined with ridge, bootstrap"),
        ({"lasso": 0.1}, "combined with lasso"),
        ({"weights": "age"}, "combined with weights"),
        ({"impute": 1}, "from 2 to 200 imputations"),
        ({"impute": 0, "impute_using": "arm"}, "need impute"),
        ({"impute_using": "nothing"}, "no column .nothing"),
        ({"impute_using": "strata(stage)"}, "plain terms"),
        ({"formula": "Surv(time, status) ~ 1"}, "no covariate to impute"),
        ({"formula": "Surv(time, status) ~ is.na(marker)"}, "never missing"),
    ],
)
def test_what_cannot_be_imputed_is_refused_by_name(options, message):
    with pytest.raises(InputError, match=message):
        cox(**options)


@pytest.mark.parametrize(
    ("changed", "options", "message"),
    [
        ({"id": np.arange(900) // 2}, {}, "several rows"),
        ({"marker": np.full(900, np.nan)}, {}, "No site has a value of .marker"),
        ({"marker": np.where(np.arange(900) < 6, 1.0, np.nan)}, {}, "Only 6 rows have .marker"),
        ({}, {"where": "is.na(marker) | age > 0"}, "filter that keeps missing values"),
    ],
)
def test_rows_that_cannot_be_imputed_end_the_job_with_the_cause(changed, options, message):
    with pytest.raises(AnalysisError, match=message):
        cox(columns=LACKING | changed, **options)
