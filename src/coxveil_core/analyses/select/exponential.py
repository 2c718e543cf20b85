"""The exponential mechanism for any score, on data that the caller holds."""

import math
from collections.abc import Callable, Iterable
from fractions import Fraction
from typing import TypeVar

import numpy as np

from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.mechanisms import GRID_STEPS, Selection
from coxveil_core.kernel.noise import Noise, SecureNoise
from coxveil_core.kernel.release import choose

Candidate = TypeVar("Candidate")
_DEEPEST = -(2**62)


def exponential_mechanism(
    candidates: Iterable[Candidate],
    score: Callable[[Candidate], float],
    *,
    epsilon: float,
    sensitivity: float,
    noise: Noise | None = None,
) -> Candidate:
    """Choose a candidate with probability proportional to exp(ε · score / (2 · sensitivity)).

    The choice is ε-differentially private if the candidates are public and one person moves no score by more than
    `sensitivity`. No ledger records it. `noise` is for tests: the default is secure and takes no seed.
    """
    zcdp.require_epsilon(epsilon)
    if not (zcdp.is_number(sensitivity) and 0 < sensitivity < math.inf):
        raise InputError(f"The sensitivity must be a positive finite number, not {sensitivity!r}.")
    listed = list(candidates)
    if not listed:
        raise InputError("There are no candidates. Give at least one.")
    scores = [float(score(candidate)) for candidate in listed]
    if not all(map(math.isfinite, scores)):
        raise InputError("Every candidate's score must be a finite number.")
    # Neither an exact floor nor a floor under the best score can raise the sensitivity.
    steps = [math.floor(Fraction(value) / Fraction(float(sensitivity)) * GRID_STEPS) for value in scores]
    best = max(steps)
    gaps = np.array([max(step - best, _DEEPEST) for step in steps], dtype=np.int64)
    return listed[choose(gaps, Selection(float(sensitivity), float(epsilon)), noise or SecureNoise())]
