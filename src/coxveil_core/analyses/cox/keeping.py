"""Opens the baseline hazards of an exact fit, for its result to keep."""

from dataclasses import replace

import numpy as np

from coxveil_core.analyses.cox.baseline import BaselineHazard
from coxveil_core.analyses.cox.fitting import Fitting
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.pooled import Pooled
from coxveil_core.analyses.cox.statistics.baselines import (
    BASELINE_LENGTHS,
    BASELINES,
    BaselinesAt,
    baseline_points,
    point_layout,
)
from coxveil_core.analyses.cox.stratified import CoxPoint
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.statistic import Nothing
from coxveil_core.numerics.newton import Maximum

_EVERY_EVENT_TIME = (
    "This result keeps the baseline hazard at every event time, from which single patients' times and values can be "
    "worked out. For a model that you will share, keep it only at a few stated times."
)


def keep_baselines(sums: Sums, fitting: Fitting, fit: Maximum[CoxPoint]) -> list[BaselineHazard]:
    """One for each stratum with events. A pooled fit already holds its own, and the sites' take two rounds."""
    at, strata = BaselinesAt(fit.estimate, np.sqrt(fit.variance.diagonal()), []), fitting.model.strata
    if isinstance(pooled := fitting.method, Pooled):
        kept = []
        for stratum, times, last in zip(pooled.strata, pooled.times, fit.point.baselines, strict=True):
            # The estimate is one tiny step beyond the last round, so the baseline follows it to first order.
            moved = replace(last, shift=last.shift + last.event_means() @ (fit.estimate - fit.point.beta))
            points = baseline_points(moved, times, pooled.centre, at, fitting.options)
            kept.append(_baseline(None, strata[stratum], points, at.scale))
        return kept

    sites, width = sums.scope.sites, point_layout(len(at.beta)).length
    lengths = sums.counts(BASELINE_LENGTHS, Nothing(), len(sites) * len(strata)).reshape(len(sites), -1)
    if not (total := int(lengths.sum())):
        return []
    if total * width + FLAGS > sums.capacity:
        raise AnalysisError(f"The baselines would have {total:,} points. Give the times to keep them at, or fewer.")
    asked = BaselinesAt(at.beta, at.scale, lengths.sum(axis=1).tolist())
    opened = sums.exact(BASELINES, asked, total * width, width=WIDEST).reshape(total, width)
    parts = np.split(opened, np.cumsum(lengths[lengths > 0])[:-1])
    return [
        _baseline(sites[site], strata[stratum], points, at.scale)
        for (site, stratum), points in zip(np.argwhere(lengths), parts, strict=True)
    ]


def baseline_cautions(kept: list[BaselineHazard], options: CoxOptions) -> list[str]:
    if not kept:
        return ["No baseline hazard was kept, because the baseline site has no events."]
    return [] if options.times else [_EVERY_EVENT_TIME]


def _baseline(site: str | None, stratum: str, points: Floats, scale: Floats) -> BaselineHazard:
    column = {name: points[:, part] for name, part in point_layout(len(scale)).slices.items()}
    return BaselineHazard(
        site,
        stratum,
        time=column["time"].ravel().tolist(),
        log_hazard=[
            float(value) if started else None
            for (value,), (started,) in zip(column["log_hazard"], column["started"], strict=True)
        ],
        variance=column["variance"].ravel().tolist(),
        mean=(column["mean"] / np.where(scale > 0, scale, np.inf)).tolist(),
    )
