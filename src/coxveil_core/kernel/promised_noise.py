"""Holds the aggregator to the σ that an unprotected job names. That noise proves nothing, but sites approved it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from coxveil_core.kernel.mechanisms import Approximate, Exact, Mechanism
from coxveil_core.kernel.statistic import Needs


def adds_one_of(sigmas: Sequence[float], sites: int) -> Callable[[Mechanism], bool]:
    """For `Needs.accepts`: whether all the sites' noise together has one of these deviations."""
    return lambda mechanism: (
        isinstance(mechanism, Exact | Approximate)
        and any(mechanism.sigma == sigma / math.sqrt(sites) for sigma in sigmas)
    )


@dataclass(frozen=True)
class NoisyNeeds(Needs):
    """Those of a job that promises noise, but sets out from a few sums that have none."""

    noiseless: Mapping[str, int] = field(default_factory=dict)
    """The statistics that may be asked for without noise, and how often."""
