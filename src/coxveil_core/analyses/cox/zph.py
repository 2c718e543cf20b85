"""The test of proportional hazards in R's `cox.zph`: a score test for adding x·g(t) to the model."""

from collections.abc import Callable

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.cox.algebra import independent, quadratic_form, symmetric, upper
from coxveil_core.analyses.cox.likelihood import Derivatives
from coxveil_core.analyses.cox.newton import Maximum
from coxveil_core.analyses.cox.options import GRID_TRANSFORMS, Transform
from coxveil_core.analyses.cox.pooled import At, site_risks
from coxveil_core.analyses.cox.result import ProportionalHazards, TermTest
from coxveil_core.analyses.cox.site import Site, uses_grid
from coxveil_core.analyses.cox.survey import Nothing, counts
from coxveil_core.analyses.inference import ChiSquared, chi_squared
from coxveil_core.analyses.sums import Sums
from coxveil_core.analyses.time_grid import TimeGrid
from coxveil_core.arrays import Floats, Ints
from coxveil_core.study.model import Model

_LOG_RANGE = 64.0


class Trend(Struct, frozen=True):
    """g(t) is the transform less its `mean` over events. For `km` and `rank`, `table` has it at each grid point."""

    at: At
    mean: float
    table: Floats


def check_proportional_hazards(
    sums: Sums, model: Model, transform: Transform, at: At, fit: Maximum, penalty: Floats, events: int
) -> ProportionalHazards | None:
    """None if the transform is undefined, as the logarithm is for an event at time zero."""
    grid, terms, fitted = TimeGrid(model.time), len(model.terms), fit.point.sums
    if transform in GRID_TRANSFORMS:
        table, mean = _tabulate(sums, grid, transform, events)
        largest = max(float(table.max()), 1.0)
    else:
        largest = model.time.max if transform == "identity" else _LOG_RANGE
        total, undefined = sums.exact(EVENT_TIMES, Nothing(), 2, bounds=events * np.array([largest, 1.0]))
        if undefined:
            return None
        table, mean = np.empty(0), float(total) / events
    limit = Derivatives.bounds(0.0, fitted.weight, np.where(fitted.squares > 0, fitted.squares, 1.0))
    bounds = 4 * largest * _vector(limit.score, limit.information, largest * limit.information)
    total = sums.exact(TREND, Trend(at, mean, table), len(bounds), bounds=bounds, width=3)
    score = total[:terms]
    first, second = (symmetric(part, terms) for part in np.split(total[terms:], 2))
    for shared, baseline in zip(at.baselines, fit.point.baselines, strict=True):
        g, everywhere = _transformed(shared.times, transform, grid, table) - mean, slice(0, len(shared.times))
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
    entered, stopped, died = counts(sums, GRID_COUNTS, Nothing(), 3 * grid.points).reshape(3, -1)
    earlier = np.cumsum(stopped) - stopped
    if transform == "rank":
        table = earlier + (stopped + 1) / 2
    else:
        survival = np.cumprod(1 - died / np.maximum(np.cumsum(entered) - earlier, 1))
        table = 1 - np.append(1.0, survival[:-1])
    return table, float(table @ died) / events


def _transformed(times: Floats, transform: Transform | None, grid: TimeGrid, table: Floats) -> Floats:
    if transform == "identity":
        return times
    return np.log(times) if transform == "log" else table[grid.index(times)]


def _vector(score: Floats, first: Floats, second: Floats) -> Floats:
    return np.concatenate([score, upper(first), upper(second)])


def _event_times(site: Site, _parameters: Nothing) -> Floats:
    totals = np.zeros(2)
    for part in site.strata:
        values = _transformed(part.stop[part.event], site.options.zph, site.grid, np.empty(0))
        totals += values[np.isfinite(values)].sum(), np.count_nonzero(~np.isfinite(values))
    return totals


def _grid_counts(site: Site, _parameters: Nothing) -> Floats:
    if not uses_grid(site.options):
        raise ValueError("the site's policy has not allowed this job sums on the time grid")
    grid, totals = site.grid, np.zeros((3, site.grid.points + 1))
    for part in site.strata:
        stop = grid.index(part.stop)
        entry = 0 * stop if part.start is None else np.minimum(grid.index(part.start) + 1, stop + ~part.event)
        totals += [np.bincount(points, minlength=grid.points + 1) for points in (entry, stop, stop[part.event])]
    return totals[:, :-1].ravel()


def _trend(site: Site, trend: Trend) -> Floats:
    def g(times: Floats) -> Floats:
        return _transformed(times, site.options.zph, site.grid, trend.table) - trend.mean

    first, second = _weighted(site, trend.at, g), _weighted(site, trend.at, lambda times: g(times) ** 2)
    return _vector(first.score, first.information, second.information)


def _weighted(site: Site, at: At, factor: Callable[[Floats], Floats]) -> Derivatives:
    """In a pooled fit the driver takes the risk-set means off the information."""
    if not site.options.pooled:
        return site.likelihood.derivatives(at.beta, factor)
    total = Derivatives.zero(site.terms)
    for shared, (risks, baseline) in zip(at.baselines, site_risks(site, at), strict=True):
        if risks is not None:
            factors = factor(shared.times)
            hazard = baseline.hazard.times(factors)
            total.add_rows(risks, hazard.jump, hazard.spared, risks.sets.event_weights * factors[risks.sets.when])
    return total


EVENT_TIMES: Statistic[Site, Nothing] = Statistic("event-times", Nothing, _event_times)
GRID_COUNTS: Statistic[Site, Nothing] = Statistic("grid-counts", Nothing, _grid_counts)
TREND: Statistic[Site, Trend] = Statistic("trend", Trend, _trend)
