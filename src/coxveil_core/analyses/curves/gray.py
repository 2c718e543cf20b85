"""Gray's test that groups share one cumulative incidence (Annals of Statistics 16:1141, 1988), with ρ = 0."""

import numpy as np

from coxveil_core.analyses.curves.estimator import ratio
from coxveil_core.analyses.curves.log_rank import Score
from coxveil_core.arrays import Floats


def score(at_risk: Floats, failures: Floats, cause: int) -> Score:
    """One stratum, by group, time and cause. The variance has the corrections for ties that R's `cuminc` has."""
    times = failures.any(axis=(0, 2))
    at_risk, events, exits = at_risk[:, times], failures[:, times, cause], failures[:, times].sum(axis=2)
    competing, all_events = exits - events, events.sum(axis=0)
    survival = np.cumprod(1 - ratio(exits, at_risk), axis=1).astype(np.float64)
    earlier = _before(survival, 1.0)
    uncensored = ratio(at_risk, earlier)  # how many would still be followed if none had failed
    spared = uncensored * (1 - _before(np.cumsum(ratio(events, uncensored), axis=1), 0.0))
    expected = ratio(spared, spared.sum(axis=0)) @ all_events

    everyone = uncensored.sum(axis=0)
    jumps = ratio(all_events, everyone)
    free = 1 - np.cumsum(jumps)
    hazard, shares = ratio(jumps, _before(free, 1.0)), ratio(uncensored, everyone)
    odds = ratio(free, survival)
    own = (1 - ratio(all_events - 1, everyone * earlier - 1)) * ratio(jumps, uncensored)
    other = (1 - ratio(competing - 1, at_risk - 1)) * ratio(competing, uncensored**2)
    covariance = np.zeros((len(at_risk), len(at_risk)))
    for group, unit in enumerate(np.eye(len(at_risk))):
        # How a failure in this group moves each group's score: at once, and through the risk sets of later times.
        now = (unit[:, None] - shares) * uncensored[group]
        later = (now @ hazard)[:, None] - np.cumsum(now * hazard, axis=1)
        by_event, by_competitor = now + (1 - odds[group]) * later, odds[group] * later
        covariance += (by_event * own[group]) @ by_event.T + (by_competitor * other[group]) @ by_competitor.T
    return Score(events.sum(axis=1), expected, covariance)


def _before(values: Floats, start: float) -> Floats:
    """A step function just before each time."""
    return np.insert(values, 0, start, axis=-1)[..., :-1]
