"""The opening round, and the sums by arm from which balance and the arms' sizes follow."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.effect.comparison import Comparison, not_two_arms
from coxveil_core.analyses.effect.result import Arm, Balance
from coxveil_core.analyses.effect.statistics import (
    BINS,
    MOMENTS,
    PROPENSITIES,
    SURVEY,
    Moments,
    Weighted,
    moments_layout,
    survey_layout,
)
from coxveil_core.analyses.effect.weights import Weighting
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.statistic import Nothing
from coxveil_core.numerics.bands import highest
from coxveil_core.study.design import LEFT_OUT_REASONS
from coxveil_core.study.time_grid import TimeGrid

HEAVIEST = 2.0**24
"""Room for the mean weight. On all four primes it costs no precision that matters."""
_CONSTANT = 1e-12


@dataclass(frozen=True)
class Inventory:
    rows: int
    events: int
    left_out: dict[str, int]
    size: Floats
    """A bound on each confounder's distance from zero."""
    grid_events: Ints
    """If the job opens risk sets, the events in each stratum at each point of the grid."""


def take_inventory(sums: Sums, comparison: Comparison) -> Inventory:
    layout = survey_layout(comparison)
    found = layout.unpack(sums.counts(SURVEY, Nothing(), layout.length).astype(np.float64))
    left_out = {reason: int(n) for reason, n in zip(LEFT_OUT_REASONS, found["left_out"], strict=True) if n}
    if found["other_values"]:
        raise AnalysisError(not_two_arms(comparison.treatment))
    if not found["events"]:
        reasons = "".join(f"; {count:,} left out, {reason}" for reason, count in left_out.items())
        raise AnalysisError(
            f"There are no events to compare ({int(found['rows']):,} rows used{reasons}). Check the formula, any "
            "filter, and the confounders' missing values."
        )
    if found["switched"]:
        raise AnalysisError(
            f"The treatment changes during follow-up for some patients ({int(found['switched']):,}), which weights "
            "from the start of follow-up do not adjust for. Use a column that holds the arm at the start."
        )
    TimeGrid(comparison.outcome.time).require_no_misses(int(found["off_grid"]))
    size = highest(found["size"], comparison.confounders.names)
    return Inventory(int(found["rows"]), int(found["events"]), left_out, size, found["grid_events"].astype(np.int64))


class ArmMoments:
    """Making one takes a round. Each attribute has the control arm first."""

    def __init__(self, sums: Sums, inventory: Inventory, weighting: Weighting, centre: Floats) -> None:
        layout, reach = moments_layout(len(centre)), 2 * inventory.size
        counts = dict.fromkeys(("units", "kept", "events", "capped"), 1.0)
        weights = {"weight": HEAVIEST, "squared_weight": HEAVIEST**2}
        bounds = inventory.rows * layout.pack(
            first=reach, second=reach**2, weighted=HEAVIEST * reach, **counts, **weights
        )
        at = Moments(weighting.numbers, centre)
        self._found = found = layout.unpack(sums.exact(MOMENTS, at, layout.length, bounds=bounds, width=WIDEST))
        self.units, self.kept, self.events = found["units"], found["kept"], found["events"]
        self.weight, self.squared_weight = found["weight"], found["squared_weight"]
        self._means = found["first"] / self.units[:, None]
        self.gaps: Floats = self._means[1] - self._means[0]
        self.centre: Floats = centre + found["first"].sum(axis=0) / self.units.sum()
        """The mean of each confounder over both arms."""

    @property
    def deviations(self) -> Floats:
        """The root of the mean of the arms' unweighted sample variances."""
        squares = np.maximum(self._found["second"] - self._found["first"] * self._means, 0.0)
        return np.asarray(np.sqrt((squares / np.maximum(self.units - 1, 1)[:, None]).mean(axis=0)))

    def balance(self, terms: tuple[str, ...]) -> list[Balance]:
        control, treated = self._found["weighted"] / self.weight[:, None]
        before, after = self.gaps.tolist(), (treated - control).tolist()
        varying = self.deviations > _CONSTANT * np.abs(self.centre)
        return [
            Balance(term, gap / unit, left / unit) if varies else Balance(term, None, None)
            for term, gap, left, unit, varies in zip(
                terms, before, after, self.deviations.tolist(), varying, strict=True
            )
        ]

    def arms(self, labels: tuple[str, str], propensities: Floats) -> list[Arm]:
        return [
            Arm(
                label=label,
                n=float(self.kept[arm]),
                events=float(self.events[arm]),
                weight=float(self.weight[arm]),
                effective_n=float(self.weight[arm] ** 2 / self.squared_weight[arm]),
                trimmed=float(self.units[arm] - self.kept[arm]),
                capped=float(self._found["capped"][arm]),
                propensity=(counts / counts.sum()).tolist() if counts.any() else [],
            )
            for arm, (label, counts) in enumerate(zip(labels, propensities, strict=True))
        ]


def propensity_counts(sums: Sums, weighting: Weighting) -> Floats:
    return sums.counts(PROPENSITIES, Weighted(weighting.numbers), 2 * BINS).reshape(2, BINS).astype(np.float64)
