"""The scale of a column, found by a sum: each site marks the band, a factor of 256 wide, of its largest value."""

from collections.abc import Sequence

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import AnalysisError

BAND_BITS = 8
_MIDDLE_BAND = 20
BANDS = 2 * _MIDDLE_BAND + 1


def mark(values: Floats) -> Floats:
    """A row of `BANDS` for each value."""
    bands = -(-np.frexp(np.minimum(values, 1e300))[1] // BAND_BITS) + _MIDDLE_BAND
    marks = np.zeros((len(values), BANDS))
    marks[np.arange(len(values)), np.clip(bands, 0, BANDS - 1)] = values > 0
    return marks


def highest(marks: Floats | Ints, names: Sequence[str]) -> Floats:
    """The top of each column's highest marked band, or zero."""
    bounds = np.zeros(len(names))
    for column, (name, marked) in enumerate(zip(names, marks.reshape(-1, BANDS), strict=True)):
        if marked.any():
            band = int(np.flatnonzero(marked)[-1])
            if band in (0, BANDS - 1):
                raise AnalysisError(
                    f"The values of {name} are too {'large' if band else 'small'} to work with. Change the unit, so "
                    "that they vary by between 1e-45 and 1e45."
                )
            bounds[column] = 2.0 ** (BAND_BITS * (band - _MIDDLE_BAND))
    return bounds
