"""The release function keeps its side of the proof, whatever a statistic hands it."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import stats

from coxveil_core.crypto import residues
from coxveil_core.engine.rehearsal import SeededNoise
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.mechanisms import GRID_STEPS, Gaussian, Laplace, Selection, cost
from coxveil_core.kernel.noise import SecureNoise
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.release import Placement, bounded_sum, choose_from_sums, release
from coxveil_core.kernel.statistic import Scope
from tests.support import probe
from tests.support.stage import policy

ANY_FLOAT = st.floats() | st.sampled_from([1e300, -1e300, 1e154, 1e-300, 5e-324, 1.0])
COHORTS = arrays(np.float64, st.tuples(st.integers(1, 6), st.integers(1, 40)), elements=ANY_FLOAT)
BOUNDS = st.floats(1e-100, 1e100) | st.just(1.0)
fuzz = settings(derandomize=True, deadline=None, max_examples=300)


def influence(cohort, mechanism):
    """How the last patient moves the sum, in exact integers."""
    with_, without = (bounded_sum([rows], mechanism, cohort.shape[1]) for rows in (cohort, cohort[:-1]))
    return (with_ - without).tolist()


@fuzz
@given(COHORTS, BOUNDS)
def test_a_patient_moves_a_gaussian_sum_by_at_most_the_clip(cohort, clip):
    assert sum(step**2 for step in influence(cohort, Gaussian(clip, 4.0))) <= GRID_STEPS**2


@fuzz
@given(st.integers(1, 2**15), BOUNDS, st.floats(1 - 1e-12, 1 + 1e-12))
def test_rounding_never_takes_a_vector_at_the_edge_past_it(length, clip, stretch):
    cohort = np.full((1, length), clip * stretch / math.sqrt(length))
    assert 0.9999 * GRID_STEPS**2 < sum(step**2 for step in influence(cohort, Gaussian(clip, 4.0))) <= GRID_STEPS**2


@fuzz
@given(COHORTS, st.integers(1, 2**24))
def test_a_patient_moves_a_laplace_sum_by_at_most_the_bound(cohort, bound):
    assert sum(map(abs, influence(cohort, Laplace(bound, 1.0, 1)))) <= bound


@pytest.mark.slow
@fuzz
@given(COHORTS, BOUNDS)
def test_a_patient_moves_each_score_by_at_most_the_bound(cohort, bound):
    assert all(0 <= step <= GRID_STEPS for step in influence(cohort, Selection(bound, 1.0)))


@fuzz
@given(st.floats(4, 2.0**48), st.integers(1, 1000))
def test_a_charge_is_never_rounded_down(sigma, honest_sites):
    exact = GRID_STEPS**2 / (2 * honest_sites * Fraction(sigma) ** 2)
    assert exact < Fraction(cost(Gaussian(1.0, sigma), honest_sites)) < exact * (1 + Fraction(1, 10**14))


@pytest.mark.slow
@fuzz
@given(st.floats(1e-3, 1e4), st.floats(1e-12, 0.1))
def test_the_stated_epsilon_is_never_below_the_true_one_nor_above_the_one_asked_for(epsilon, delta):
    rho = zcdp.rho_of(epsilon, delta)
    assert zcdp.epsilon_of(rho, delta) <= epsilon
    assert zcdp.epsilon_of(rho, delta) <= zcdp.stated_epsilon(rho, delta) <= epsilon * (1 + 1e-9)
    assert zcdp.rho_of(zcdp.affordable_epsilon(rho, delta), delta) <= rho


def test_every_slot_gets_noise_including_other_sites_blocks():
    noisy = release([np.zeros((0, 5))], Gaussian(1.0, 2.0**30), Placement(3, own=2, site=1, sites=4), SecureNoise())
    assert len(noisy) == 11 and np.count_nonzero(noisy) >= 10


class Batched:
    """The real sampler, called once for many trials."""

    def __init__(self):
        self.left = []

    def discrete_gaussian(self, sigma, count):
        self.left = self.left or SecureNoise().discrete_gaussian(sigma, 10_000).tolist()
        return np.array([self.left.pop() for _ in range(count)])


def audited_epsilon(noise, noise_factor, trials=10_000, priced_at=2, secret=2):
    """A 99.9% lower bound on ε from one release of a whole ε = 1 job, where `secret` sites keep their noise secret.

    The noise is sized for `priced_at` honest sites. The attack says that the planted patient is present if the
    sum exceeds the clip.
    """
    queries = []
    sums = Sums(Scope({}, ("a", "b", "c")), lambda query: queries.append(query) or np.zeros(1 + FLAGS), None)
    sums.rho, sums.honest_sites = zcdp.rho_of(1.0, 1e-5), priced_at
    sums.gaussian(probe.EACH, probe.Scale(), 1, clip=1.0, rho=sums.rho)
    mechanism = Gaussian(1.0, queries[0].mechanism.sigma * noise_factor)

    def alarms(cohort):
        site = lambda blocks: release(blocks, mechanism, Placement(1), noise)[0]  # noqa: E731
        return int(sum(sum(map(site, [cohort] + [[]] * (secret - 1))) > GRID_STEPS for _ in range(trials)))

    hits, false_alarms = (
        stats.binomtest(alarms(cohort), trials).proportion_ci(0.999) for cohort in ([np.array([[1e100]])], [])
    )
    return math.log((hits.low - 1e-5) / false_alarms.high)


@pytest.mark.parametrize("noise", [lambda: SeededNoise(1), Batched], ids=["seeded", "opendp"])
@pytest.mark.slow
def test_an_attack_stays_below_the_claim_and_beats_it_with_a_tenth_of_the_noise(noise):
    honest, weakened = audited_epsilon(noise(), 1.0), audited_epsilon(noise(), 0.1)
    print(f"lower bound on ε: {honest:.2f}, and {weakened:.2f} with a tenth of the noise")
    assert 0 < honest < 1 < weakened


@pytest.mark.slow
def test_the_attack_stays_below_the_claim_on_a_roster_unless_that_is_priced_as_the_whole_study():
    """One site of the study reveals its noise, and the analyst puts it on the roster."""
    four_of_five = audited_epsilon(Batched(), 1.0, priced_at=policy().honest(4, absent=1), secret=3)
    two_of_sixty = audited_epsilon(SeededNoise(1), 1.0, priced_at=policy().honest(2, absent=58), secret=1)
    mispriced = audited_epsilon(SeededNoise(1), 1.0, priced_at=policy().honest(60), secret=1)
    print(f"lower bounds on ε: {four_of_five:.2f} and {two_of_sixty:.2f}, and {mispriced:.2f} if mispriced")
    assert max(four_of_five, two_of_sixty) < 1 < mispriced


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("length", [100, 2**15])
def test_a_row_is_clipped_alike_alone_and_among_others(order, length):
    cohort, mechanism = np.random.default_rng(0).normal(size=(60, length)), Gaussian(1.0, 4.0)
    # The first entry lands on a step of the grid, where the last bit of the norm decides its integer.
    share = 0.5 / (1 - 2.0**-32)
    cohort[:, 0] = np.linalg.norm(cohort[:, 1:], axis=1) * share / math.sqrt(1 - share**2)
    alone = np.array([bounded_sum([np.array([row])], mechanism, length) for row in cohort])
    assert set(alone[:, 0]) == {GRID_STEPS // 2 - 1, GRID_STEPS // 2}
    assert np.array_equal(bounded_sum([np.asarray(cohort, order=order)], mechanism, length), alone.sum(axis=0))


def test_a_score_that_a_key_holder_makes_wrap_does_not_change_the_winner():
    half = math.prod(residues.PRIMES[:2]) // 2
    for score in (half, half + 1):
        opened = residues.combine(residues.split(np.array([0, score]), 2))
        assert abs(opened[1]) == half
        assert choose_from_sums(opened, Selection(1.0, 0.001), SeededNoise(0)) == 1
