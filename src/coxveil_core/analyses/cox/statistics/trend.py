"""A site's part of the test of proportional hazards: its derivatives, weighted by a function of time."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.likelihood import add_rows
from coxveil_core.analyses.cox.options import GRID_TRANSFORMS, Transform
from coxveil_core.analyses.cox.site_model import SiteModel, uses_grid
from coxveil_core.analyses.cox.statistics.risk_set_sums import At, site_risks
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Nothing, Statistic
from coxveil_core.numerics.algebra import triangle_length, upper
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.study.time_grid import TimeGrid


class Trend(Struct, frozen=True):
    """g(t) is the transform less its `mean` over events. For `km` and `rank`, `table` has it at each grid point."""

    at: At
    mean: float
    table: Floats


EVENT_TIMES_LAYOUT = Layout(total=(), undefined=())


def grid_counts_layout(points: int) -> Layout:
    return Layout(entered=points, stopped=points, died=points)


def trend_layout(terms: int) -> Layout:
    """The score and information weighted by g, and the information weighted by g²."""
    return Layout(score=terms, first=triangle_length(terms), second=triangle_length(terms))


def transformed(times: Floats, transform: Transform | None, grid: TimeGrid, table: Floats) -> Floats:
    if transform == "identity":
        return times
    if transform in GRID_TRANSFORMS:
        return table[grid.index(times)]
    if transform is None:
        # A table can pick out one time, and only a job that signed for a grid transform was allowed that.
        raise ValueError("this job does not test proportional hazards")
    return np.log(times)


def _event_times(site: SiteModel, _parameters: Nothing) -> Floats:
    totals = np.zeros(2)
    for part in site.strata:
        values = transformed(part.stop[part.event], site.options.zph, site.grid, np.empty(0))
        totals += values[np.isfinite(values)].sum(), np.count_nonzero(~np.isfinite(values))
    return EVENT_TIMES_LAYOUT.pack(total=totals[0], undefined=totals[1])


def _grid_counts(site: SiteModel, _parameters: Nothing) -> Floats:
    if not uses_grid(site.options):
        raise ValueError("the site's policy has not allowed this job sums on the time grid")
    grid, totals = site.grid, np.zeros((3, site.grid.points + 1))
    for part in site.strata:
        stop = grid.index(part.stop)
        entry = 0 * stop if part.start is None else np.minimum(grid.index(part.start) + 1, stop + ~part.event)
        totals += [np.bincount(points, minlength=grid.points + 1) for points in (entry, stop, stop[part.event])]
    entered, stopped, died = totals[:, :-1]
    return grid_counts_layout(grid.points).pack(entered=entered, stopped=stopped, died=died)


def _trend(site: SiteModel, trend: Trend) -> Floats:
    def g(times: Floats) -> Floats:
        return transformed(times, site.options.zph, site.grid, trend.table) - trend.mean

    first, second = _weighted(site, trend.at, g), _weighted(site, trend.at, lambda times: g(times) ** 2)
    return trend_layout(site.terms).pack(
        score=first.score, first=upper(first.information), second=upper(second.information)
    )


def _weighted(site: SiteModel, at: At, factor: Callable[[Floats], Floats]) -> Derivatives:
    """In a pooled fit the driver takes the risk-set means off the information."""
    if not site.options.pooled:
        return site.likelihood.derivatives(at.beta, factor)
    total = Derivatives.zero(site.terms)
    for shared, (risks, baseline) in zip(at.baselines, site_risks(site, at), strict=True):
        if risks is not None:
            factors = factor(shared.times)
            add_rows(total, risks, baseline.hazard.times(factors), risks.sets.event_weights * factors[risks.sets.when])
    return total


EVENT_TIMES: Statistic[SiteModel, Nothing] = Statistic("event-times", Nothing, _event_times)
GRID_COUNTS: Statistic[SiteModel, Nothing] = Statistic("grid-counts", Nothing, _grid_counts)
TREND: Statistic[SiteModel, Trend] = Statistic("trend", Trend, _trend)
