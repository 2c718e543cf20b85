"""The options of a lasso, which each model's own options include."""

from collections.abc import Collection
from typing import Annotated, Literal, Protocol

from msgspec import Struct

from coxveil_core.engine.options import EXACT, Option, declared
from coxveil_core.errors import InputError
from coxveil_core.study.predictors import Predictors

Rule = Literal["min", "1se"]
FOLDS = 10
PATH_LENGTH = 100

Lasso = Annotated[
    float | Rule | None,
    Option(
        "Select terms by glmnet's penalty with this λ. With min or 1se, fit a path and choose λ by cross-validation.",
        EXACT,
        "L",
    ),
]
Alpha = Annotated[float, Option("The lasso's share of an elastic-net penalty. The rest is ridge.", EXACT, "A")]
Folds = Annotated[int, Option("The number of folds that choose the lasso's λ.", EXACT, "K")]


class LassoOptions(Protocol):
    @property
    def lasso(self) -> float | Rule | None: ...
    @property
    def alpha(self) -> float: ...
    @property
    def folds(self) -> int: ...


def check_lasso(options: LassoOptions, model: Predictors, compatible: Collection[str]) -> None:
    """Any option that is not `compatible` is refused beside a lasso, so that none can be silently ignored."""
    if options.folds != FOLDS and not isinstance(options.lasso, str):
        raise InputError("The option folds is for choosing a penalty. Set lasso to min or 1se, or leave it out.")
    if options.lasso is None:
        if options.alpha != 1:
            raise InputError("The option alpha is for an elastic net. Give lasso too, or leave it out.")
        return
    if not isinstance(options.lasso, str) and not 0 < options.lasso <= 1e100:
        raise InputError(f"The lasso's λ must be a positive number, min or 1se, not {options.lasso:g}.")
    if not 0 <= options.alpha <= 1:
        raise InputError(f"The option alpha must lie between 0 (ridge) and 1 (lasso), not {options.alpha:g}.")
    if not model.terms:
        raise InputError("A model with no terms has nothing for a lasso to select.")
    assert isinstance(options, Struct)
    allowed = {"formula", "weights", "where", "level", "lasso", "alpha", "folds", *compatible}
    others = (each for each in declared(type(options)) if each.field not in allowed)
    clashes = [each.argument for each in others if getattr(options, each.field) != each.default]
    if clashes := clashes + ["cluster()"] * model.clustered:
        raise InputError(f"A lasso cannot be combined with {', '.join(clashes)}. Leave out one or the other.")
