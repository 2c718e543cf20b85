"""The baseline hazards that a result keeps. Each site that the job names fills its own slots."""

import numpy as np
from msgspec import Struct

from coxveil_core import limits
from coxveil_core.analyses.cox.baseline import TIME_TOLERANCE
from coxveil_core.analyses.cox.hazard import Baseline, scaled
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.risk_sets import running_sums
from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Nothing, Statistic

_FEW_TIMES = 24


class BaselinesAt(Struct, frozen=True):
    """Means are multiplied by `scale`, which frees them of their units. `points` counts each site's times."""

    beta: Floats
    scale: Floats
    points: list[int]


def point_layout(terms: int) -> Layout:
    return Layout(time=(), started=(), log_hazard=(), variance=(), mean=terms)


def baseline_sites(sites: tuple[str, ...], options: CoxOptions) -> tuple[str, ...]:
    """Those whose own baselines a result keeps."""
    if options.pooled or not options.baseline:
        return ()
    return sites if options.baseline_site is None else (options.baseline_site,)


def keeps_each_time(options: CoxOptions) -> bool:
    """The steps of so fine a baseline are the risk set's sums at single events, as those of a pooled fit are."""
    return options.baseline and not 0 < len(set(options.times)) <= _FEW_TIMES


def baseline_points(baseline: Baseline, times: Floats, centre: Floats, at: BaselinesAt, options: CoxOptions) -> Floats:
    """A row for each time that is kept. `times` are those of the events, latest first."""
    hazard, least = baseline.hazard, baseline.shift.min()
    wanted = np.unique(options.times) if options.times else times[::-1]
    passed = np.searchsorted(times[::-1], wanted * (1 + TIME_TOLERANCE), "right") if options.times else slice(1, None)
    risk = np.exp(least - baseline.shift)
    steps = hazard.jump * risk, hazard.squared * risk**2, scaled(baseline.jump_means(), risk)
    total, squares, sums = (running_sums(step[::-1])[passed] for step in steps)
    started = total > 1e-150
    total = np.where(started, total, 1.0)
    return point_layout(len(at.beta)).pack_rows(
        len(wanted),
        time=wanted,
        started=started,
        log_hazard=started * (np.log(total) - least - centre[:-1] @ at.beta - centre[-1]),
        variance=started * squares / total**2,
        mean=scaled(scaled(sums, 1 / total) + centre[:-1], started.astype(np.float64)) * at.scale,
    )


def _lengths(site: SiteModel, _parameters: Nothing) -> Floats:
    lengths = np.zeros((len(site.sites), len(site.model.strata)))
    for part in site.strata if site.name in baseline_sites(site.sites, site.options) else ():
        if part.event.any():
            lengths[site.sites.index(site.name), part.index] = len(set(site.options.times) or part.event_times())
    return lengths.ravel()


def _baselines(site: SiteModel, at: BaselinesAt) -> Floats:
    width = point_layout(site.terms).length
    points = np.zeros((min(sum(at.points), limits.SLOTS // width), width))
    first = sum(at.points[: site.sites.index(site.name)])
    if site.name in baseline_sites(site.sites, site.options):
        for risks, baseline in site.likelihood.baselines(at.beta):
            part = risks.sets.stratum
            own = baseline_points(baseline, part.event_times(), part.centre, at, site.options)
            points[first : (first := first + len(own))] = own
    return points.ravel()


BASELINE_LENGTHS: Statistic[SiteModel, Nothing] = Statistic("baseline-lengths", Nothing, _lengths)
BASELINES: Statistic[SiteModel, BaselinesAt] = Statistic("baselines", BaselinesAt, _baselines)
