"""BFGS and Nelder–Mead after Nash's Compact Numerical Methods (1990), with the settings of R's `optim`.

Under noise the outcome hangs on details such as the difference step and the stopping rule, so SciPy's versions would
be another experiment. An objective returns infinity where it cannot be evaluated.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats

Objective = Callable[[Floats], float]

RELATIVE_TOLERANCE = 1e-7
DIFFERENCE_STEP = 1e-3
BFGS_GRADIENTS = 100
SIMPLEX_QUERIES = 500
_BACKTRACK, _BACKTRACKS, _SUFFICIENT_FALL = 0.2, 60, 1e-4


@dataclass(frozen=True)
class Minimum:
    """`converged` means only that the stopping rule fired. Noise makes it fire anywhere."""

    point: Floats
    converged: bool


def bfgs(objective: Objective, start: Floats, value: float) -> Minimum:
    """Minimise from `start`, where the objective is `value`. A stall restarts from steepest descent, once."""
    size = len(start)
    point, slope = start, gradient(objective, start)
    inverse, updates = np.eye(size), 0
    gradients, queries = 1, 2 * size
    while gradients < BFGS_GRADIENTS and queries < _bfgs_patience(size):
        step, found, trials = _line_search(objective, point, value, -inverse @ slope, slope)
        fell = step.any() and abs(found - value) > _tolerance(value)
        point, value, queries = point + step, found, queries + trials
        if not fell and not updates:
            return Minimum(point, converged=True)
        curved = False
        if fell:
            previous, slope = slope, gradient(objective, point)
            gradients, queries = gradients + 1, queries + 2 * size
            change = slope - previous
            curved = bool(step @ change > 0)
        if curved and updates < 2 * size:
            projection = np.eye(size) - np.outer(step, change) / (step @ change)
            inverse = projection @ inverse @ projection.T + np.outer(step, step) / (step @ change)
            updates += 1
        else:
            inverse, updates = np.eye(size), 0
    return Minimum(point, converged=False)


def nelder_mead(objective: Objective, start: Floats, value: float) -> Minimum:
    """Minimise from `start`, where the objective is `value`. The tolerance is relative to that first value."""
    size = len(start)
    tolerance = _tolerance(value)
    simplex = start + np.vstack([np.zeros(size), np.eye(size)]) * (0.1 * (np.abs(start).max() or 1))
    values = np.array([value, *map(objective, simplex[1:])])
    queries, extent = size + 1, np.abs(simplex - start).sum()
    while True:
        best, worst = int(values.argmin()), int(values.argmax())
        if values[worst] <= values[best] + tolerance:
            return Minimum(simplex[best], converged=True)
        shrink = not _replace_worst(objective, simplex, values, worst)
        queries += 2
        if shrink:
            simplex = (simplex + simplex[best]) / 2
            before, extent = extent, np.abs(simplex - simplex[best]).sum()
            if extent >= before:
                break
        if queries > SIMPLEX_QUERIES:
            break
        if shrink:
            others = np.arange(size + 1) != best
            values[others] = [objective(vertex) for vertex in simplex[others]]
            queries += size
    return Minimum(simplex[best], converged=False)


def gradient(objective: Objective, point: Floats) -> Floats:
    """Central differences. A coordinate with a neighbour that cannot be evaluated gets no slope, so stays put."""
    return np.nan_to_num(_differences(objective, point), nan=0.0, posinf=0.0, neginf=0.0)


def hessian(objective: Objective, point: Floats) -> Floats:
    """Central differences of central differences: 4p² queries. Not finite if any cannot be evaluated."""
    with np.errstate(invalid="ignore"):
        rows = _differences(lambda near: _differences(objective, near), point)
        return np.asarray((rows + rows.T) / 2)


def most_queries(search: Callable[[Objective, Floats, float], Minimum], size: int) -> int:
    """A bound on the queries of one search, with its starting value and its Hessian."""
    searching = _bfgs_patience(size) + _BACKTRACKS if search is bfgs else SIMPLEX_QUERIES + 2
    return 1 + searching + 2 * size + 4 * size**2


def _bfgs_patience(size: int) -> int:
    """Sites are told a job's most rounds beforehand. This allows ten trial points for every gradient."""
    return BFGS_GRADIENTS * (2 * size + 10)


def _differences(function: Callable[[Floats], float | Floats], point: Floats) -> Floats:
    steps = np.eye(len(point)) * DIFFERENCE_STEP
    return np.array([(function(point + step) - function(point - step)) / (2 * DIFFERENCE_STEP) for step in steps])


def _line_search(
    objective: Objective, origin: Floats, value: float, direction: Floats, slope: Floats
) -> tuple[Floats, float, int]:
    """Backtrack to an acceptable step, or to none. Returns it, the value to beat next, and the queries made."""
    descent, found, trials = float(direction @ slope), value, 0
    while descent < 0 and trials < _BACKTRACKS:
        length = _BACKTRACK**trials
        point = origin + length * direction
        if np.array_equal(10 + point, 10 + origin):  # Nash's test for a step that is lost in rounding
            break
        found, trials = objective(point), trials + 1
        if found <= value + _SUFFICIENT_FALL * length * descent:
            return length * direction, found, trials
    return np.zeros(len(origin)), found if abs(found - value) <= _tolerance(value) else value, trials


def _replace_worst(objective: Objective, simplex: Floats, values: Floats, worst: int) -> bool:
    """Reflect the worst vertex, then extend or contract: always two queries. False if neither improves on it."""
    centroid = (simplex.sum(axis=0) - simplex[worst]) / (len(simplex) - 1)
    lowest, highest = values.min(), values[worst]

    def attempt(point: Floats) -> None:
        if (found := objective(point)) < values[worst]:
            simplex[worst], values[worst] = point, found

    attempt(2 * centroid - simplex[worst])
    attempt(2 * simplex[worst] - centroid if values[worst] < lowest else (simplex[worst] + centroid) / 2)
    return bool(values[worst] < highest)


def _tolerance(value: float) -> float:
    return RELATIVE_TOLERANCE * (abs(value) + RELATIVE_TOLERANCE)
