"""The sandwich estimator's filling: the sum over clusters of the outer products of score residuals."""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.cox.algebra import symmetric, upper
from coxveil_core.analyses.cox.hazard import Baseline, scaled
from coxveil_core.analyses.cox.newton import Point
from coxveil_core.analyses.cox.pooled import At, site_risks
from coxveil_core.analyses.cox.risk_sets import Risks
from coxveil_core.analyses.cox.site import Site
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Floats


class Residuals(Struct, frozen=True):
    """The robust score test needs the residuals at zero as well as at the estimate."""

    null: At
    fitted: At


def fillings(sums: Sums, parameters: Residuals, null: Point, fitted: Point, heaviest: float) -> tuple[Floats, Floats]:
    """At zero, and at the estimate."""
    roots = [np.sqrt(np.where(point.sums.squares > 0, point.sums.squares, 1.0)) for point in (null, fitted)]
    bounds = np.concatenate([upper(np.outer(some, some)) for some in roots]) * heaviest * 2**10
    at_null, at_fit = np.split(sums.exact(RESIDUALS, parameters, len(bounds), bounds=bounds, width=3), 2)
    return symmetric(at_null, len(null.beta)), symmetric(at_fit, len(null.beta))


def _filling(site: Site, at: At) -> Floats:
    filling, by_cluster = np.zeros((site.terms, site.terms)), np.zeros((site.terms, site.clusters))
    for risks, baseline in _baselines(site, at):
        residuals, cluster = _score_residuals(risks, baseline), risks.sets.stratum.cluster
        if cluster is None:
            filling += residuals.T @ residuals
        else:
            for total, column in zip(by_cluster, residuals.T, strict=True):
                np.add.at(total, cluster, column)
    return upper(filling + by_cluster @ by_cluster.T)


def _baselines(site: Site, at: At) -> Iterator[tuple[Risks, Baseline]]:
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


RESIDUALS: Statistic[Site, Residuals] = Statistic(
    "residuals", Residuals, lambda site, at: np.concatenate([_filling(site, at.null), _filling(site, at.fitted)])
)
