"""Drivers that do not depend on one another share their rounds.

Each is a greenlet, so it stays a plain blocking function. They take turns in a fixed order, which keeps a replay exact.
"""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from greenlet import getcurrent, greenlet

from coxveil_core import limits
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.bundle import Part, bundle, parts_of, releases_of
from coxveil_core.kernel.mechanisms import Composition, Exact, Gaussian
from coxveil_core.kernel.query import LOCKSTEP, Query

T = TypeVar("T")
_PART_OVERHEAD = 512
"""More than the bytes that a part adds to its parameters and its grid."""


def together(
    sums: Sums,
    drivers: Sequence[Callable[[Sums], T]],
    *,
    after: Sequence[Collection[int]] = (),
    held: Callable[[int], bool] = lambda _index: False,
) -> list[T]:
    """Each driver's result, in the rounds that the slowest needs. An error in one ends them all.

    The analysis must declare steps, which is what lets its job send a bundle. Give a private driver its share with
    `enter`: the branches draw on one budget. `after` lists, for each driver, the earlier ones that it waits for.
    A driver also waits while it is `held`, which may be only while another runs.
    """
    if len(drivers) == 1:
        return [drivers[0](sums)]
    scheduler, tasks = getcurrent(), [greenlet(driver) for driver in drivers]
    turns: dict[int, Any] = {
        index: replace(sums, ask=scheduler.switch, rng=rng, rho=sums.rho_left, rounds=0, spent=0.0)
        for index, rng in enumerate(sums.rng.spawn(len(tasks)))
    }
    results: dict[int, T] = {}
    while turns:
        waiting: dict[int, Query] = {}
        unstarted: dict[int, Any] = {}
        # Those that have started go first, so that the others see what the last round brought.
        for index, given in sorted(turns.items(), key=lambda turn: not tasks[turn[0]]):
            if not tasks[index] and (held(index) or any(one not in results for one in (after[index] if after else ()))):
                unstarted[index] = given
                continue
            yielded = tasks[index].switch(given)
            (results if tasks[index].dead else waiting)[index] = yielded
        turns = unstarted
        for group in _rounds(waiting, sums):
            turns.update(zip(group, _ask(sums, [waiting[index] for index in group]), strict=True))
        turns = dict(sorted(turns.items()))
    return [results[index] for index in range(len(tasks))]


def _ask(sums: Sums, queries: list[Query]) -> list[Floats]:
    if len(queries) == 1:
        return [sums.send(queries[0])]
    sites = len(sums.scope.sites)
    total = sums.send(bundle([part for query in queries for part in _parts(query, sites)], sites))
    return np.split(total, np.cumsum([query.slots(sites) for query in queries])[:-1])


def _parts(query: Query, sites: int) -> tuple[Part, ...]:
    return parts_of(query, sites) if query.statistic == LOCKSTEP else (Part(query),)


def _rounds(waiting: dict[int, Query], sums: Sums) -> Iterator[list[int]]:
    """As few rounds as the limits allow. A selection, whose sum has no noise, is among those that go alone."""
    sites = len(sums.scope.sites)
    room = np.array([sums.capacity, limits.PARAMETER_BYTES, limits.PARTS, limits.PRIVATE_PARTS])
    group, used = list[int](), np.zeros_like(room)
    for index, query in waiting.items():
        if not isinstance(query.mechanism, Exact | Gaussian | Composition):
            yield [index]
            continue
        releases = 0 if isinstance(query.mechanism, Exact) else len(releases_of(query.mechanism))
        size = len(query.parameters) + len(query.exponents) + _PART_OVERHEAD
        load = np.array([query.slots(sites), size, len(_parts(query, sites)), releases])
        if group and (used + load > room).any():
            yield group
            group, used = [], np.zeros_like(room)
        group.append(index)
        used += load
    if group:
        yield group
