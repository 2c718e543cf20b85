"""What a lasso needs beyond the derivatives: each term's weighted deviation, and the deviance along a path."""

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.analyses.cox.statistics.inventory import Centre
from coxveil_core.arrays import Floats
from coxveil_core.kernel.statistic import Statistic
from coxveil_core.numerics.moments import moments


class Betas(Struct, frozen=True):
    """One β in each row."""

    betas: Floats


def _weighted_moments(site: SiteModel, at: Centre) -> Floats:
    total = moments(np.empty((0, site.terms)), None, np.zeros(site.terms))
    for part in site.strata:
        total += moments(part.x, part.weights, (at.centre - part.centre)[:-1])
    return total


WEIGHTED_MOMENTS: Statistic[SiteModel, Centre] = Statistic("weighted-moments", Centre, _weighted_moments)
DEVIANCES: Statistic[SiteModel, Betas] = Statistic(
    "deviances", Betas, lambda site, at: site.likelihood.deviances(at.betas)
)
