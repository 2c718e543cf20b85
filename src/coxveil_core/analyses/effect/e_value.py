"""How strong an unmeasured confounder must be to explain a hazard ratio away (VanderWeele and Ding, 2017)."""

import math

from coxveil_core.analyses.effect.result import EValue

RARE = 0.15
"""The share of patients with an event below which a hazard ratio stands for a risk ratio."""
_FARTHEST = 30.0


def e_value(estimate: float, low: float | None, high: float | None, event_share: float) -> EValue:
    """From a log hazard ratio and its interval."""
    rare = event_share < RARE
    nearer = None if low is None or high is None else min(max(0.0, low), high)
    return EValue(_of(estimate, rare), None if nearer is None else _of(nearer, rare), rare)


def _of(log_ratio: float, rare: bool) -> float:
    ratio = math.exp(min(abs(log_ratio), _FARTHEST))
    if not rare:
        ratio = (1 - 0.5 ** math.sqrt(ratio)) / (1 - 0.5 ** math.sqrt(1 / ratio))
    return ratio + math.sqrt(ratio * (ratio - 1))
