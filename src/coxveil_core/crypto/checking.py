"""What the key holders' answers prove about a sum, when some may be wrong.

Any t honest holders open the true sum. So a sum is accepted if it is the only one that some set of liars can explain,
where the liars are fewer than t and leave t of those who answered. With just t answers that proves nothing.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from coxveil_core.arrays import Floats, Ints

Quorum = tuple[str, ...]
_FLOODING = 1e-8
_ROUNDING = 1e-14


@dataclass(frozen=True)
class Finding:
    """`total` is None if the answers fit no one sum, and `faulty` is then the one holder who could have caused that."""

    total: Floats | Ints | None
    checked: bool
    faulty: tuple[str, ...] = ()


def answers_wanted(holders: int, threshold: int) -> int:
    """Among 2t − 1 holders, t are honest. More answers are needed only to settle a dispute."""
    return min(holders, 2 * threshold - 1)


def same_sum(one: Floats | Ints, other: Floats | Ints, *, approximate: bool) -> bool:
    """Each CKKS opening has flooding noise of its own."""
    if not approximate or one.shape != other.shape:
        return np.array_equal(one, other)
    return bool(np.abs(one - other).max() <= _FLOODING + _ROUNDING * np.abs(one).max())


def examine(
    answered: Collection[str], threshold: int, opening: Callable[[Quorum], Floats | Ints | None], *, approximate: bool
) -> Finding:
    """`opening` gives the sum that t holders open, or None if it is garbled."""
    holders, sums = sorted(answered), list[Floats | Ints]()

    def label(quorum: Quorum) -> int | None:
        if (total := opening(quorum)) is None:
            return None
        sums.append(total)
        return next(at for at, known in enumerate(sums) if same_sum(known, total, approximate=approximate))

    opened = {quorum: label(quorum) for quorum in combinations(holders, threshold)}
    explanations: dict[frozenset[str], int] = {}
    for count in range(min(threshold - 1, len(holders) - threshold) + 1):
        for liars in map(frozenset, combinations(holders, count)):
            first, *others = {at for quorum, at in opened.items() if liars.isdisjoint(quorum)}
            if first is not None and not others:
                explanations[liars] = first
    if len(possible := set(explanations.values())) == 1:
        faulty = tuple(name for name in holders if all(name in liars for liars in explanations))
        return Finding(sums[possible.pop()], len(holders) > threshold, faulty)
    alone = [name for liars in explanations if len(liars) == 1 for name in liars]
    return Finding(None, False, tuple(alone) if len(alone) == 1 else ())
