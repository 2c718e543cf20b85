"""The release function: patients' vectors in, one site's noisy integer sum out.

The proof is in docs/privacy.md. The caller must guarantee that each row of each block depends on one patient and
public values alone, and that no patient has two rows. Everything else is enforced here, whatever the rows hold.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.kernel.mechanisms import GRID_STEPS, Gaussian, Laplace, Protected, RandomizedResponse, Selection
from coxveil_core.kernel.noise import Noise, polya
from coxveil_core.kernel.rowwise import squared_norms

# A computed norm of up to 2^15 entries errs by under 2^-37 of itself, so a vector clipped to this is inside the ball.
_SAFE_STEPS = GRID_STEPS * (1 - 2.0**-32)
_CACHED_VALUES = 2**17


@dataclass(frozen=True)
class Placement:
    """A vector's first `shared` entries are summed over sites. Its last `own` go to a block kept for its site."""

    shared: int
    own: int = 0
    site: int = 0
    sites: int = 1

    @property
    def slots(self) -> int:
        return self.shared + self.own * self.sites

    def spread(self, total: Ints) -> Ints:
        slots = np.zeros(self.slots, np.int64)
        slots[: self.shared] = total[: self.shared]
        first = self.shared + self.own * self.site
        slots[first : first + self.own] = total[self.shared :]
        return slots


def release(blocks: Iterable[Floats], mechanism: Protected, placement: Placement, noise: Noise) -> Ints:
    """Bound each patient's vector, sum as integers, and add noise to every slot, other sites' blocks included."""
    total = placement.spread(bounded_sum(blocks, mechanism, placement.shared + placement.own))
    if isinstance(mechanism, Gaussian):
        return total + noise.discrete_gaussian(mechanism.sigma, len(total))
    if isinstance(mechanism, Laplace):
        scale = _scale(mechanism.bound, mechanism.epsilon)
        up, down = (polya(noise, mechanism.shares, scale, len(total)) for _ in range(2))
        return total + up - down
    return total  # a selection draws its noise at the selector, in `choose_from_sums`


def bounded_sum(blocks: Iterable[Floats], mechanism: Protected, length: int) -> Ints:
    """The sum before noise. One patient moves it by no more than the sensitivity that is charged."""
    total, batch = np.zeros(length, np.int64), 1 + _CACHED_VALUES // (1 + length)
    with np.errstate(all="ignore"):
        for vectors in blocks:
            for first in range(0, len(vectors), batch):
                total += np.einsum("ij->j", _on_grid(vectors[first : first + batch], mechanism))
    return total


def choose(scores: Ints, mechanism: Selection, noise: Noise) -> int:
    """The exponential mechanism: an index with probability proportional to exp(ε·score/2Δ)."""
    return noise.softmax(scores, _scale(2 * GRID_STEPS, mechanism.epsilon))


def choose_from_sums(sums: Ints, mechanism: Selection, noise: Noise) -> int:
    """The selector's draw, from decrypted sums of scores.

    Honest scores are never negative. But a key holder can add a constant to its partial decryption, so that a sum
    wraps round its modulus just when it passes a threshold. The absolute value has no jump there.
    """
    return choose(np.abs(sums), mechanism, noise)


def randomize(blocks: Iterable[Floats], mechanism: RandomizedResponse, length: int, noise: Noise) -> Ints:
    """Count the randomized yeses to each question. The last of the `length` + 1 entries counts the patients."""
    truthful_below = int(2**62 / (1 + math.exp(-mechanism.epsilon)) * (1 - 2.0**-48))
    total = np.zeros(length + 1, np.int64)
    for answers in blocks:
        truthful = noise.words(answers.size).reshape(answers.shape) < truthful_below
        total[:-1] += ((answers > 0) == truthful).sum(axis=0)
        total[-1] += len(answers)
    return total


def _on_grid(vectors: Floats, mechanism: Protected) -> Ints:
    """Casting to integers truncates toward zero, which can only shorten a vector."""
    norms = np.sqrt(squared_norms(vectors))
    finite = np.isfinite(norms)
    if not finite.all():
        vectors, norms = vectors[finite], norms[finite]
    if isinstance(mechanism, Gaussian):
        steps, factors = np.empty(vectors.shape, np.int64), _SAFE_STEPS / np.maximum(norms, mechanism.clip)
        np.multiply(vectors, factors[:, None], out=steps, casting="unsafe")
        return steps
    if isinstance(mechanism, Selection):
        return (np.clip(vectors / mechanism.bound, 0, 1) * GRID_STEPS).astype(np.int64)
    whole = np.clip(vectors, -mechanism.bound, mechanism.bound).astype(np.int64)
    lengths = np.maximum(np.abs(whole).sum(axis=1, keepdims=True), mechanism.bound)
    shortened: Ints = np.sign(whole) * (np.abs(whole) * mechanism.bound // lengths)
    return shortened


def _scale(sensitivity: int, epsilon: float) -> float:
    return math.nextafter(float(sensitivity / Fraction(epsilon)), math.inf)
