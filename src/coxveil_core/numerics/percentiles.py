"""From a bootstrap's replicates to standard errors and percentile intervals."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from coxveil_core.arrays import Floats

FEWEST_REPLICATES = 20


class BootstrapTerm(Struct, frozen=True):
    """`used` counts the replicates that have an estimate. If one is infinite there is no `se`, and perhaps no limit."""

    term: str
    se: float | None
    ci_low: float | None
    ci_high: float | None
    used: int


class Bootstrap(Struct, frozen=True):
    """`used` counts the replicates that could be fitted at all."""

    replicates: int
    used: int
    terms: list[BootstrapTerm]


def summarise(names: Sequence[str], draws: Floats, level: float) -> Bootstrap:
    """`draws` has a row for each replicate, with NaN where it has no estimate."""
    terms = [_term(name, column[~np.isnan(column)], level) for name, column in zip(names, draws.T, strict=True)]
    return Bootstrap(len(draws), int((~np.isnan(draws)).any(axis=1).sum()), terms)


def cautions(bootstrap: Bootstrap) -> list[str]:
    lacking = [one.term for one in bootstrap.terms if 0 < one.used < bootstrap.replicates]
    endless = [one.term for one in bootstrap.terms if one.se is None and one.used >= FEWEST_REPLICATES]
    found = []
    if lacking:
        found.append(
            f"Some replicates had no estimate of {', '.join(lacking)}, as when a small group is not drawn. They are "
            "left out, so the bootstrap's interval may be too narrow."
        )
    if endless:
        found.append(
            f"In some replicates the estimate of {', '.join(endless)} was infinite, so it has no bootstrap error."
        )
    return found


def _term(name: str, values: Floats, level: float) -> BootstrapTerm:
    if len(values) < FEWEST_REPLICATES:
        return BootstrapTerm(name, None, None, None, len(values))
    with np.errstate(invalid="ignore"):
        # Weibull's rule puts the k-th of B values at k/(B + 1), as R's boot does.
        limits = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], method="weibull")
        se, low, high = (value if math.isfinite(value) else None for value in map(float, (values.std(ddof=1), *limits)))
    return BootstrapTerm(name, se, low, high, len(values))
