"""The bootstrap by patient: one driver on every replicate of a step, in lockstep."""

from collections.abc import Callable
from functools import partial

import numpy as np

from coxveil_core import limits
from coxveil_core.arrays import Floats
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.numerics.percentiles import FEWEST_REPLICATES


def require_replicates(count: int) -> None:
    if not FEWEST_REPLICATES <= count <= limits.REPLICATES:
        raise InputError(
            f"A bootstrap takes from {FEWEST_REPLICATES} to {limits.REPLICATES:,} replicates, not {count}."
        )


def replicate(sums: Sums, step: str, estimate: Callable[[Sums], Floats], length: int) -> Floats:
    """A row of `length` estimates for each replicate, or of NaN for one that cannot be fitted."""

    def one(number: int, branch: Sums) -> Floats:
        inner = enter(branch, step, replicate=number)
        inner.report = lambda _text: None
        try:
            return estimate(inner)
        except AnalysisError:
            return np.full(length, np.nan)

    count = sums.steps[step].replicates
    sums.report(f"Fitting {count:,} replicates")
    return np.array(together(sums, [partial(one, number) for number in range(1, count + 1)]))
