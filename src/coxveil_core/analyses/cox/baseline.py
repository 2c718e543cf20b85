"""The baseline hazard that a result keeps, and the cumulative hazards that follow from it with no site's help."""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from coxveil_core.arrays import Floats
from coxveil_core.numerics.inference import normal_quantile

TIME_TOLERANCE = 1e-12
"""36 steps of a twelfth may come to just over 3, and the events there must count at 3."""
_LARGEST_LOG = 100.0


class BaselineHazard(Struct, frozen=True):
    """A stratum's cumulative hazard at each `time`. `site` is None for the pooled baseline.

    For terms x, its log is `log_hazard` + x·β + offset, with the variance `variance` + (x − `mean`)ᵀΣ(x − `mean`).
    `log_hazard` is None before the first event. Logarithms keep it in range however far the terms lie from zero.
    """

    site: str | None
    stratum: str
    time: list[float]
    log_hazard: list[float | None]
    variance: list[float]
    mean: list[list[float]]


def cumulative_hazards(
    pieces: Sequence[tuple[BaselineHazard, Floats]], offset: Floats, beta: Floats, covariance: Floats, times: Floats
) -> tuple[Floats, Floats]:
    """With their standard errors, by row and time. Each piece adds its baseline's hazard at the rows' terms."""
    hazard, variance = np.zeros((2, len(offset), len(times)))
    risks = [x @ beta + offset for _, x in pieces]
    places = [np.searchsorted(kept.time, times + np.abs(times) * TIME_TOLERANCE, "right") - 1 for kept, _ in pieces]
    for column in range(len(times)):
        gradient = np.zeros((len(offset), len(beta)))
        for (kept, x), risk, place in zip(pieces, risks, places, strict=True):
            if (at := place[column]) >= 0 and (log_hazard := kept.log_hazard[at]) is not None:
                part = np.exp(np.minimum(risk + log_hazard, _LARGEST_LOG))
                hazard[:, column] += part
                variance[:, column] += part**2 * kept.variance[at]
                gradient += part[:, None] * (x - kept.mean[at])
        variance[:, column] += ((gradient @ covariance) * gradient).sum(axis=1)
    return hazard, np.sqrt(np.maximum(variance, 0.0))


def survival_columns(hazard: Floats, se: Floats, level: float, *, log_log: bool = False) -> list[Floats]:
    """Survival, its standard error and its interval: on the log scale, as R's `survfit` has it, or else log-log."""
    survival, margin = np.exp(-hazard), normal_quantile(level) * se
    if log_log:
        factor = np.exp(np.minimum(margin / np.maximum(hazard, 1e-300), _LARGEST_LOG))
        return [survival, survival * se, np.exp(-hazard * factor), np.exp(-hazard / factor)]
    return [survival, survival * se, np.exp(-hazard - margin), np.exp(np.minimum(margin - hazard, 0.0))]
