"""The sum over a site's clusters of the outer products of score residuals."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.hazard import Baseline, scaled
from coxveil_core.analyses.cox.risk_sets import Risks
from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.analyses.cox.statistics.risk_set_sums import At, site_risks
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Statistic
from coxveil_core.numerics.algebra import triangle_length, upper


class Residuals(Struct, frozen=True):
    """The robust score test needs the residuals at zero as well as at the estimate."""

    null: At
    fitted: At


def residuals_layout(terms: int) -> Layout:
    return Layout(null=triangle_length(terms), fitted=triangle_length(terms))


def _fillings(site: SiteModel, at: Residuals) -> Floats:
    return residuals_layout(site.terms).pack(
        null=upper(filling_at(site, at.null)), fitted=upper(filling_at(site, at.fitted))
    )


def filling_at(site: SiteModel, at: At) -> Floats:
    filling, by_cluster = np.zeros((site.terms, site.terms)), np.zeros((site.terms, site.clusters))
    for risks, baseline in _baselines(site, at):
        residuals, cluster = _score_residuals(risks, baseline), risks.sets.stratum.cluster
        if cluster is None:
            filling += residuals.T @ residuals
        else:
            for total, column in zip(by_cluster, residuals.T, strict=True):
                np.add.at(total, cluster, column)
    return filling + by_cluster @ by_cluster.T


def _baselines(site: SiteModel, at: At) -> Iterator[tuple[Risks, Baseline]]:
    if site.options.pooled:
        return ((risks, baseline) for risks, baseline in site_risks(site, at) if risks is not None)
    return site.likelihood.baselines(at.beta)


def _score_residuals(risks: Risks, baseline: Baseline) -> Floats:
    """w·∫(x − x̄) dM for each row, where M is its martingale residual."""
    sets, x, hazard = risks.sets, risks.sets.stratum.x, baseline.hazard
    residuals = risks.faced(baseline.jump_means(), baseline.spared_means())
    residuals -= scaled(x, risks.faced(hazard.jump, hazard.spared))
    residuals[sets.event_rows] += scaled(x[sets.event_rows] - baseline.event_means()[sets.when], sets.event_weights)
    return residuals


RESIDUALS: Statistic[SiteModel, Residuals] = Statistic("residuals", Residuals, _fillings)
