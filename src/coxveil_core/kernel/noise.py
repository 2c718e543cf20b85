"""Where noise comes from: OpenDP's exact samplers and the operating system's randomness."""

import os
import secrets
from functools import cache, lru_cache
from typing import Any, Protocol

import numpy as np

from coxveil_core.arrays import Floats, Ints


class Noise(Protocol):
    def discrete_gaussian(self, sigma: float, count: int) -> Ints: ...

    def gaussian(self, sigma: float, count: int) -> Floats: ...

    def discrete_laplace(self, scale: float, count: int) -> Ints:
        """Integers with probability proportional to exp(−|x|/scale)."""

    def softmax(self, scores: Ints, scale: float) -> int:
        """An index with probability proportional to exp(score/scale)."""

    def below(self, bound: int) -> int:
        """A uniform integer in [0, bound)."""

    def words(self, count: int) -> Ints:
        """Uniform integers in [0, 2^62)."""


class SecureNoise:
    """The only source that services use. It takes no seed."""

    def discrete_gaussian(self, sigma: float, count: int) -> Ints:
        return np.array(_sampler("gaussian", sigma)([0] * count), dtype=np.int64)

    def gaussian(self, sigma: float, count: int) -> Floats:
        steps = 2.0**40
        return np.multiply(self.discrete_gaussian(steps, count), sigma / steps, dtype=np.float64)

    def discrete_laplace(self, scale: float, count: int) -> Ints:
        return np.array(_sampler("laplace", scale)([0] * count), dtype=np.int64)

    def softmax(self, scores: Ints, scale: float) -> int:
        dp = _opendp()
        space = dp.vector_domain(dp.atom_domain(T="i64")), dp.linf_distance(T="i64")
        # Under zCDP, OpenDP's noisy maximum adds Gumbel noise, which is the exponential mechanism.
        return int(dp.m.make_noisy_max(*space, dp.zero_concentrated_divergence(), scale=scale)(scores.tolist()))

    def below(self, bound: int) -> int:
        return secrets.randbelow(bound)

    def words(self, count: int) -> Ints:
        return (np.frombuffer(os.urandom(8 * count), np.uint64) >> np.uint64(2)).astype(np.int64)


def polya(noise: Noise, shares: int, scale: float, count: int) -> Ints:
    """Exact Pólya(1/shares, e^(−1/scale)) draws: `shares` of them sum to a geometric draw.

    Given that sum, one share is beta-binomial with parameters (1/shares, 1 − 1/shares). That is the law of the
    total length of a random permutation's cycles when each is kept with probability 1/shares, and the cycle
    through any one element has a uniform length. So integers suffice.
    """
    geometric: Ints = np.empty(0, np.int64)
    while len(geometric) < count:
        draws = noise.discrete_laplace(scale, 2 * (count - len(geometric)))
        geometric = np.concatenate([geometric, draws[draws >= 0]])
    kept = np.zeros(count, np.int64)
    for slot, left in enumerate(geometric[:count].tolist()):
        while left:
            cycle = 1 + noise.below(left)
            left -= cycle
            if noise.below(shares) == 0:
                kept[slot] += cycle
    return kept


@cache
def _opendp() -> Any:
    import opendp.prelude as dp

    dp.enable_features("contrib")
    return dp


@lru_cache(maxsize=64)
def _sampler(family: str, scale: float) -> Any:
    dp = _opendp()
    domain = dp.vector_domain(dp.atom_domain(T="i64"))
    if family == "gaussian":
        return dp.m.make_gaussian(domain, dp.l2_distance(T="i64"), scale=scale)
    return dp.m.make_laplace(domain, dp.l1_distance(T="i64"), scale=scale)
