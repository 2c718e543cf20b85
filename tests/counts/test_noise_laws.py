"""Goodness of fit of the Laplace shares, randomized response and the exponential mechanism.

Seeded noise is held to p > 0.001. Secure noise takes no seed, so it is held to the Dvoretzky–Kiefer–Wolfowitz
inequality, with a chance of a false alarm below 1e-10 for each of its six checks.
"""

import math

import numpy as np
import pytest
from scipy import stats

from coxveil import exponential_mechanism
from coxveil_core.engine.rehearsal import SeededNoise
from coxveil_core.kernel.mechanisms import Laplace, RandomizedResponse, Selection
from coxveil_core.kernel.noise import SecureNoise
from coxveil_core.kernel.release import Placement, choose, randomize, release

FALSE_ALARM = 1e-10


@pytest.fixture(params=["seeded", "secure"])
def noise(request):
    return SeededNoise(5) if request.param == "seeded" else SecureNoise()


def fits(noise, draws, chances):
    """Whether draws from 0, 1, … have these chances."""
    counts, n = np.bincount(draws, minlength=len(chances)), len(draws)
    if isinstance(noise, SeededNoise):
        return stats.chisquare(counts, n * chances / chances.sum()).pvalue > 1e-3
    gap = np.abs(np.cumsum(counts / n - chances / chances.sum())).max()
    return gap < math.sqrt(math.log(2 / FALSE_ALARM) / (2 * n))


def laplace_chances(decay, reach):
    """Of −reach to reach, with each tail added to its end."""
    return np.diff([0, *stats.dlaplace(decay).cdf(np.arange(-reach, reach)), 1])


@pytest.mark.slow
def test_all_sites_laplace_shares_sum_to_a_discrete_laplace(noise):
    mechanism, slots = Laplace(bound=2, epsilon=1.0, shares=3), 3000
    shares = [release([], mechanism, Placement(slots, 0, site, 3), noise) for site in range(3)]
    total = np.clip(sum(shares), -8, 8) + 8
    assert fits(noise, total, laplace_chances(0.5, 8))
    assert not fits(noise, total, laplace_chances(2.0, 8))


def test_one_share_alone_is_too_little_noise():
    noise = SeededNoise(1)
    share = release([], Laplace(bound=2, epsilon=1.0, shares=3), Placement(3000), noise)
    assert not fits(noise, np.clip(share, -8, 8) + 8, laplace_chances(0.5, 8))


def test_randomized_response_at_ln_3_tells_the_truth_three_times_in_four(noise):
    answers = np.tile([1.0, 0.0], (100_000, 1))
    yes_to_true, yes_to_false, asked = randomize([answers], RandomizedResponse(math.log(3)), 2, noise)
    truths = yes_to_true + asked - yes_to_false
    assert asked == len(answers)
    assert fits(noise, np.repeat([0, 1], [truths, 2 * asked - truths]), np.array([0.75, 0.25]))
    assert not fits(noise, np.repeat([0, 1], [truths, 2 * asked - truths]), np.array([0.78, 0.22]))


@pytest.mark.slow
def test_selection_frequencies_follow_the_exponential_law(noise):
    bound, epsilon = 2.0, 1.5
    sites = [np.array([[2, 1, 0, 0.5], [2, 2, 0, 0]]), np.array([[1.5, 0.25, 0, 1], [2, 2, 0, 1]])]
    mechanism = Selection(bound, epsilon)
    totals = sum(release([scores], mechanism, Placement(4), noise) for scores in sites)
    winners = [choose(totals, mechanism, noise) for _ in range(1500)]
    scores = np.vstack(sites).sum(axis=0)
    assert fits(noise, winners, np.exp(epsilon * scores / (2 * bound)))
    if isinstance(noise, SeededNoise):
        assert not fits(noise, winners, np.exp(epsilon * scores / bound))


def test_selection_by_distance_from_an_answer_has_a_laplace_shape(noise):
    answer, candidates = 40, range(28, 53)
    settings = {"epsilon": 0.6, "sensitivity": 1, "noise": noise}
    winners = [exponential_mechanism(candidates, lambda value: -abs(answer - value), **settings) for _ in range(1500)]
    assert fits(noise, np.array(winners) - candidates[0], stats.laplace(answer, 2 / 0.6).pdf(candidates))
