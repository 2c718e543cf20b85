"""The measures against survival, survey and rms. `answers.R` made the answers."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.derivation import fold_weights, resampled
from coxveil_core.study.table import Table
from tests.support.validations import COLUMNS, PUBLISHED, TABLES, validate

R = json.loads((Path(__file__).parent / "answers.json").read_text("utf-8"))
TIMES = 2.0, 4.95  # one at which patients leave, and one between two steps of the grid


def values(measures):
    return np.array([(one.estimate, one.se) for one in measures], float)


def test_a_model_fitted_here_and_its_risk_groups():
    result = validate(times=TIMES)
    assert_allclose(values(result.measures), R["fitted"], rtol=1e-6)
    assert result.score_cuts == R["cuts"]
    points = [(one.predicted, one.observed, one.ci_low, one.ci_high) for one in result.calibration]
    assert_allclose(points, R["calibration"], rtol=1e-6)
    assert sum(curve.n for curve in result.curves.curves) == result.n == 219


def test_a_published_model():
    result = validate(coefficients=PUBLISHED, baseline=(0.7, 0.55), centre=0.4, times=TIMES)
    assert_allclose(values(result.measures), R["published"], rtol=1e-6)
    assert not result.warnings


def test_each_site_left_out_in_turn():
    result = validate(times=TIMES, by_site=True)
    assert [site.site for site in result.by_site] == list(R["left_out"])
    for site in result.by_site:
        assert_allclose(values(site.measures), R["left_out"][site.site], rtol=1e-6)


def test_the_brier_score_of_a_pooled_fit_is_that_of_survival_s_brier():
    measures = validate(times=TIMES, pooled=True, ties="breslow").measures
    null, model = np.transpose(R["brier"]["brier"])
    for name, expected in (("brier", model), ("scaled_brier", 1 - model / null)):
        assert_allclose([one.estimate for one in measures if one.measure == name], expected, rtol=1e-6)


def test_a_given_spline_keeps_its_own_knots():
    formula = "Surv(time, status) ~ ns(BMP6, df = 3)"
    developed = validate(formula, where="LN_sig > 0")
    knots = {label: tuple(points) for label, points in developed.knots.items()}
    external = validate(formula, coefficients=developed.terms, knots=knots, where="LN_sig <= 0", times=TIMES)
    assert external.measures[0].estimate == pytest.approx(R["spline"], rel=1e-9)


@pytest.mark.slow
def test_the_optimism_at_one_site_is_that_of_rms_within_the_bootstrap_s_error():
    rows = {name: np.concatenate([table.columns[name] for table in TABLES.values()]) for name in COLUMNS}
    formula = "Surv(time, status) ~ GCB_sig + LN_sig + Prolif_sig + BMP6 + MHC2_sig + IPI"
    concordance, slope = validate(formula, {"all": Table(rows, len(rows["time"]))}, bootstrap=200).measures
    apparent, optimism = R["rms"]["dxy"]
    assert 2 * concordance.estimate - 1 == pytest.approx(apparent, rel=1e-9)
    # Each tolerance is three standard errors of 200 replicates.
    assert 2 * concordance.optimism == pytest.approx(optimism, abs=0.009)
    assert slope.corrected == pytest.approx(R["rms"]["slope"], abs=0.025)


def test_cross_validation_is_a_fit_on_the_other_folds_validated_on_each():
    def part(number):
        weights = (fold_weights(i.to_bytes(4, "big"), number, 3, one.patients) for i, one in enumerate(TABLES.values()))
        return {site: resampled(table, own) for (site, table), own in zip(TABLES.items(), weights, strict=True)}

    formula, gaps = "Surv(time, status) ~ BMP6 + LN_sig + IPI", []
    for fold in (1, 2, 3):
        fit = Rehearsal(COX, CoxOptions(formula), COLUMNS, part(fold)).run()[0]
        given = {"coefficients": {row.term: row.estimate for row in fit.coefficients}, "times": (2.0,), "groups": 1}
        training = validate(tables=part(fold), **given)
        test = validate(tables=part(fold + 3), baseline=tuple(training.baseline), centre=training.centre, **given)
        gaps.append(values(training.measures)[:, 0] - values(test.measures)[:, 0])
    # Folds keep the whole cohort's censoring weights, and stop their searches early.
    found = [one.optimism for one in validate(times=(2.0,), folds=3).measures]
    assert_allclose(found, np.mean(gaps, axis=0), atol=0.002)
