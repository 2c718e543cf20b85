"""Standardised differences between a table's groups."""

import math

from msgspec.structs import replace

from coxveil_core.analyses.describe.result import Group, Variable


def with_differences(group: Group, reference: Group, unweighted: tuple[Group, Group]) -> Group:
    """The gap between two groups' means or shares, over the root of the mean of their unweighted sample variances."""

    def variable(own: Variable, base: Variable, *plain: Variable) -> Variable:
        smd = _scaled(own.mean, base.mean, [None if each.sd is None else each.sd**2 for each in plain])
        if own.levels is None:
            return replace(own, smd=smd)
        levels = [
            replace(level, smd=_scaled(level.share, other.share, [_share_variance(each, place) for each in plain]))
            for place, (level, other) in enumerate(zip(own.levels, base.levels or (), strict=True))
        ]
        return replace(own, smd=smd, levels=levels)

    columns = (each.variables for each in (group, reference, *unweighted))
    return replace(group, variables=[variable(*row) for row in zip(*columns, strict=True)])


def _share_variance(variable: Variable, place: int) -> float | None:
    counts = [level.count for level in variable.levels or ()]
    known = sum(counts)
    return counts[place] * (known - counts[place]) / known / (known - 1) if known > 1 else None


def _scaled(value: float | None, base: float | None, variances: list[float | None]) -> float | None:
    if value is None or base is None or None in variances or not any(variances):
        return None
    return (value - base) / math.sqrt(sum(filter(None, variances)) / 2)
