"""Third derivatives, with which one round serves several steps of a search.

`bends[j]` is the derivative of the information with respect to coefficient j.
"""

from dataclasses import replace

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.numerics.algebra import relative_size
from coxveil_core.numerics.derivatives import Derivatives


def change_along(step: Floats, bends: Floats, variance: Floats) -> float:
    """By what share of itself the information changes over this step, to first order."""
    return relative_size(_change(step, bends), variance)


def bent_step(step: Floats, bends: Floats, variance: Floats) -> Floats:
    """Newton's step, corrected for the information that it meets on the way. That must change by less than half."""
    bent = step
    for _ in range(2):
        bent = np.asarray(np.linalg.solve(np.eye(len(step)) + variance @ _change(bent, bends) / 2, step))
    return bent


def extrapolate(sums: Derivatives, bends: Floats, step: Floats) -> Derivatives:
    """The sums a tiny step away, by Taylor's series."""
    change = _change(step, bends)
    return replace(
        sums,
        loglik=sums.loglik + float(step @ (sums.score - (sums.information / 2 + change / 6) @ step)),
        score=sums.score - (sums.information + change / 2) @ step,
        information=sums.information + change,
    )


def _change(step: Floats, bends: Floats) -> Floats:
    return np.asarray(np.tensordot(step, bends, 1))
