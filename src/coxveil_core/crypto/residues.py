"""Wide integers as residues modulo several primes. Unlike limbs, residues add without carries that could leak."""

import numpy as np

from coxveil_core.arrays import Floats, Ints

PRIMES = (536608769, 536543233, 536215553, 535756801)
_HALF = 2**15


def split(values: Floats | Ints, width: int) -> Ints:
    """A row of residues for each prime. The floating-point remainder of a whole number is exact."""
    return np.stack([np.fmod(values, prime).astype(np.int64) % prime for prime in PRIMES[:width]])


def combine(residues: Ints) -> Floats | Ints:
    """The integers of least magnitude with these residues, by Garner's algorithm with signed digits.

    With up to two primes they are exact. Wider ones are rounded to floats.
    """
    primes = PRIMES[: len(residues)]
    digits: list[Ints] = []
    for row, prime in zip(residues, primes, strict=True):
        for digit, earlier in zip(digits, primes, strict=False):
            row = (row - digit) * pow(earlier, -1, prime) % prime
        digits.append((row + prime // 2) % prime - prime // 2)
    total: Floats | Ints = np.zeros(residues.shape[1], np.int64) if len(primes) <= 2 else np.zeros(residues.shape[1])
    for digit, prime in reversed(list(zip(digits, primes, strict=True))):
        total = total * prime + digit
    return total


def halve(masked: Ints) -> Ints:
    """Rows of residues as one row of low and high halves. Even 8,000 sites' halves add up to less than half a prime.

    The sums of halves show their carries. So the residues must already be masked: then the carries are those of
    uniform numbers, which tell nothing but the total.
    """
    high, low = np.divmod(masked % _column(len(masked)), _HALF)
    halves: Ints = np.concatenate([low, high])
    return halves.reshape(1, -1)


def rejoin(halves: Ints, width: int) -> Ints:
    """The residues of a sum, from the sum of its terms' halves."""
    low, high = halves.reshape(2, width, -1)
    residues: Ints = (low + high * _HALF) % _column(width)
    return residues


def _column(width: int) -> Ints:
    return np.array(PRIMES[:width], np.int64)[:, None]
