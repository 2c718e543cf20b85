"""A site's half of the search for exact quantiles: counts of its values in ever narrower ranges.

A float's bits, suitably flipped, are a key that sorts as the float does. A range is all keys with a given prefix.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from coxveil_core import limits
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout

KEY_BITS = 64
MOST_BITS = 12
"""A float's sign and exponent."""
_SIGN, _ALL = 1 << 63, (1 << KEY_BITS) - 1


class Ranges(Struct, frozen=True, forbid_unknown_fields=True):
    """Each range is a series's number and its lowest key. It spans `open_bits`, of which `bits` divide it."""

    ranges: list[tuple[Annotated[int, Meta(ge=0)], Annotated[int, Meta(ge=0)]]]
    open_bits: Annotated[int, Meta(ge=1, le=KEY_BITS)]
    bits: Annotated[int, Meta(ge=1, le=MOST_BITS)]

    @property
    def layout(self) -> Layout:
        """The count and two moments of each byte of the keys tell whether a range holds just one value, and which."""
        ranges = len(self.ranges)
        return Layout(mass=(ranges, 2**self.bits), count=ranges, first=(ranges, 8), second=(ranges, 8))


@dataclass(frozen=True)
class Series:
    """A site's values as sorted keys, with their weights."""

    keys: "np.ndarray[tuple[int, ...], np.dtype[np.uint64]]"
    weights: Floats

    @classmethod
    def of(cls, values: Floats, weights: Floats | None = None) -> "Series":
        """Leaves out values that are not finite."""
        known = np.isfinite(values)
        bits = (values[known] + 0.0).view(np.uint64)  # adding zero turns −0 into 0
        keys = np.where(bits >= np.uint64(_SIGN), ~bits, bits | np.uint64(_SIGN))
        order = np.argsort(keys)
        return cls(keys[order], np.ones(len(keys)) if weights is None else weights[known][order])


def value_of(key: int) -> float:
    return float(np.uint64(key ^ _SIGN if key >= _SIGN else key ^ _ALL).view(np.float64))


def range_counts(series: Sequence[Series], asked: Ranges) -> Floats:
    layout = asked.layout
    if layout.length > limits.SLOTS:
        raise ValueError("too many ranges")
    values = np.zeros(layout.length)
    blocks = layout.unpack(values)
    for place, (number, low) in enumerate(asked.ranges):
        one, high = series[number], low + 2**asked.open_bits - 1
        inside = slice(one.keys.searchsorted(np.uint64(low)), one.keys.searchsorted(np.uint64(high), "right"))
        keys = one.keys[inside]
        bins = ((keys - np.uint64(low)) >> np.uint64(asked.open_bits - asked.bits)).astype(np.int64)
        digits = keys.astype("<u8").view(np.uint8).reshape(-1, 8).astype(np.float64)
        blocks["mass"][place] = np.bincount(bins, one.weights[inside], minlength=2**asked.bits)
        blocks["count"][place] = len(keys)
        blocks["first"][place], blocks["second"][place] = digits.sum(axis=0), (digits**2).sum(axis=0)
    return values
