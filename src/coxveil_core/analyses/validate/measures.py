"""A model's baseline and its measures, on the cohort or on any part or replicate of it."""

import math
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.cox.concordance import concordance
from coxveil_core.analyses.cox.inventory import Inventory
from coxveil_core.analyses.cox.statistics.derivatives import Beta
from coxveil_core.analyses.validate import statistics
from coxveil_core.analyses.validate.censoring import Censoring, steps_around
from coxveil_core.analyses.validate.predictor import Predictor
from coxveil_core.analyses.validate.result import Name
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.statistic import Nothing
from coxveil_core.numerics.derivatives import Derivatives, derivatives_layout
from coxveil_core.numerics.newton import Point, maximise
from coxveil_core.study.time_grid import TimeGrid

_BY_TIME: tuple[Name, ...] = "auc", "brier", "scaled_brier", "observed_expected"
_UNKNOWN = math.nan, math.nan
_LARGE = 2.0**60
"""On four primes, this bound still leaves a resolution of about 10⁻¹⁵."""


@dataclass(frozen=True)
class Scores:
    rows: int
    events: int
    mean: float
    sd: float


def scores_of(sums: Sums, beta: Floats) -> Scores:
    layout = statistics.SCORE_MOMENTS_LAYOUT
    totals = sums.exact(statistics.SCORE_MOMENTS, Beta(beta), layout.length, bounds=_LARGE, width=WIDEST)
    rows, events, first, second = map(float, layout.unpack(totals).values())
    mean = first / max(rows, 1)
    return Scores(round(rows), round(events), mean, math.sqrt(max(second / max(rows, 1) - mean**2, 0.0)))


class Measuring:
    """With `times`, making one takes a round, for the pooled life table."""

    def __init__(self, sums: Sums, inventory: Inventory, grid: TimeGrid, times: tuple[float, ...]) -> None:
        self._inventory, self._times = inventory, times
        self.labels: list[tuple[Name, float | None]] = [("concordance", None), ("slope", None)]
        self.labels += [(name, time) for time in times for name in _BY_TIME]
        if not times:
            return
        layout = statistics.follow_up_layout(grid, times)
        counts = sums.counts(statistics.FOLLOW_UP, Nothing(), layout.length).astype(np.float64)
        events, censored, off_grid = layout.unpack(counts).values()
        grid.require_no_misses(float(off_grid))
        before, after = steps_around(grid, times[-1])
        if not events[before + 1 :].sum() + censored[after:].sum():
            raise AnalysisError(f"Nobody is still followed and free of the event at {times[-1]:g}. Use earlier times.")
        self._steps = np.flatnonzero(events[: before + 1]).astype(np.float64)
        if not len(self._steps):
            raise AnalysisError(f"There is no event by the time {times[-1]:g}. Use a later time.")
        self._passed = np.searchsorted(self._steps, [steps_around(grid, time)[0] for time in times], "right")
        self._censoring = Censoring.of(events, censored)

    def with_baseline(self, sums: Sums, beta: Floats, centre: float | None = None) -> Predictor:
        """Breslow's estimate, with all sites in one risk set. The `centre` is by default the mean score."""
        if not self._times:
            return Predictor(beta, 0.0, np.empty(0))
        centre = scores_of(sums, beta).mean if centre is None else centre
        layout, asked = statistics.hazards_layout(len(self._steps)), statistics.Hazards(beta, centre, self._steps)
        totals = sums.exact(statistics.HAZARDS, asked, layout.length, bounds=256.0 * self._inventory.rows)
        events, at_risk = layout.unpack(totals).values()
        if (at_risk[events > 0] <= 0).any():
            raise AnalysisError("The scores lie too far apart to estimate a baseline. Check the coefficients' units.")
        jumps = np.divide(events, at_risk, out=np.zeros(len(events)), where=events > 0)
        return Predictor(beta, centre, np.append(0.0, np.cumsum(jumps))[self._passed])

    def measure(self, sums: Sums, predictor: Predictor, *, rough: bool = False, one_site: bool = False) -> Floats:
        """An estimate and its standard error for each of the `labels`, or NaN.

        A `rough` slope is enough for a replicate. The pooled censoring curve would not suit `one_site`.
        """
        pairs = concordance(sums, predictor.beta, self._inventory)
        rows = [(pairs.estimate, pairs.se), *self._by_time(sums, predictor, one_site)]
        rows.insert(1, self._slope(sums, predictor.beta, rough))
        return np.array(rows, np.float64)

    def _slope(self, sums: Sums, beta: Floats, rough: bool) -> tuple[float, float]:
        def evaluate(slope: Floats, *_near: object) -> Point:
            asked, length = statistics.Slope(beta, float(slope[0])), derivatives_layout(1).length
            total = sums.exact(statistics.SLOPE, asked, length, bounds=_LARGE, width=WIDEST)
            return Point(slope, Derivatives.of(total, 1))

        # A model that was fitted here has a slope near 1. A published score may be on any scale.
        start, free = evaluate(np.array([float(rough)])), np.arange(1)
        if not start.sums.weight:
            return _UNKNOWN
        best = maximise(evaluate, start, free, np.zeros(1), self._inventory.events, lambda _text: None, rough=rough)
        return float(best.limits()[0]), math.sqrt(best.variance[0, 0])

    def _by_time(self, sums: Sums, predictor: Predictor, one_site: bool) -> list[tuple[float, float]]:
        if not self._times:
            return []
        layout = statistics.accuracy_layout(len(self._times))
        asked = statistics.Judged(predictor, None if one_site else self._censoring)
        bounds = layout.pack(products=_LARGE, controls=_LARGE, pairs=_LARGE, moments=2.0**24 * _LARGE)
        totals = layout.unpack(sums.exact(statistics.ACCURACY, asked, layout.length, bounds=bounds, width=WIDEST))
        rows: list[tuple[float, float]] = []
        for products, controls, pairs, moments in zip(*totals.values(), strict=True):
            rows += [_auc(pairs, moments), *_errors(products)] if controls else [_UNKNOWN] * len(_BY_TIME)
        return rows


def _auc(pairs: Floats, moments: Floats) -> tuple[float, float]:
    won, every = pairs
    return _with_error(won / every, np.array([1, -won / every]) / every, moments) if every else _UNKNOWN


def _errors(products: Floats) -> list[tuple[float, float]]:
    """The Brier score, its scaled form, and observed over expected risk. Errors take the weights as known."""
    patients, weight, cases, loss, predicted = products[0]
    brier, risk, expected = loss / weight, cases / weight, predicted / patients
    of_brier, of_risk = np.array([0, -brier, 0, 1, 0]) / weight, np.array([0, -risk, 1, 0, 0]) / weight
    of_expected, null = np.array([-expected, 0, 0, 0, 1]) / patients, risk * (1 - risk)
    scaled = ratio = _UNKNOWN
    if cases:
        scaled = _with_error(1 - brier / null, (brier * (1 - 2 * risk) / null * of_risk - of_brier) / null, products)
    if cases and predicted:
        ratio = _with_error(risk / expected, (of_risk - risk / expected * of_expected) / expected, products)
    return [_with_error(brier, of_brier, products), scaled, ratio]


def _with_error(estimate: float, gradient: Floats, products: Floats) -> tuple[float, float]:
    """The infinitesimal jackknife, for a function of sums whose patients' second moments are the `products`."""
    return float(estimate), math.sqrt(max(float(gradient @ products @ gradient), 0.0))
