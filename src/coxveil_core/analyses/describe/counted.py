"""A variable's counts and shares, whether exact or made to add up after noise."""

import math

from msgspec.structs import replace

from coxveil_core.analyses.describe.result import Level, Variable
from coxveil_core.analyses.describe.statistic import Described
from coxveil_core.arrays import Floats

CLEAR_OF_NOISE = 3.0
"""A count is told from zero if it is this many standard deviations of its noise above it."""


def counted(variable: Described, patients: float, missing: float, counts: Floats, noise: float = 0.0) -> Variable:
    """All but the moments of a number with many values. `noise` is that of one count."""

    def share(part: float, whole: float) -> float | None:
        return min(part / whole, 1.0) if whole > CLEAR_OF_NOISE * noise else None

    row, known = (
        Variable(column=variable.column, missing=missing, share_missing=share(missing, patients)),
        patients - missing,
    )
    if variable.levels is None:
        return row
    levels = [
        Level(name, count, share(count, known)) for name, count in zip(variable.levels, counts.tolist(), strict=True)
    ]
    row, upper = replace(row, levels=levels), levels[-1].share
    if variable.pair is None or upper is None:
        return row
    low, high = variable.pair
    return replace(
        row,
        mean=low + (high - low) * upper,
        sd=(high - low) * math.sqrt(upper * (1 - upper) * known / (known - 1)) if known > 1 else None,
        mean_noise=(high - low) * noise * math.hypot(upper, 1 - upper) / known if noise else None,
    )
