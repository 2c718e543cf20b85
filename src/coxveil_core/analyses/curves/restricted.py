"""The mean survival up to a time and the risk at that time, and their differences between curves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from coxveil_core.analyses.curves.estimator import LifeTable, ratio
from coxveil_core.analyses.curves.jackknife import Spells
from coxveil_core.analyses.curves.result import Curves, Difference, Reading
from coxveil_core.arrays import Floats
from coxveil_core.numerics.inference import coefficients, normal_quantile


@dataclass(frozen=True)
class Summary:
    """Each array holds the restricted mean and then the risk. `covariance` is with the curve's reference."""

    estimate: Floats
    variance: Floats
    covariance: Floats | float = 0.0


def restricted_mean(times: Floats, survival: Floats, horizon: float) -> float:
    """The area under a step function that is 1 before its first time."""
    return float(times.min(initial=horizon) + _areas(times, survival, horizon).sum())


def _areas(times: Floats, survival: Floats, horizon: float) -> Floats:
    return np.asarray(survival * np.diff(np.minimum(times, horizon), append=horizon))


class Restricted:
    """One life table up to `horizon`. As in R, a curve that ends sooner keeps its last value."""

    def __init__(self, table: LifeTable, times: Floats, horizon: float) -> None:
        self._table = table
        survival, within = table.states()[:, 0], times <= horizon * (1 + 1e-12)
        areas = _areas(times, survival, horizon)
        last = np.append(1.0, survival)[np.count_nonzero(within)]
        self.estimate = np.array([restricted_mean(times, survival, horizon), 1 - last])
        # How far one more event at each time would move each estimate.
        self._slopes = ratio(np.array([-np.cumsum(areas[::-1])[::-1], last * within]), table.survivors)

    def greenwood(self) -> Floats:
        table = self._table
        return np.asarray(self._slopes**2 @ (table.hazards.sum(axis=1) * table.survivors))

    def influence(self, spells: Spells, clusters: int) -> Floats:
        """Each cluster's term of the infinitesimal jackknife, in a row for each estimate."""
        expected = np.pad(np.cumsum(self._slopes * self._table.hazards.sum(axis=1), axis=1), ((0, 0), (1, 0)))
        rows, failed = expected[:, spells.first] - expected[:, spells.end], spells.cause > 0
        rows[:, failed] += self._slopes[:, spells.end[failed] - 1]
        return np.array([np.bincount(spells.cluster, row * spells.weight, minlength=clusters) for row in rows], float)


def references(drawn: Sequence[bool], strata: int) -> dict[int, int]:
    """Each drawn curve is compared with the first drawn one of its stratum, which is its own reference."""
    firsts: dict[int, int] = {}
    return {curve: firsts.setdefault(curve % strata, curve) for curve, shown in enumerate(drawn) if shown}


def with_summaries(
    result: Curves, reference: dict[int, int], summaries: dict[int, Summary], horizon: float, level: float
) -> Curves:
    """`reference` has a key for each of the result's curves, in order. One with no summary is left as it is."""
    curves, z = dict(zip(reference, result.curves, strict=True)), normal_quantile(level)

    def reading(summary: Summary, kind: int, most: float) -> Reading:
        value, se = float(summary.estimate[kind]), float(np.sqrt(max(summary.variance[kind], 0)))
        return Reading(value, se, max(value - z * se, 0.0), min(value + z * se, most))

    def difference(curve: int, kind: int) -> Difference:
        one, base = summaries[curve], summaries[reference[curve]]
        gap, variance = one.estimate - base.estimate, one.variance + base.variance - 2 * one.covariance
        row = coefficients(["", ""], gap, np.diag(variance), level)[kind]
        groups = curves[curve].group, curves[reference[curve]].group
        return Difference(*groups, float(gap[kind]), row.se, row.ci_low, row.ci_high, row.p)

    for curve, summary in summaries.items():
        curves[curve] = structs.replace(curves[curve], rmst=reading(summary, 0, horizon), risk=reading(summary, 1, 1.0))
    compared = [curve for curve in summaries if reference[curve] != curve and reference[curve] in summaries]
    short = [
        f"{curve.group} at {curve.time[-1]:g}"
        for curve in curves.values()
        if curve.rmst and curve.time[-1] < horizon * (1 - 1e-12) and curve.survival.estimate[-1] > 0
    ]
    warning = (
        f"A curve ends before {horizon:g} ({'; '.join(short)}), so the restricted mean and the risk extrapolate "
        "it. Choose an earlier time."
    )
    return structs.replace(
        result,
        curves=list(curves.values()),
        rmst_differences=[difference(curve, 0) for curve in compared],
        risk_differences=[difference(curve, 1) for curve in compared],
        warnings=result.warnings + [warning] * bool(short),
    )
