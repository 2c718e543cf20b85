"""A site's fit of its own rows, in slots that only it fills. The search is local, so it takes one round."""

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.analyses.cox.statistics.residuals import filling_at
from coxveil_core.analyses.cox.statistics.risk_set_sums import At
from coxveil_core.arrays import Floats
from coxveil_core.errors import NotEvaluableError
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Statistic
from coxveil_core.numerics.estimable import comparable_estimates
from coxveil_core.numerics.newton import Point, maximise


class OwnFit(Struct, frozen=True):
    """`free` are the terms that the whole cohort can estimate."""

    free: list[int]
    robust: bool


def own_fit_layout(sites: int, terms: int) -> Layout:
    """An estimate travels as its z and the logarithm of its error, which fit one grid at any scale of the term."""
    return Layout(patients=sites, events=sites, known=(sites, terms), z=(sites, terms), log_se=(sites, terms))


def _own_fit(site: SiteModel, asked: OwnFit) -> Floats:
    layout = own_fit_layout(len(site.sites), site.terms)
    values, place = np.zeros(layout.length), site.sites.index(site.name)
    blocks = layout.unpack(values)
    blocks["patients"][place], blocks["events"][place] = site.census.patients, site.events
    if site.events:
        estimates, variances = _estimates(site, asked)
        known = np.isfinite(estimates) & (variances > 0) & np.isfinite(variances)
        se = np.sqrt(variances[known])
        blocks["known"][place] = known
        blocks["z"][place, known], blocks["log_se"][place, known] = estimates[known] / se, np.log(se)
    return values


def _estimates(site: SiteModel, asked: OwnFit) -> tuple[Floats, Floats]:
    def evaluate(beta: Floats, _near: Point, _width: int) -> Point:
        sums = site.likelihood.derivatives(beta)
        if not np.isfinite(sums.vector()).all():
            raise NotEvaluableError("The likelihood overflows here.")
        return Point(beta, sums)

    zero, free = np.zeros(site.terms), np.unique(np.array(asked.free, np.int64))
    null = Point(zero, site.likelihood.derivatives(zero))
    best = maximise(evaluate, null, free, zero, site.events, lambda _text: None)
    covariance = best.variance
    if asked.robust:
        covariance = covariance @ filling_at(site, At(best.point.beta)) @ covariance
        # One cluster's residuals sum to zero at its own estimate, which would pass for a tiny error.
        covariance[:, covariance.diagonal() < 1e-9 * best.variance.diagonal() * null.sums.weight / site.events] = 0
    return comparable_estimates(best, null.sums, free), covariance.diagonal()


OWN_FIT: Statistic[SiteModel, OwnFit] = Statistic("own-fit", OwnFit, _own_fit)
