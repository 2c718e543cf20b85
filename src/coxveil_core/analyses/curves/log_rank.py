"""The log-rank test, as R's survdiff computes it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.curves.estimator import ratio
from coxveil_core.analyses.curves.result import LogRank
from coxveil_core.arrays import Floats
from coxveil_core.numerics.inference import chi_squared


@dataclass(frozen=True)
class Score:
    """Events by group, and the covariance of observed less expected."""

    observed: Floats
    expected: Floats
    covariance: Floats


def score(at_risk: Floats, events: Floats) -> Score:
    """One stratum. Both arguments have a row for each group and a column for each time."""
    everyone, all_events = at_risk.sum(axis=0), events.sum(axis=0)
    shares = ratio(at_risk, everyone)
    spread = np.maximum(all_events * ratio(everyone - all_events, everyone - 1), 0)
    covariance = np.diag(shares @ spread) - (shares * spread) @ shares.T
    return Score(events.sum(axis=1), shares @ all_events, covariance)


def log_rank(cause: str | None, groups: Sequence[str], strata: Sequence[Score]) -> LogRank:
    """A group that is never at risk beside another at an event takes no degree of freedom."""
    observed = np.sum([stratum.observed for stratum in strata], axis=0)
    expected = np.sum([stratum.expected for stratum in strata], axis=0)
    variances, axes = np.linalg.eigh(np.sum([stratum.covariance for stratum in strata], axis=0))
    informative = variances > 1e-11 * max(variances.max(), 1.0)
    statistic = (((observed - expected) @ axes[:, informative]) ** 2 / variances[informative]).sum()
    return LogRank(cause, list(groups), observed.tolist(), expected.tolist(), chi_squared(statistic, informative.sum()))
