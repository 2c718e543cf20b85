"""Cross-validation by patient: a driver on every fold of a step, in lockstep. Folds are replicates, so exact only."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.statistic import Derived, SiteHalf, Step

T = TypeVar("T")


def fold_step(analysis: SiteHalf[Any, Any], options: object, folds: int, derived: tuple[Derived, ...] = ()) -> Step:
    """All steps of a job that have the same number of folds divide the patients alike."""
    return Step(analysis, options, derived, replicates=2 * folds, folded=True)


@dataclass(frozen=True)
class Fold:
    """`index` counts from 0. `numbers` are those of the step's derived columns."""

    sums: Sums
    index: int

    def training(self, step: str, numbers: Iterable[float] = ()) -> Sums:
        """The step on everyone outside this fold."""
        return self._enter(step, self.index + 1, numbers)

    def held_out(self, step: str, numbers: Iterable[float] = ()) -> Sums:
        """The step on this fold's own patients."""
        return self._enter(step, _count(self.sums, step) + self.index + 1, numbers)

    def _enter(self, step: str, replicate: int, numbers: Iterable[float]) -> Sums:
        inner = enter(self.sums, step, replicate=replicate, numbers=numbers)
        inner.report = lambda _text: None
        return inner


def fold_drivers(sums: Sums, step: str, driver: Callable[[Fold], T]) -> list[Callable[[Sums], T]]:
    """One for each fold of the `step`, to run `together` with others."""
    return [partial(lambda index, branch: driver(Fold(branch, index)), index) for index in range(_count(sums, step))]


def each_fold(sums: Sums, step: str, driver: Callable[[Fold], T]) -> list[T]:
    return together(sums, fold_drivers(sums, step, driver))


def _count(sums: Sums, step: str) -> int:
    return sums.steps[step].replicates // 2
