"""Table 1: counts, means, standard deviations and shares missing."""

import math
from collections.abc import Callable
from functools import partial

import msgspec
import numpy as np

from coxveil_core.analyses.analysis import Analysis, Plan, Scope
from coxveil_core.analyses.describe.options import DescribeOptions, Description, Group, Level, Variable
from coxveil_core.analyses.describe.statistic import (
    TOTALS,
    VECTORS,
    Centres,
    FromRanges,
    Sheet,
    Slots,
    census,
    prepare_exact,
    prepare_private,
)
from coxveil_core.analyses.sums import WIDEST, Sums
from coxveil_core.arrays import Floats

_CLEAR_OF_NOISE = 3.0
"""A denominator must be this many standard deviations of its noise above zero."""


def _plan(scope: Scope, options: DescribeOptions, *, private: bool) -> Plan:
    return Plan(Sheet(options, scope.dictionary, private=private).columns, rounds=1 if private else 2)


def _exact(sums: Sums, options: DescribeOptions) -> Description:
    """Two passes, since squares about a far centre would lose a small spread to rounding."""
    sheet = Sheet(options, sums.scope.dictionary, private=False)
    firsts = np.array([variable.first for variable in sheet.numbers], dtype=np.int64)

    def ask(centres: Centres, bounds: float) -> tuple[Floats, Floats, Floats]:
        totals = sums.exact(TOTALS, centres, sheet.length, bounds=bounds, width=WIDEST).reshape(-1, sheet.width)
        known = totals[:, :1] - totals[:, firsts]
        return totals, known, centres.centre + centres.scale * totals[:, firsts + 1] / np.maximum(known, 1)

    hints = [max(map(abs, variable.span or (0,))) or 1.0 for variable in sheet.numbers]
    scale = np.tile(np.array(hints, dtype=np.float64), (len(sheet.groups), 1))
    totals, known, means = ask(Centres(np.zeros_like(scale), scale), 2.0**100)
    squares = np.zeros_like(scale)
    if sheet.numbers:
        scale = scale * np.maximum(np.sqrt(totals[:, firsts + 2] / np.maximum(known, 1)), 2.0**-4)
        totals, known, means = ask(Centres(means, scale), 2.0**32)
        squares = scale**2 * np.maximum(totals[:, firsts + 2] - totals[:, firsts + 1] ** 2 / np.maximum(known, 1), 0)

    def group(label: str, rows: slice) -> Group:
        def moments(variable: Slots, row: Variable, n: float) -> Variable:
            place = rows, sheet.numbers.index(variable)
            mean = float(known[place] @ means[place] / n)
            spread = squares[place].sum() + known[place] @ (means[place] - mean) ** 2
            return msgspec.structs.replace(row, mean=mean, sd=math.sqrt(spread / (n - 1)) if n > 1 else None)

        return _group(label, sheet, totals[rows].sum(axis=0), 0.0, moments)

    return Description([group(*each) for each in _rows(sheet)], 0.0, [])


def _private(sums: Sums, options: DescribeOptions) -> Description:
    sheet = Sheet(options, sums.scope.dictionary, private=True)
    noisy = sums.gaussian(VECTORS, FromRanges(), sheet.length, clip=math.sqrt(1 + len(sheet.variables)), rho=sums.rho)
    groups = []
    for label, rows in _rows(sheet):
        parts = noisy.values.reshape(-1, sheet.width)[rows]
        total, sd = parts.sum(axis=0), noisy.sd * math.sqrt(len(parts))
        groups.append(_group(label, sheet, total, sd, partial(_noisy_moments, total, sd)))
    left_out = f"These columns have no range in the study, so they are left out: {', '.join(sheet.unbounded)}."
    return Description(groups, noisy.sd, [left_out] if sheet.unbounded else [])


def _noisy_moments(total: Floats, sd: float, variable: Slots, row: Variable, n: float) -> Variable:
    """Undo the map to [−1, 1]. The noise is by the delta method, and includes that of the two counts behind `n`."""
    assert variable.span is not None
    low, high = variable.span
    first, second = np.clip(total[variable.first + 1 : variable.end] * math.sqrt(2) / n, -1, 1).tolist()
    unit, half = sd * math.sqrt(2) / n, (high - low) / 2
    variance = max((second + 1) / 2 - first**2, 0.0) * n / max(n - 1, 1)
    variance_noise = unit * math.hypot(0.5, 2 * first, second / 2 - 2 * first**2)
    spread = math.sqrt(variance)
    spread_noise = max(math.sqrt(variance + variance_noise) - spread, spread - max(variance - variance_noise, 0) ** 0.5)
    return msgspec.structs.replace(
        row,
        mean=low + half * (first + 1),
        sd=half * spread if variance > variance_noise and n > 1.5 else None,
        mean_noise=half * unit * math.hypot(1, first),
        sd_noise=half * spread_noise if variance > variance_noise and n > 1.5 else None,
    )


def _rows(sheet: Sheet) -> list[tuple[str, slice]]:
    parts = [(label, slice(row, row + 1)) for row, label in enumerate(sheet.groups.labels)]
    return [("all", slice(None)), *(parts if sheet.groups.columns else [])]


def _group(
    label: str, sheet: Sheet, total: Floats, sd: float, moments: Callable[[Slots, Variable, float], Variable]
) -> Group:
    def share(part: float, whole: float, terms: int) -> float | None:
        return min(max(part / whole, 0.0), 1.0) if whole > _CLEAR_OF_NOISE * sd * math.sqrt(terms) else None

    n, variables = float(total[0]), []
    for variable in sheet.variables:
        missing, *counts = total[variable.first : variable.end].tolist()
        row = Variable(column=variable.column, missing=missing, share_missing=share(missing, n, 1))
        if variable.levels is not None:
            shares = [share(count, sum(counts), len(counts)) for count in counts]
            row = msgspec.structs.replace(row, levels=list(map(Level, variable.levels, counts, shares)))
        elif n - missing > max(_CLEAR_OF_NOISE * sd * math.sqrt(2), 0.5):
            row = moments(variable, row, n - missing)
        variables.append(row)
    return Group(label, n, variables)


DESCRIBE = Analysis(
    "describe",
    False,
    DescribeOptions,
    Description,
    partial(_plan, private=False),
    prepare_exact,
    (TOTALS,),
    _exact,
    census,
)
PRIVATE_DESCRIBE = Analysis(
    "private-describe",
    True,
    DescribeOptions,
    Description,
    partial(_plan, private=True),
    prepare_private,
    (VECTORS,),
    _private,
)
