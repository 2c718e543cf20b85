"""How a driver calls another: on a step that its analysis declared, with a share of the budget."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from coxveil_core.arrays import Floats
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.bundle import Part, bundle
from coxveil_core.kernel.query import Query


def enter(
    sums: Sums, name: str, *, rho: float | None = None, replicate: int = 0, numbers: Iterable[float] = ()
) -> Sums:
    """The step's own view of the federation. It may spend `rho`, by default all that is left, and no more.

    `numbers` are the public inputs of its derived columns, in their order. `replicate` counts from 1.
    """
    step, inputs = sums.steps[name], tuple(map(float, numbers))
    scope = step.scope(sums.scope)

    def ask(query: Query) -> Floats:
        return sums.send(bundle([Part(query, name, replicate, inputs)], len(scope.sites)))

    return replace(
        sums,
        scope=scope,
        ask=ask,
        rng=sums.rng.spawn(1)[0],
        rho=sums.rho_left if rho is None else rho,
        steps=step.analysis.needs(scope, step.options).steps,
        rounds=0,
        spent=0.0,
    )


def run_step(
    sums: Sums, name: str, *, rho: float | None = None, replicate: int = 0, numbers: Iterable[float] = ()
) -> Any:
    """The result of a step that is a whole analysis, just as its own job would give it."""
    step = sums.steps[name]
    assert isinstance(step.analysis, Analysis), "this step has no driver of its own"
    return step.analysis.drive(enter(sums, name, rho=rho, replicate=replicate, numbers=numbers), step.options)
