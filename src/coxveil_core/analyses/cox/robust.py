"""The sandwich estimator's filling: the sum over clusters of the outer products of score residuals."""

import numpy as np

from coxveil_core.analyses.cox.statistics.residuals import RESIDUALS, Residuals, residuals_layout
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.algebra import symmetric, upper
from coxveil_core.numerics.newton import Point


def fillings(sums: Sums, parameters: Residuals, null: Point, fitted: Point, heaviest: float) -> tuple[Floats, Floats]:
    """At zero, and at the estimate."""
    terms, layout = len(null.beta), residuals_layout(len(null.beta))
    bounds = layout.pack(null=_bound(null), fitted=_bound(fitted)) * heaviest * 2**10
    totals = layout.unpack(sums.exact(RESIDUALS, parameters, layout.length, bounds=bounds, width=3))
    return symmetric(totals["null"], terms), symmetric(totals["fitted"], terms)


def _bound(point: Point) -> Floats:
    roots = np.sqrt(np.where(point.sums.squares > 0, point.sums.squares, 1.0))
    return upper(np.outer(roots, roots))
