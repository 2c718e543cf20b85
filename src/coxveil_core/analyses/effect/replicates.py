"""The bootstrap. Each replicate fits its own propensity model, so the intervals allow for the weights' error.

Pooled risk sets at every event time would take thousands of encrypted values for each replicate. So where there are
many times, replicates merge them into runs. The cohort itself is then analysed in the same way, and each replicate
counts by its distance from that, which removes the merging's bias.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from coxveil_core.analyses.curves.estimator import ratio
from coxveil_core.analyses.effect.estimation import Estimation
from coxveil_core.analyses.effect.hazard_ratio import RISK_SETS_STEP, HazardRatio, ask_risk_sets, search, solve
from coxveil_core.analyses.effect.inventory import ArmMoments
from coxveil_core.analyses.effect.result import Difference
from coxveil_core.analyses.effect.risk_sets import ArmRiskSets, Runs
from coxveil_core.analyses.effect.statistics import LOG_RATIO, UNITS, LogRatio, Times
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.bootstrap import replicate
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums, Widening
from coxveil_core.kernel.statistic import Nothing
from coxveil_core.numerics import percentiles
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.numerics.newton import Point
from coxveil_core.study.time_grid import TimeGrid

BOOTSTRAP_STEP = "bootstrap"
DIFFERENCES = "risk difference", "restricted mean difference"
RUNS = 64
"""Event times are merged into about this many runs, if there are twice as many."""
_GROWTH = 2.0**10
"""How much more an arm may weigh in a replicate before its sums have to be asked for again."""


class Replicates:
    def __init__(self, estimation: Estimation, fit: HazardRatio, moments: ArmMoments) -> None:
        self._estimation, self._best, self._weight = estimation, fit.best, moments.weight
        self._options, self._grid = estimation.options, TimeGrid(estimation.comparison.outcome.time)
        events = estimation.inventory.grid_events
        self._for_ratio, within = _EventTimes(events), events.sum(axis=0, keepdims=True)
        if self._options.rmst is not None:
            within = within * (self._grid.times(np.arange(within.size)) <= self._options.rmst)
        self._for_curves = _EventTimes(within)

    def run(self, sums: Sums, differences: Sequence[Difference | None]) -> percentiles.Bootstrap:
        """`differences` are those of the cohort itself."""
        estimates = np.append(self._best.estimate, [one.estimate for one in differences if one is not None])
        names = [self._estimation.comparison.term, *DIFFERENCES][: len(estimates)]
        drivers: list[Callable[[Sums], Any]] = [
            lambda branch: replicate(branch, BOOTSTRAP_STEP, self._replicate, len(names)),
            lambda branch: self._biases(branch, estimates),
        ]
        draws, biases = together(sums, drivers)
        # A search that starts where the likelihood is already flat stops at once, and would claim a tiny error.
        draws[:, self._best.runaway] = np.nan
        return percentiles.summarise(names, draws - biases, self._options.level)

    def _biases(self, sums: Sums, estimates: Floats) -> Floats:
        biases, numbers = np.zeros(len(estimates)), self._estimation.weighting.numbers
        if self._options.pooled and self._for_ratio.runs is not None:
            biases[:1] = self._pooled(enter(sums, RISK_SETS_STEP), numbers) - estimates[:1]
        if self._options.rmst is not None and self._for_curves.runs is not None:
            biases[1:] = self._differences(enter(sums, RISK_SETS_STEP), numbers, self._options.rmst) - estimates[1:]
        return biases

    def _replicate(self, sums: Sums) -> Floats:
        estimation, options = self._estimation, self._options
        coefficients, units = estimation.fit.replicate(sums), estimation.before.units
        if options.stabilise:
            units = np.maximum(sums.counts(UNITS, Nothing(), 2), 1)
        numbers = estimation.weighting_of(coefficients, units).numbers
        log_ratio = self._pooled(sums, numbers) if options.pooled else self._by_site(sums, numbers)
        if options.rmst is None:
            return log_ratio
        return np.append(log_ratio, self._differences(sums, numbers, options.rmst))

    def _by_site(self, sums: Sums, numbers: Floats) -> Floats:
        ask = Widening(sums)

        def evaluate(beta: Floats, near: Point, width: int) -> Point:
            total = ask(LOG_RATIO, LogRatio(numbers, float(beta[0])), near.sums.next_bounds(), width)
            return Point(beta, Derivatives.of(total, 1))

        start = evaluate(self._best.estimate, self._best.point, 2)
        return search(evaluate, start, self._estimation.inventory.events, rough=True).limits()

    def _pooled(self, sums: Sums, numbers: Floats) -> Floats:
        sets = self._risk_sets(sums, numbers, self._for_ratio, stratified=True)
        efron = self._options.ties == "efron" and self._for_ratio.runs is None
        return solve(sets, efron, float(self._best.estimate[0])).limits()

    def _differences(self, sums: Sums, numbers: Floats, end: float) -> Floats:
        """In risk and in restricted mean survival."""
        points, runs = self._for_curves.points, self._for_curves.runs
        if not len(points):
            return np.zeros(2)
        sets, times = self._risk_sets(sums, numbers, self._for_curves, stratified=False), self._grid.times(points)
        at_risk = sets.at_risk
        if runs is not None:
            # The mean risk set lacks those who died earlier in the run, which is nearly half of them.
            firsts = runs.firsts.astype(np.int64)
            at_risk = at_risk + sets.dying * (1 - np.add.reduceat(runs.shares**2, firsts)) / 2
            times = np.add.reduceat(times * runs.shares, firsts)
        control, treated = np.cumprod(1 - np.minimum(ratio(sets.dying, at_risk), 1), axis=1)
        return np.array([control[-1] - treated[-1], (treated - control) @ np.diff(times, append=end)])

    def _risk_sets(self, sums: Sums, numbers: Floats, times: "_EventTimes", *, stratified: bool) -> ArmRiskSets:
        at = Times(numbers, times.points.astype(np.float64), stratified, times.runs)
        return ask_risk_sets(sums, at, _GROWTH * self._weight, _GROWTH * self._estimation.inventory.events, 2)


class _EventTimes:
    """From the events in each stratum at each point of the grid. No run crosses from one stratum to the next."""

    def __init__(self, events: Ints) -> None:
        self.points = np.flatnonzero(events)
        self.runs: Runs | None = None
        if len(self.points) > 2 * RUNS:
            counts = events.ravel()[self.points]
            group = np.arange(len(counts)) * RUNS // len(counts) + self.points // events.shape[1]
            firsts = np.flatnonzero(np.diff(group, prepend=-1))
            self.runs = Runs(firsts.astype(np.float64), counts / np.bincount(group, counts)[group])
