"""The private form: its estimates, its intervals and its refusals."""

import numpy as np
import pytest

from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.predictor import Predictor
from coxveil_core.analyses.validate.private.analysis import PRIVATE_VALIDATE
from coxveil_core.analyses.validate.private.statistics import CLIP, LIFE_TABLES, Cells, prepare
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from tests.support.validations import COLUMNS, FORMULA, PUBLISHED, TABLES, private_coverage, validate

GIVEN = {"coefficients": PUBLISHED, "baseline": (0.7, 0.55), "centre": 0.4, "times": (2.0, 5.0)}


def private(rho, formula=FORMULA, **options):
    return Rehearsal(PRIVATE_VALIDATE, ValidateOptions(formula, **options), COLUMNS, TABLES).run(rho=rho, seed=1)


def test_with_little_noise_it_gives_the_exact_figures():
    (result, sums), exact = private(1e5, risk_cuts=(0.4, 0.6), **GIVEN), validate(risk_cuts=(0.4, 0.6), **GIVEN)
    assert (sums.rounds, sums.spent) == (2, pytest.approx(1e5))
    expected = {(one.measure, one.time): one for one in exact.measures}
    for one in result.measures:
        assert one.estimate == pytest.approx(expected[one.measure, one.time].estimate, abs=0.002)
        assert one.se == pytest.approx(expected[one.measure, one.time].se, rel=0.15)
    for ours, theirs in zip(result.calibration, exact.calibration, strict=True):
        assert (ours.n, ours.predicted, ours.observed) == pytest.approx(
            (theirs.n, theirs.predicted, theirs.observed), abs=0.003
        )


def test_a_spline_takes_its_stated_knots():
    label = "ns(BMP6, df = 2)"
    given = GIVEN | {"coefficients": {f"{label}1": 0.5, f"{label}2": 1.0}, "knots": {label: (-2.0, 0.0, 2.0)}}
    formula = f"Surv(time, status) ~ {label}"
    brier = next(one for one in validate(formula, **given).measures if one.measure == "brier")
    assert private(1e5, formula, **given)[0].measures[0].estimate == pytest.approx(brier.estimate, abs=0.002)


def test_no_patient_is_clipped_so_the_sums_have_no_bias():
    patients = prepare(TABLES["gcb"], Scope(COLUMNS, ("a",)), ValidateOptions(FORMULA, **GIVEN), 0)
    predictor = Predictor(np.array([3.0, -2.0, 5.0, 10.0]), 4.0, np.array([0.3, 0.6]))
    norms = np.linalg.norm(LIFE_TABLES.compute(patients, Cells(predictor, np.array([1.0, 6.0]), 4)), axis=1)
    assert 0.99 < norms.max() / (CLIP * 2**0.5) <= 1 + 1e-12


@pytest.mark.slow
def test_intervals_hold_the_truth():
    for name, rows in private_coverage(1000, 1, 120).items():
        width, held = rows.T
        assert len(rows) >= 120
        assert 0.9 <= held.mean() < 1, name
        assert np.median(width) < 0.35, name


def test_what_noise_hides_is_left_out_with_a_warning():
    result = private(1e-5, **GIVEN)[0]
    assert {one.estimate for one in result.measures} == {None}
    assert "Noise hides" in result.warnings[0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"times": (2.0,)}, "fitting and validating in one step there is no private form"),
        ({"coefficients": PUBLISHED}, "concordance and the calibration slope there is no private form"),
        ({"coefficients": PUBLISHED, "times": (2.0,)}, "cannot estimate the model's baseline"),
        (GIVEN | {"bootstrap": 50, "folds": 5, "by_site": True}, "bootstrap, folds, by_site there is no private form"),
    ],
)
def test_everything_else_is_refused_by_name(options, cause):
    with pytest.raises(InputError, match=cause):
        private(1.0, **options)
