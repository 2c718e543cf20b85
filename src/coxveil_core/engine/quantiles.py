"""Exact quantiles of the pooled values, by a radix search that all series and probabilities share.

It opens each quantile, which is one patient's value, and counts near it that can give away its neighbours' too.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.kernel.statistic import Statistic
from coxveil_core.numerics.order import KEY_BITS, MOST_BITS, Ranges, value_of

_BINS = 2**16
"""In one round, over all ranges."""
_FEWEST_BITS, _LATER_BITS = 4, 8
ROUNDS = 2 * KEY_BITS // _FEWEST_BITS
"""The most that a search can ask for, with each round asked twice. It usually takes three or four."""


@dataclass
class _Target:
    """The lowest value of a series at which its cumulative mass reaches `mass`, counted from the key `low`."""

    series: int
    mass: float
    low: int = 0
    value: float | None = None


def quantiles(
    sums: Sums, statistic: Statistic[Any, Ranges], probabilities: Sequence[Sequence[float]], *, weighted: bool = False
) -> list[list[float] | None]:
    """Each series's quantiles at its probabilities, or None if it has no values. `statistic` gives `range_counts`.

    They are R's type 7. Weighted ones are the lowest values that have that share of the weight at or below them.
    """
    asked = _ranges([(series, 0) for series in range(len(probabilities))], KEY_BITS, MOST_BITS)
    found = _ask(sums, statistic, asked, weighted)
    totals = found["mass"].sum(axis=1).tolist()
    brackets = [
        [_bracket(series, total, each, weighted) for each in wanted] if total else None
        for series, (total, wanted) in enumerate(zip(totals, probabilities, strict=True))
    ]
    targets = [target for one in brackets for lower, upper, _ in one or () for target in (lower, upper)]
    while targets := _narrow(targets, asked, found):
        places = sorted({(target.series, target.low) for target in targets})
        asked = _ranges(places, asked.open_bits - asked.bits, _LATER_BITS)
        found = _ask(sums, statistic, asked, weighted)
    return [None if one is None else [_between(*bracket) for bracket in one] for one in brackets]


def _bracket(series: int, total: float, probability: float, weighted: bool) -> tuple[_Target, _Target, float]:
    """Two order statistics, and how far from the first to the second the quantile lies."""
    if weighted:
        # Equal weights often reach the share exactly, and rounding must not decide whether they do.
        mass = probability * total * (1 - 1e-12)
        return _Target(series, mass), _Target(series, mass), 0.0
    rank = 1 + (total - 1) * probability
    return _Target(series, math.floor(rank)), _Target(series, math.ceil(rank)), rank % 1


def _between(lower: _Target, upper: _Target, share: float) -> float:
    assert lower.value is not None
    assert upper.value is not None
    return lower.value if lower.value == upper.value else (1 - share) * lower.value + share * upper.value


def _ranges(places: list[tuple[int, int]], open_bits: int, most_bits: int) -> Ranges:
    bits = max((_BINS // len(places)).bit_length() - 1, _FEWEST_BITS)
    return Ranges(places, open_bits, min(bits, most_bits, open_bits))


def _ask(sums: Sums, statistic: Statistic[Any, Ranges], asked: Ranges, weighted: bool) -> dict[str, Floats]:
    layout = asked.layout
    return layout.unpack(sums.exact(statistic, asked, layout.length, width=WIDEST if weighted else 2))


def _narrow(targets: list[_Target], asked: Ranges, found: dict[str, Floats]) -> list[_Target]:
    """Settle each target whose range holds one value, and move the others into a bin. Returns those still open."""
    places = {pair: place for place, pair in enumerate(asked.ranges)}
    for target in targets:
        place = places[target.series, target.low]
        count, mass = found["count"][place], found["mass"][place]
        digits = np.rint(found["first"][place] / count)
        if np.array_equal([found["first"][place], found["second"][place]], [count * digits, count * digits**2]):
            target.value = value_of(int.from_bytes(digits.astype(np.uint8).tobytes(), "little"))
            continue
        filled = np.flatnonzero(mass)
        below = np.append(0, np.cumsum(mass[filled]))
        chosen = int(np.searchsorted(below[1:-1], target.mass))
        target.mass -= below[chosen]
        target.low += int(filled[chosen]) << (asked.open_bits - asked.bits)
        if asked.bits == asked.open_bits:
            target.value = value_of(target.low)
    return [target for target in targets if target.value is None]
