"""Many small sites share one baseline. The noise would hide their own, and every site would pay to send them all."""

from dataclasses import dataclass

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.private.piecewise import Frame, Hazard
from coxveil_core.analyses.cox.private.sizing import Signal
from coxveil_core.analyses.cox.private.statistics import SPREAD, SpreadAt
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import gaussian_blocks
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.rowwise import Axes

_MANY_SITES = 20
_FEWEST_EVENTS = 4.0
"""In units of the noise on a count. With fewer, nine tenths of a site's baseline would come from the others anyway."""
_SIZES_SHARE, _CLEAR_OF_NOISE = 0.02, 4.0
_MOST_CENTRES = 2000
"""Values that the large sites' centres may add to every patient's vector."""


@dataclass(frozen=True)
class Merger:
    """All of the `sites` share their baselines, except those `apart`. `share` is the part of the patients who do."""

    sites: int
    apart: tuple[int, ...]
    share: float

    def by_site(self, frame: Frame, hazard: Hazard, events: Floats) -> tuple[Frame, Hazard, Floats]:
        """The same model with a group for each site and stratum. Shared events are divided evenly."""
        strata, baseline = frame.strata // (1 + len(self.apart)), np.zeros(self.sites, np.int64)
        baseline[list(self.apart)] = 1 + np.arange(len(self.apart))
        groups = (baseline[:, None] * strata + np.arange(strata)).ravel()
        return (
            structs.replace(frame, strata=strata, pooled=False, apart=(), centres=frame.centres[groups]),
            structs.replace(hazard, log_rates=hazard.log_rates[groups]),
            events[groups] / np.bincount(groups)[groups, None],
        )


def merge_small_sites(sums: Sums, signal: Signal, strata: int, rho: float) -> Merger | None:
    """If the average site is too small for a baseline of its own, one round finds those that are not."""
    sites, terms, fewest = len(sums.scope.sites), signal.terms, _FEWEST_EVENTS * signal.noise
    if sites < _MANY_SITES or signal.cases / sites > fewest:
        return None
    # On axes of no length every patient is at the origin, and the spread's count is all that remains.
    at = SpreadAt(Axes(np.zeros(terms), np.ones(terms), np.zeros((terms, terms))), leverage=1.0, count_gain=1.0)
    released = gaussian_blocks(sums, SPREAD, at, clip=1, rho=_SIZES_SHARE * rho, own_from="count")
    sizes = released["count"]
    apart = np.flatnonzero(sizes > max(_CLEAR_OF_NOISE * released.sd, fewest / signal.event_share))
    if len(apart) == sites or len(apart) * strata * terms > _MOST_CENTRES:
        return None
    return Merger(sites, tuple(apart.tolist()), max(0.0, 1 - float(sizes[apart].sum()) / signal.patients))
