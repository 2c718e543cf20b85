"""A lasso at a given λ, or at the one that cross-validation chooses. The folds' paths share the cohort's rounds."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.engine.folds import Fold, fold_drivers
from coxveil_core.engine.lasso.options import LassoOptions
from coxveil_core.engine.lasso.problem import Problem
from coxveil_core.engine.lasso.result import Path, Selection
from coxveil_core.engine.lasso.steps import FITTING_STEP, FOLD_STEP
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.numerics.elastic_net import Solution
from coxveil_core.numerics.newton import P

_TOO_FEW = "Use fewer folds, or give λ as a number."


@dataclass(frozen=True)
class Selected(Generic[P]):
    solution: Solution[P]
    selection: Selection
    warnings: list[str]


@dataclass(frozen=True)
class _Score:
    """A fold's deviance at each λ that its path reached, and the weight behind it."""

    deviances: Floats
    weight: float


def select(
    sums: Sums,
    options: LassoOptions,
    problem: Problem[P],
    pose: Callable[[Sums], Problem[P]],
    coefficients: Callable[[Floats], Floats] = lambda estimate: estimate,
) -> Selected[P]:
    """`pose` makes the `problem` afresh on a fold. `coefficients` turns an estimate into those of the formula."""
    start, path, warnings = problem.null, None, list[str]()
    if not isinstance(options.lasso, str):
        assert options.lasso is not None
        penalty = options.lasso
    else:
        penalties = problem.penalties()
        drivers: list[Callable[[Sums], Any]] = [lambda branch: problem.path(enter(branch, FITTING_STEP), penalties)]
        drivers += fold_drivers(sums, FOLD_STEP, partial(_score, problem, pose, penalties))
        solutions, *scores = together(sums, drivers)
        length = min(len(solutions), *(len(score.deviances) for score in scores))
        if not length:
            raise AnalysisError(f"The search did not converge at the largest λ. {_TOO_FEW}")
        if length < len(penalties):
            warnings.append(f"The path ends at λ = {penalties[length - 1]:.3g}, below which a fit did not converge.")
        mean, se = _mean_deviance(scores, length, problem.scored)
        least = int(mean.argmin())
        simplest = int(np.argmax(mean <= mean[least] + se[least]))
        chosen = least if options.lasso == "min" else simplest
        penalty, start = float(penalties[chosen]), solutions[chosen].point
        path = Path(
            penalties=penalties[:length].tolist(),
            estimates=[coefficients(one.estimate).tolist() for one in solutions[:length]],
            nonzero=[int(np.count_nonzero(one.estimate[problem.intercepts :])) for one in solutions[:length]],
            deviance=mean.tolist(),
            deviance_se=se.tolist(),
            folds=options.folds,
            lambda_min=float(penalties[least]),
            lambda_1se=float(penalties[simplest]),
            rule=options.lasso,
        )
    solution = problem.solve(enter(sums, FITTING_STEP), penalty, start)
    if not solution.converged:
        warnings.append("The fit did not converge, so its coefficients are unreliable. Raise the penalty.")
    elif not solution.estimate[problem.intercepts :].any():
        warnings.append("The penalty removed every term.")
    deviations = [0.0] * problem.intercepts + problem.deviations.tolist()
    return Selected(solution, Selection(penalty, options.alpha, deviations, path), warnings)


def _score(whole: Problem[P], pose: Callable[[Sums], Problem[P]], penalties: Floats, fold: Fold) -> _Score:
    """The cohort's deviance less that of the training rows, which keeps a Cox model's risk sets whole."""
    training = fold.training(FOLD_STEP)
    try:
        problem = pose(training)
    except AnalysisError as error:
        raise AnalysisError(f"Without one of the folds, the model cannot be fitted. {error} {_TOO_FEW}") from error
    if not len(estimates := np.array([one.estimate for one in problem.path(training, penalties)])):
        return _Score(np.empty(0), 0.0)
    everyone = problem.deviances(enter(fold.sums, FITTING_STEP), estimates)
    return _Score(everyone - problem.deviances(training, estimates), whole.scored - problem.scored)


def _mean_deviance(scores: list[_Score], length: int, weight: float) -> tuple[Floats, Floats]:
    """With its standard error, to which a fold with no events adds nothing."""
    mean = np.sum([score.deviances[:length] for score in scores], axis=0) / weight
    filled = [score for score in scores if score.weight > 1e-9 * weight]
    if len(filled) < 2:
        raise AnalysisError(f"There are too few events or rows to cross-validate. {_TOO_FEW}")
    squares = np.sum([score.weight * (score.deviances[:length] / score.weight - mean) ** 2 for score in filled], axis=0)
    return mean, np.sqrt(squares / weight / (len(filled) - 1))
