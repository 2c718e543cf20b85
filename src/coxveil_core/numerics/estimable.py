"""Which coefficients of a model keep their meaning when it is fitted to part of the cohort."""

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.numerics.algebra import ALIASED, invert
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.numerics.newton import Maximum, P


def comparable_estimates(fit: Maximum[P], null: Derivatives, wanted: Ints) -> Floats:
    """The fit's limits, with NaN also for a term that stands in for a `wanted` one which is aliased here.

    If the reference level is empty in this part, the other levels are compared with one of themselves, and their
    coefficients are not those of the whole cohort's model.
    """
    estimates, lost = fit.limits(), np.setdiff1d(wanted, fit.free)
    lost = lost[null.information.diagonal()[lost] > ALIASED * null.squares[lost]]
    if len(lost):
        spread = np.sqrt(np.abs(null.information.diagonal()))
        loadings = invert(null.information, null.squares, fit.free)[0] @ null.information[:, lost]
        estimates[(np.abs(loadings) * spread[:, None] > 1e-6 * spread[lost]).any(axis=1)] = np.nan
    return estimates
