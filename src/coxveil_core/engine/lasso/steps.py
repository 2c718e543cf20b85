"""The steps that a lasso adds to its job."""

from dataclasses import replace
from typing import Any

from coxveil_core.engine.folds import fold_step
from coxveil_core.engine.lasso.options import PATH_LENGTH, LassoOptions
from coxveil_core.kernel.statistic import SiteHalf, Step
from coxveil_core.numerics.newton import MAX_EVALUATIONS

FITTING_STEP, FOLD_STEP = "lasso", "lasso folds"
_OPENING_ROUNDS = 40


def lasso_steps(half: SiteHalf[Any, Any], options: LassoOptions) -> dict[str, Step]:
    """`half` has the statistics of the opening rounds and the search, and the model's deviances."""
    if options.lasso is None:
        return {}
    searches = 1 + PATH_LENGTH * isinstance(options.lasso, str)
    # In a large model each search may fill rounds of its own, and any round may be asked for twice.
    rounds, needs = 2 * (_OPENING_ROUNDS + searches * MAX_EVALUATIONS), half.needs
    half = replace(half, needs=lambda scope, options: replace(needs(scope, options), rounds=rounds))
    steps = {FITTING_STEP: Step(half, options)}
    if isinstance(options.lasso, str):
        steps[FOLD_STEP] = fold_step(half, options, options.folds)
    return steps
