"""Harrell's C over the pairs within a site and stratum, with the infinitesimal jackknife error that R reports."""

import math

from coxveil_core.analyses.cox.inventory import Inventory
from coxveil_core.analyses.cox.result import Concordance
from coxveil_core.analyses.cox.statistics.derivatives import Beta
from coxveil_core.analyses.cox.statistics.pairs import PAIRS, PAIRS_LAYOUT
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import WIDEST, Sums


def concordance(sums: Sums, beta: Floats, inventory: Inventory) -> Concordance:
    most = (inventory.rows * inventory.heaviest) ** 2
    bounds = PAIRS_LAYOUT.pack(counts=most, moments=4 * most**2)
    totals = PAIRS_LAYOUT.unpack(sums.exact(PAIRS, Beta(beta), len(bounds), bounds=bounds, width=WIDEST))
    (concordant, discordant, tied), moments = totals["counts"].tolist(), totals["moments"].tolist()
    pairs = concordant + discordant + tied
    if pairs <= 0:
        return Concordance(None, None, 0.0, 0.0, 0.0)
    somers = (concordant - discordant) / pairs
    squares = moments[0] - 2 * somers * moments[1] + somers**2 * moments[2]
    return Concordance((somers + 1) / 2, math.sqrt(max(squares, 0.0)) / pairs / 2, concordant, discordant, tied)
