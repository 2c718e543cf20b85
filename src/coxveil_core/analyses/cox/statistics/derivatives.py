"""The log-likelihood and its derivatives, at a site that keeps baselines of its own."""

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Statistic
from coxveil_core.numerics.algebra import triangle_length, upper
from coxveil_core.numerics.derivatives import derivatives_layout

MOST_BENT_TERMS = 12


class Beta(Struct, frozen=True):
    beta: Floats


class Nudged(Struct, frozen=True):
    """A β, and a tiny change to each of its coefficients."""

    beta: Floats
    nudges: Floats


def bends_layout(terms: int) -> Layout:
    """A row of `changes` is what one nudge does to the information."""
    return Layout(derivatives=derivatives_layout(terms).length, changes=(terms, triangle_length(terms)))


def _bends(site: SiteModel, at: Nudged) -> Floats:
    if site.terms > MOST_BENT_TERMS:
        raise ValueError("the model has too many terms for third derivatives")
    here = site.likelihood.derivatives(at.beta)
    nearby = (site.likelihood.derivatives(at.beta + nudge) for nudge in np.diag(at.nudges))
    changes = [upper(there.information - here.information) for there in nearby]
    return bends_layout(site.terms).pack(derivatives=here.vector(), changes=changes)


DERIVATIVES: Statistic[SiteModel, Beta] = Statistic(
    "derivatives", Beta, lambda site, at: site.likelihood.derivatives(at.beta).vector()
)
BENDS: Statistic[SiteModel, Nudged] = Statistic("bends", Nudged, _bends)
