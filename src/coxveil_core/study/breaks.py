"""R's `cut`, with breaks that the formula states."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import label, quoted
from coxveil_core.study.expressions import literal, literals, numbers
from coxveil_core.study.syntax import Node


@dataclass(frozen=True)
class Breaks:
    """Each interval holds its `right` end, or else its left. With `outermost`, the open outer end is closed too."""

    points: tuple[float, ...]
    right: bool
    outermost: bool
    labels: tuple[str, ...]

    @classmethod
    def of(cls, call: Node, given: Mapping[str, Node]) -> "Breaks":
        points = tuple(sorted(numbers(given["breaks"])))
        if not 2 <= len(set(points)) == len(points) <= bounds.LEVELS:
            raise InputError(
                f"{quoted(call)} must state all its breaks, each once, because no party holds the data's range. "
                "Write it as in cut(age, c(0, 50, 65, Inf))."
            )
        right, outermost = _switch(given, "right", default=True), _switch(given, "include.lowest", default=False)
        stated = literals(given["labels"]) if "labels" in given else None
        labels = tuple(_intervals(points, right, outermost) if stated is None else map(label, stated))
        if not len(set(labels)) == len(labels) == len(points) - 1 or stated == [False]:
            raise InputError(f"{quoted(call)} needs a different label for each of its {len(points) - 1} intervals.")
        return cls(points, right, outermost, labels)

    def index(self, values: Floats) -> Floats:
        """Each value's interval, or NaN if it has none."""
        last = len(self.labels) - 1
        index = np.searchsorted(self.points, values, side="left" if self.right else "right") - 1
        if self.outermost:
            index = np.where(values == self.points[0 if self.right else -1], 0 if self.right else last, index)
        return np.where((index >= 0) & (index <= last), index, np.nan)


def _switch(given: Mapping[str, Node], name: str, *, default: bool) -> bool:
    value = literal(given[name]) if name in given else default
    if not isinstance(value, bool):
        raise InputError(f"In cut(), `{name}` must be TRUE or FALSE.")
    return value


def _intervals(points: tuple[float, ...], right: bool, outermost: bool) -> list[str]:
    """R writes the ends to three digits, or to as many more as tell them apart."""
    for digits in range(3, 13):
        ends = [f"{point + 0.0:.{digits}g}" if math.isfinite(point) else label(point) for point in points]
        if len(set(ends)) == len(ends):
            break
    if (ends[0], ends[-1]) == ("-Inf", "Inf"):
        ends[-1] = " Inf"  # R pads the two to one width
    labels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if outermost and right:
        labels[0] = f"[{labels[0][1:]}"
    elif outermost:
        labels[-1] = f"{labels[-1][:-1]}]"
    return labels
