"""A skewed term's axis is scaled down, so nothing in the solver may take its variance for one."""

import numpy as np
import pytest

from benchmarks.awkward_cohorts import Recipe
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.analysis import PRIVATE_COX
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.kernel.zcdp import DEFAULT_DELTA, rho_of
from coxveil_core.numerics.denoising import NoisyCovariance


def gaps_and_widths(recipe, epsilon, studies):
    """By study and term, in the exact fit's standard errors."""
    found = []
    for seed in range(studies):
        study = CoxOptions(recipe.formula), recipe.dictionary, recipe.draw(seed)
        exact = Rehearsal(COX, *study).run()[0].coefficients
        private = Rehearsal(PRIVATE_COX, *study).run(rho=rho_of(epsilon, DEFAULT_DELTA), seed=seed)[0].coefficients
        found.append([(abs(a.estimate - b.estimate) / b.se, a.se / b.se) for a, b in zip(private, exact, strict=True)])
    return np.array(found).transpose(2, 0, 1)


@pytest.mark.parametrize(("patients", "epsilon"), [(20_000, 4), (3000, 100)])
def test_one_skewed_term_comes_near_the_exact_fit_when_the_noise_is_slight(patients, epsilon):
    gaps, widths = gaps_and_widths(Recipe(patients, 0.5, "lab"), epsilon, 6)
    assert np.median(gaps) < 1
    assert widths.max() < 3


def test_strong_effects_of_skewed_terms_stay_inside_their_intervals():
    gaps, widths = gaps_and_widths(Recipe(3000, 0.7, "bell bell lab half", effect=0.7), 4, 16)
    assert np.sqrt(np.mean(gaps**2)) < 1.5
    assert (gaps < 2 * widths).all()


def test_a_large_cohort_does_not_stop_while_its_baseline_still_widens_the_interval():
    _, widths = gaps_and_widths(Recipe(40_000, 0.5, "half"), 4, 3)
    assert widths.max() < 1.5


def test_noise_cannot_multiply_a_short_axis_information_but_a_clear_change_is_believed():
    known = NoisyCovariance(np.array([[0.04]]), np.array([[0.02]]))
    assert known.remeasured(np.array([[0.4]]), 0.12, 0.2, 0.08).matrix[0, 0] < 0.06
    assert known.remeasured(np.array([[0.4]]), 0.01, 0.2, 0.08).matrix[0, 0] == pytest.approx(0.4, rel=0.05)
