"""A site's half of the sampler with noise of a chosen size: each chain's log partial-likelihood ratio."""

from msgspec import Struct

from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.arrays import Floats
from coxveil_core.kernel.statistic import Statistic


class Pairs(Struct, frozen=True):
    """A row of coefficients for each chain."""

    current: Floats
    proposed: Floats


RATIOS: Statistic[SiteModel, Pairs] = Statistic(
    "ratios", Pairs, lambda site, at: site.likelihood.logliks(at.proposed) - site.likelihood.logliks(at.current)
)
