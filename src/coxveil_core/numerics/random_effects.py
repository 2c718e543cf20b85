"""DerSimonian and Laird's (1986) summary of one coefficient over several sites' own estimates."""

import numpy as np
from msgspec import Struct

from coxveil_core.arrays import Floats
from coxveil_core.numerics.inference import Coefficient, chi_squared, coefficients


class Heterogeneity(Struct, frozen=True):
    """The random-effects estimate, and Cochran's `q` with its p-value. All are None without two sites' estimates.

    `tau2` is the variance between sites, and `i2` its share of all variation. `by_site` follows the study's sites.
    """

    term: str
    by_site: list[Coefficient]
    df: int
    q: float | None = None
    q_p: float | None = None
    tau2: float | None = None
    i2: float | None = None
    estimate: float | None = None
    se: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    p: float | None = None


def random_effects(term: str, estimates: Floats, variances: Floats, level: float) -> Heterogeneity:
    """A site whose estimate is NaN is left out."""
    by_site = coefficients([term] * len(estimates), estimates, np.diag(variances), level)
    known = np.isfinite(estimates)
    estimates, variances, df = estimates[known], variances[known], int(known.sum()) - 1
    if df < 1:
        return Heterogeneity(term, by_site, 0)
    weights = 1 / variances
    q = float(weights @ (estimates - np.average(estimates, weights=weights)) ** 2)
    excess = max(q - df, 0.0)
    tau2 = excess / float(weights.sum() - weights @ weights / weights.sum())
    weights = 1 / (variances + tau2)
    mean = np.array([np.average(estimates, weights=weights)])
    (row,) = coefficients([term], mean, np.array([[1 / weights.sum()]]), level)
    spread = q, chi_squared(q, df).p, tau2, excess / max(q, df)
    return Heterogeneity(term, by_site, df, *spread, row.estimate, row.se, row.ci_low, row.ci_high, row.p)
