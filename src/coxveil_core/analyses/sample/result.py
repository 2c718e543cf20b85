"""A posterior's draws, and what they come to."""

import math
from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.sample import diagnostics
from coxveil_core.analyses.sample.options import Prior
from coxveil_core.arrays import Floats, on_grid
from coxveil_core.study.captions import Captions
from coxveil_core.study.codes import listed

ENOUGH_SAMPLES = 100
MIXED_R_HAT = 1.05
_NO_EVIDENCE = 0.6
"""A posterior that keeps this much of its prior's width. Two collinear terms keep 1/√2."""


class Marginal(Struct, frozen=True):
    """One log hazard ratio: its posterior mean (`estimate`), deviation (`se`) and equal-tailed credible interval.

    `p` is twice the share of draws on the rarer side of zero. `mcse` is the Monte Carlo error of `estimate`.
    """

    term: str
    estimate: float
    se: float
    ci_low: float
    ci_high: float
    p: float
    median: float
    mcse: float
    ess: float
    ess_tail: float
    r_hat: float | None


class SampleResult(Struct, frozen=True, kw_only=True):
    """`n` and `events` are noisy in a private run. `steps` counts each chain's, after `warmup` and before thinning."""

    coefficients: list[Marginal]
    loglik: None = None
    n: int
    events: int
    warnings: list[str]
    level: float
    chains: int
    warmup: int
    steps: int
    thin: int
    acceptance: float
    noise: float
    """The root mean square of s, the noise on a log-likelihood ratio."""
    baseline_parameters: int | None = None
    clipped_share: float | None = None
    """Of the patients, averaged over the steps. It is noisy, with deviation `clipped_share_se`."""
    clipped_share_se: float | None = None
    captions: Captions | None = None
    draws: bytes
    """Little-endian doubles: chains × draws × coefficients."""

    def draws_array(self) -> Floats:
        return np.frombuffer(self.draws, "<f8").reshape(self.chains, -1, len(self.coefficients))


def recorded(draws: Floats) -> Floats:
    """Short enough that a median of two is exact, so that other programs rank them alike and find the same R-hat."""
    return on_grid(draws, 36)


def marginals(terms: Sequence[str], draws: Floats, level: float, shared_error: Floats | float = 0.0) -> list[Marginal]:
    """`shared_error` is the variance of an error that moves all chains alike, which no comparison of them can see."""
    rows = []
    for term, values, shared in zip(
        terms, np.moveaxis(draws, 2, 0), np.broadcast_to(shared_error, len(terms)), strict=True
    ):
        sd = float(values.std(ddof=1))
        low, median, high = np.quantile(values, [(1 - level) / 2, 0.5, (1 + level) / 2]).tolist()
        unseen = float(shared) / sd**2 if sd else 0.0
        ess, ess_tail = (1 / (1 / size(values) + unseen) for size in (diagnostics.bulk_ess, diagnostics.tail_ess))
        positive = float((values > 0).mean())
        summary = float(values.mean()), sd, low, high, 2 * min(positive, 1 - positive), median
        rows.append(Marginal(term, *summary, sd / math.sqrt(ess), ess, ess_tail, diagnostics.r_hat(values)))
    return rows


def cautions(rows: Sequence[Marginal], prior: Prior, remedy: str) -> list[str]:
    warnings = []
    fewest = min(rows, key=lambda row: row.ess)
    if fewest.ess < ENOUGH_SAMPLES:
        warnings.append(
            f"Fewer than {ENOUGH_SAMPLES} effective samples: {fewest.term} has about {fewest.ess:.2g}, so its estimate "
            f"and interval may be off by {2 / math.sqrt(fewest.ess):.1f} posterior standard deviations. {remedy}"
        )
    if unmixed := [row.term for row in rows if row.r_hat is None or row.r_hat > MIXED_R_HAT]:
        warnings.append(f"R-hat is above {MIXED_R_HAT} for {listed(unmixed)}: the chains still recall their starts.")
    if vague := [row.term for row, sd in zip(rows, prior.sd, strict=True) if row.se > _NO_EVIDENCE * sd]:
        warnings.append(
            f"The posterior of {listed(vague)} is nearly as wide as its prior, which therefore decides the answer. "
            "Unless you meant that, check for a constant or collinear term, or widen the prior to suit its units."
        )
    return warnings
