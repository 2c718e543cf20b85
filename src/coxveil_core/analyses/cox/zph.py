"""The test of proportional hazards in R's `cox.zph`: a score test for adding x·g(t) to the model."""

import numpy as np

from coxveil_core.analyses.cox.options import GRID_TRANSFORMS, Transform
from coxveil_core.analyses.cox.result import ProportionalHazards, TermTest
from coxveil_core.analyses.cox.statistics.risk_set_sums import At
from coxveil_core.analyses.cox.statistics.trend import (
    EVENT_TIMES,
    EVENT_TIMES_LAYOUT,
    GRID_COUNTS,
    TREND,
    Trend,
    grid_counts_layout,
    transformed,
    trend_layout,
)
from coxveil_core.analyses.cox.stratified import CoxPoint
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.statistic import Nothing
from coxveil_core.numerics.algebra import independent, quadratic_form, symmetric, upper
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.numerics.inference import ChiSquared, chi_squared
from coxveil_core.numerics.newton import Maximum
from coxveil_core.study.model import Model
from coxveil_core.study.time_grid import TimeGrid

_LOG_RANGE = 64.0


def check_proportional_hazards(
    sums: Sums, model: Model, transform: Transform, at: At, fit: Maximum[CoxPoint], penalty: Floats, events: int
) -> ProportionalHazards | None:
    """None if the transform is undefined, as the logarithm is for an event at time zero."""
    grid, terms, fitted = TimeGrid(model.time), len(model.terms), fit.point.sums
    if transform in GRID_TRANSFORMS:
        table, mean = _tabulate(sums, grid, transform, events)
        largest = max(float(table.max()), 1.0)
    else:
        largest = model.time.max if transform == "identity" else _LOG_RANGE
        bounds = events * EVENT_TIMES_LAYOUT.pack(total=largest, undefined=1.0)
        total, undefined = EVENT_TIMES_LAYOUT.unpack(sums.exact(EVENT_TIMES, Nothing(), 2, bounds=bounds)).values()
        if undefined:
            return None
        table, mean = np.empty(0), float(total) / events
    limit = Derivatives.bounds(0.0, fitted.weight, np.where(fitted.squares > 0, fitted.squares, 1.0))
    layout, most = trend_layout(terms), upper(limit.information)
    bounds = 4 * largest * layout.pack(score=limit.score, first=most, second=largest * most)
    totals = layout.unpack(sums.exact(TREND, Trend(at, mean, table), layout.length, bounds=bounds, width=3))
    score, first, second = totals["score"], symmetric(totals["first"], terms), symmetric(totals["second"], terms)
    for shared, baseline in zip(at.baselines, fit.point.baselines, strict=True):
        g, everywhere = transformed(shared.times, transform, grid, table) - mean, slice(0, len(shared.times))
        first -= baseline.hazard.times(g).outer_means(everywhere, baseline.sums, baseline.dying_sums)
        second -= baseline.hazard.times(g * g).outer_means(everywhere, baseline.sums, baseline.dying_sums)

    ridge = np.diag(penalty)
    information = np.block([[fitted.information + ridge, first], [first, second + ridge]])
    shares = 1 - penalty * fit.variance.diagonal()

    def test(columns: Ints) -> ChiSquared:
        kept = independent(information, information.diagonal(), np.concatenate([fit.free, columns + terms]))
        scores = np.concatenate([np.zeros(terms), score])[kept]
        return chi_squared(
            quadratic_form(scores, information[np.ix_(kept, kept)]), shares[kept[kept >= terms] - terms].sum()
        )

    assign = np.array(model.assign)[fit.free]
    rows = [TermTest(model.labels[label], test(fit.free[assign == label])) for label in np.unique(assign)]
    rounding = grid.rounds_up_to if transform in GRID_TRANSFORMS else None
    return ProportionalHazards(transform, rows, test(fit.free), rounding)


def _tabulate(sums: Sums, grid: TimeGrid, transform: Transform, events: int) -> tuple[Floats, float]:
    """Over all rows of all sites and strata, unweighted, as R has it."""
    layout = grid_counts_layout(grid.points)
    entered, stopped, died = layout.unpack(sums.counts(GRID_COUNTS, Nothing(), layout.length).astype(float)).values()
    earlier = np.cumsum(stopped) - stopped
    if transform == "rank":
        table = earlier + (stopped + 1) / 2
    else:
        survival = np.cumprod(1 - died / np.maximum(np.cumsum(entered) - earlier, 1))
        table = 1 - np.append(1.0, survival[:-1])
    return table, float(table @ died) / events
