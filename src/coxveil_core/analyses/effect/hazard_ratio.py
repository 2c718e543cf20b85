"""The weighted Cox fit. Earlier steps have told all that its opening rounds would, so it takes none."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from coxveil_core.analyses.cox import inventory as cox
from coxveil_core.analyses.cox.robust import fillings
from coxveil_core.analyses.cox.statistics.residuals import Residuals
from coxveil_core.analyses.cox.statistics.risk_set_sums import At, SharedBaseline
from coxveil_core.analyses.cox.stratified import CoxPoint, Stratified
from coxveil_core.analyses.effect.comparison import Comparison
from coxveil_core.analyses.effect.inventory import HEAVIEST, Inventory
from coxveil_core.analyses.effect.risk_sets import ArmRiskSets, TwoArmLikelihood, risk_sets_layout
from coxveil_core.analyses.effect.statistics import RISK_SETS, Times
from coxveil_core.analyses.effect.weights import Weighting
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.numerics.newton import Evaluate, Maximum, P, Point, maximise
from coxveil_core.study.time_grid import TimeGrid

COX_STEP, RISK_SETS_STEP = "hazard ratio", "risk sets"
_LAST_STEP = 1e-3
"""A Newton step this short is probably the last."""


@dataclass(frozen=True)
class HazardRatio:
    """`variance` is the robust one."""

    best: Maximum[Point] | Maximum[CoxPoint]
    variance: Floats


def fit_by_site(sums: Sums, inventory: Inventory, weighting: Weighting) -> HazardRatio:
    known = cox.Inventory(
        rows=inventory.rows,
        events=inventory.events,
        patients=inventory.rows,
        fractional=True,
        left_out={},
        heaviest=HEAVIEST,
        reach=np.array([1.0, 0.0]),
        size=np.empty(0),
        grid_events=inventory.grid_events,
        unsplit_rows=inventory.rows,
    )
    filled: dict[float, Floats] = {}

    def step(branch: Sums) -> Sums:
        return enter(branch, COX_STEP, numbers=weighting.numbers)

    def fill(branch: Sums, beta: Floats, near: Point) -> None:
        filled[beta[0]] = _filling(step(branch), At(beta), near)

    def evaluate(beta: Floats, near: CoxPoint, width: int) -> CoxPoint:
        """The residuals ride along with what looks like the last step, which saves their round."""
        drivers: list[Callable[[Sums], Any]] = [
            lambda branch: Stratified(step(branch), known).evaluate(beta, near, width)
        ]
        drivers += [lambda branch: fill(branch, beta, near)] if abs(beta[0] - near.beta[0]) < _LAST_STEP else []
        point: CoxPoint = together(sums, drivers)[0]
        return point

    best = _comparable(search(evaluate, Stratified(step(sums), known).null(), inventory.events))
    if best.point.beta[0] not in filled:
        fill(sums, best.point.beta, best.point)
    return HazardRatio(best, best.variance @ filled[best.point.beta[0]] @ best.variance)


def fit_pooled(sums: Sums, comparison: Comparison, inventory: Inventory, weighting: Weighting) -> HazardRatio:
    """One round opens the arms' risk sets, in which the whole search runs. A second gives the robust variance."""
    times, efron = np.flatnonzero(inventory.grid_events), comparison.options.ties == "efron"
    at = Times(weighting.numbers, times.astype(np.float64), stratified=True)
    sets = ask_risk_sets(enter(sums, RISK_SETS_STEP), at, np.full(2, inventory.rows * HEAVIEST), inventory.rows, WIDEST)
    best = _comparable(solve(sets, efron, 0.0))
    shared = _baselines(sets, times, TimeGrid(comparison.outcome.time), efron, float(best.point.beta[0]))
    filling = _filling(
        enter(sums, COX_STEP, numbers=weighting.numbers), At(best.point.beta, np.zeros(2), shared), best.point
    )
    return HazardRatio(best, best.variance @ filling @ best.variance)


def ask_risk_sets(sums: Sums, at: Times, weight: Floats, events: float, width: int) -> ArmRiskSets:
    """`weight` bounds the sum of each arm's weights, and `events` the events at one time."""
    layout = risk_sets_layout(len(at.times if at.runs is None else at.runs.firsts))
    bounds = layout.pack(at_risk=weight[:, None], dying=weight[:, None], count=events)
    sets = ArmRiskSets(**layout.unpack(sums.exact(RISK_SETS, at, layout.length, bounds=bounds, width=width)))
    return sets.tidied() if at.runs is None else sets


def solve(sets: ArmRiskSets, efron: bool, start: float) -> Maximum[Point]:
    """It takes no round."""
    likelihood = TwoArmLikelihood(sets.take(sets.eventful), efron)

    def evaluate(beta: Floats, _near: Point | None = None, _width: int = 0) -> Point:
        with np.errstate(all="ignore"):
            return Point(beta, likelihood.derivatives(float(beta[0])))

    return search(evaluate, evaluate(np.array([start])), int(sets.count.sum()))


def search(evaluate: Evaluate[P], start: P, events: int, *, rough: bool = False) -> Maximum[P]:
    if not start.sums.weight > 0:
        raise AnalysisError("No events are left after trimming. Trim less.")
    return maximise(evaluate, start, np.arange(1), np.zeros(1), events, lambda _text: None, rough=rough)


def _comparable(best: Maximum[P]) -> Maximum[P]:
    if not len(best.free):
        raise AnalysisError(
            "There is no hazard ratio, because the arms are never at risk together when an event occurs. Check the "
            "times and any strata. If each site holds mostly one arm, add --pooled."
        )
    return best


def _filling(sums: Sums, at: At, near: Point) -> Floats:
    return fillings(sums, Residuals(at, at), near, near, HEAVIEST)[1]


def _baselines(sets: ArmRiskSets, times: Ints, grid: TimeGrid, efron: bool, beta: float) -> tuple[SharedBaseline, ...]:
    """As a pooled Cox fit sends them: by stratum, and latest first."""
    latest = sets.eventful[::-1]
    strata, points = np.divmod(times[latest], grid.points)
    shared = []
    for stratum in np.unique(strata).tolist():
        own = sets.take(latest[strata == stratum])
        one, when = TwoArmLikelihood(own, efron).baseline(beta), grid.times(points[strata == stratum])
        sums = one.shift, one.total, one.dying, one.sums, one.dying_sums
        shared.append(SharedBaseline(stratum, when, own.count, one.events.weight, *sums))
    return tuple(shared)
