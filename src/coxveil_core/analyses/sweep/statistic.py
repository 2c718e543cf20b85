"""A site's half of the sweep: its negative log-likelihood."""

from msgspec import Struct

from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.arrays import Floats
from coxveil_core.kernel.statistic import Statistic


class Trial(Struct, frozen=True):
    beta: Floats


NEGATIVE_LOGLIK: Statistic[SiteModel, Trial] = Statistic(
    "negative-loglik", Trial, lambda site, at: -site.likelihood.logliks(at.beta[None])
)
