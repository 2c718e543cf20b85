"""The exact Table 1, which is that of the pooled rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from msgspec.structs import replace

from coxveil_core.analyses.describe.counted import counted
from coxveil_core.analyses.describe.differences import with_differences
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.describe.result import Description, Group, Quartiles, Variable
from coxveil_core.analyses.describe.statistic import RANGE_COUNTS, TOTALS, Centres, Described, TableShape
from coxveil_core.arrays import Floats
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.quantiles import quantiles
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.study.groups import has_ids, overlap_warning


class _Pass:
    """One round. `known`, `means` and `squares` have a column for each number, in each row of the layout."""

    def __init__(self, sums: Sums, shape: TableShape, centres: Centres, bounds: float) -> None:
        totals = sums.exact(TOTALS, centres, shape.layout.length, bounds=bounds, width=WIDEST)
        self.blocks, self.several = shape.blocks(totals), float(shape.layout.unpack(totals)["several"].sum())
        self.known, first, second = np.zeros((3, *centres.scale.shape))
        for place, number in enumerate(shape.numbers):
            self.known[:, place] = self.blocks["patients"] - self.blocks[number.missing]
            first[:, place], second[:, place] = self.blocks[number.sums].T
        patients = np.where(self.known > 0, self.known, 1)
        self.means: Floats = centres.centre + centres.scale * first / patients
        self.squares: Floats = centres.scale**2 * np.maximum(second - first**2 / patients, 0)
        self.next_scale: Floats = centres.scale * np.maximum(np.sqrt(second / patients), 2.0**-4)


def describe_exactly(sums: Sums, options: DescribeOptions) -> Description:
    shape = TableShape(options, sums.scope.dictionary, private=False)
    parts: list[Callable[[Sums], Any]] = [partial(_passes, shape, options.weights is not None)]
    if "quartiles" in sums.steps:
        parts.append(partial(_quartiles, shape, options.weights is not None))
    (plain, weighted), *quartiles = together(sums, parts)

    everyone = slice(-1, None) if shape.groups.may_overlap else slice(None)
    places = [("all", everyone)]
    places += [(label, slice(row, row + 1)) for row, label in enumerate(shape.groups.labels) if options.by]
    groups = unweighted = [_group(shape, plain, label, rows) for label, rows in places]
    if weighted is not None:
        groups = [_group(shape, weighted, *place, each) for place, each in zip(places, unweighted, strict=True)]
    if quartiles:
        groups = list(map(_with_quartiles, groups, quartiles[0]))
    if options.smd:
        compared = [row + 1 for row, lacks in enumerate(shape.groups.lacking) if groups[row + 1].n and not lacks]
        for row in compared[1:]:
            pair = unweighted[row], unweighted[compared[0]]
            groups[row] = replace(with_differences(groups[row], groups[compared[0]], pair), reference=pair[1].group)
    warnings = [overlap_warning(plain.several, options.by)] if plain.several else []
    return Description(groups, 0.0, warnings, has_ids(sums.scope.dictionary))


def _passes(shape: TableShape, weighted: bool, sums: Sums) -> tuple[_Pass, _Pass | None]:
    """Two passes, since squares about a far centre would lose a small spread to rounding. Weights take a third."""
    hints = [max(map(abs, variable.span or (0,))) or 1.0 for variable in shape.numbers]
    scale = np.tile(np.array(hints, dtype=np.float64), (shape.rows, 1))
    centres = Centres(np.zeros_like(scale), scale)
    found = _Pass(sums, shape, centres, 2.0**100)
    if shape.numbers:
        centres = Centres(found.means, found.next_scale)
        found = _Pass(sums, shape, centres, 2.0**32)
    return found, _Pass(sums, shape, replace(centres, weighted=True), 2.0**50) if weighted else None


def _group(shape: TableShape, found: _Pass, label: str, rows: slice, unweighted: Group | None = None) -> Group:
    """A weighted variance is that of R's `svyvar`, whose correction counts patients and not their weight."""
    total = {name: block[rows].sum(axis=0) for name, block in found.blocks.items()}
    size = float(total["patients"])

    def variable(index: int, each: Described) -> Variable:
        row = counted(each, size, float(total[each.missing]), total[each.sums])
        known = size - row.missing
        n = known if unweighted is None else unweighted.n - unweighted.variables[index].missing
        if not n or (each.levels is not None and each.pair is None):
            return row
        if each.pair is None:
            place = rows, shape.numbers.index(each)
            mean = float(found.known[place] @ found.means[place] / known)
            spread = found.squares[place].sum() + found.known[place] @ (found.means[place] - mean) ** 2
            row = replace(row, mean=mean)
        else:
            spread = (each.pair[1] - each.pair[0]) ** 2 * total[each.sums].prod() / known
        return replace(row, sd=math.sqrt(spread * (n / known) / (n - 1)) if n > 1 else None)

    group = Group(label, size, [variable(*each) for each in enumerate(shape.variables)])
    return group if unweighted is None else replace(group, patients=int(unweighted.n))


def _quartiles(shape: TableShape, weighted: bool, sums: Sums) -> list[dict[str, Quartiles | None]]:
    """For each group of the table, by column."""
    wanted = [(0.25, 0.5, 0.75)] * (shape.shown * len(shape.numbers))
    found = iter(quantiles(enter(sums, "quartiles"), RANGE_COUNTS, wanted, weighted=weighted))
    return [
        {number.column: Quartiles(*three) if (three := next(found)) else None for number in shape.numbers}
        for _ in range(shape.shown)
    ]


def _with_quartiles(group: Group, found: dict[str, Quartiles | None]) -> Group:
    variables = [replace(each, quartiles=found.get(each.column, each.quartiles)) for each in group.variables]
    return replace(group, variables=variables)
