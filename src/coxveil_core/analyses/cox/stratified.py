"""The default fit: each site keeps baselines of its own, so its derivatives simply add up."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.cox.hazard import Baseline
from coxveil_core.analyses.cox.inventory import Inventory
from coxveil_core.analyses.cox.statistics.derivatives import BENDS, DERIVATIVES, Beta, Nudged, bends_layout
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import WIDEST, Sums, Widening
from coxveil_core.numerics.algebra import symmetric, upper
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.numerics.newton import Point

_NUDGE = 1e-6
"""On the scale of the linear predictor."""


@dataclass(frozen=True)
class CoxPoint(Point):
    """Only a pooled fit has `baselines`."""

    baselines: tuple[Baseline, ...] = ()


class Stratified:
    def __init__(self, sums: Sums, inventory: Inventory) -> None:
        self._sum, self._inventory = Widening(sums), inventory

    def null(self) -> CoxPoint:
        reach, known = self._inventory.reach, self._inventory.null
        if known is not None:
            return CoxPoint(np.zeros(len(reach) - 1), known)
        return self._ask(np.zeros(len(reach) - 1), opening_bounds(self._inventory, reach), WIDEST)

    def evaluate(self, beta: Floats, near: CoxPoint, width: int) -> CoxPoint:
        return self._ask(beta, near.sums.next_bounds(), width)

    def evaluate_with_bends(self, beta: Floats, near: CoxPoint, width: int) -> CoxPoint:
        """A site passes over its rows once more for each term, which pays where rounds cost more than rows."""
        terms, sums, bounds = len(beta), near.sums, near.sums.next_bounds()
        layout = bends_layout(terms)
        nudges = _NUDGE * np.sqrt(sums.weight / np.where(sums.squares > 0, sums.squares, sums.weight))
        bounds = layout.pack(derivatives=bounds, changes=upper(Derivatives.of(bounds, terms).information))
        totals = layout.unpack(self._sum(BENDS, Nudged(beta, nudges), bounds, width))
        bends = np.array([symmetric(row, terms) for row in totals["changes"] / nudges[:, None]])
        return CoxPoint(beta, Derivatives.of(totals["derivatives"], terms), bends=bends)

    def _ask(self, beta: Floats, bounds: Floats, width: int) -> CoxPoint:
        total = self._sum(DERIVATIVES, Beta(beta), bounds, width)
        return CoxPoint(beta, Derivatives.of(total, len(beta)))


def opening_bounds(inventory: Inventory, reach: Floats) -> Floats:
    """For the derivatives at zero, from a bound on each centred column."""
    weight = inventory.events * inventory.heaviest
    return 4 * Derivatives.bounds(weight * (256 + reach[-1]), weight, weight * reach[:-1] ** 2).vector()
