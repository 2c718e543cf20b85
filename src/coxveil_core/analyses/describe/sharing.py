"""What a private Table 1 tells the models of its plan, so that they need not survey the same columns."""

import math
from collections.abc import Sequence

from coxveil_core.analyses.describe.result import Group, Variable
from coxveil_core.engine.known import Known
from coxveil_core.numerics.location import Centre
from coxveil_core.study.dictionary import Category, Column, Dictionary, Number
from coxveil_core.study.groups import has_ids, public_range

_SKEW_ERROR, _GUESS_ERROR = 0.15, 0.4
"""A model goes by the mean absolute deviation. These are its errors given the standard deviation, and without it."""


def share(known: Known, groups: Sequence[Group], by: Sequence[str], dictionary: Dictionary, count_sd: float) -> None:
    """The first of the `groups` is everyone."""
    everyone = groups[0]
    for variable in everyone.variables:
        name, column = variable.column, dictionary[variable.column]
        if not has_ids(dictionary):  # or else a model may keep a patient's other rows
            known.missing.setdefault(name, variable.missing)
        if variable.levels is not None:
            known.learn(_of_levels(name, column, [level.count for level in variable.levels], count_sd))
        elif (span := public_range(column)) is not None and (centre := _of_number(variable, *span)) is not None:
            known.learn({name: centre})
    if len(by) == 1:
        known.learn(_of_levels(by[0], dictionary[by[0]], [group.n for group in groups[1:]], count_sd))


def _of_levels(name: str, column: Column, counts: Sequence[float], sd: float) -> dict[str, Centre]:
    """Counts beyond those of the column's levels are ignored."""
    values = (column.levels or column.range) if isinstance(column, Number) else None
    two_valued = isinstance(column, Number) and (len(column.levels or ()) == 2 or column.range == (0, 1))
    levels = len(column.labels) if isinstance(column, Category) else 2
    total = max(sum(counts[:levels]), 1)
    centres = [Centre.of_level(count / total, sd / total) for count in counts[:levels]]
    if isinstance(column, Category):
        return {f"{name}{level}": centre for level, centre in zip(column.labels, centres, strict=True)}
    if not two_valued or values is None or len(values) != 2:
        return {}
    low, gap, upper = values[0], values[1] - values[0], centres[1]
    return {name: Centre(low + gap * upper.origin, gap * upper.scale, upper.origin_sd, upper.scale_sd)}


def _of_number(variable: Variable, low: float, high: float) -> Centre | None:
    if not (noise := variable.mean_noise):
        return None
    mean = sum(variable.mean_between or ()) / 2 if variable.mean is None else variable.mean
    if variable.sd and variable.sd_noise is not None:
        return Centre(mean, variable.sd, noise / variable.sd, math.hypot(variable.sd_noise / variable.sd, _SKEW_ERROR))
    # A deviation that the noise hides is a small part of the range, and seldom more than the way to its nearer end.
    scale = max(min(mean - low, high - mean, (high - low) / 8), 2 * noise)
    return Centre(mean, scale, noise / scale, _GUESS_ERROR)
