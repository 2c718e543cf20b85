"""Wide integers as residues modulo several primes. Unlike limbs, residues add without carries that could leak."""

import numpy as np

from coxveil_core.arrays import Floats, Ints

PRIMES = (536608769, 536543233, 536215553, 535756801)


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
