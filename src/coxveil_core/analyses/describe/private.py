"""The private Table 1: one Gaussian release, and then arithmetic on it alone that makes the table add up."""

import math
from statistics import NormalDist

import numpy as np
from msgspec.structs import replace

from coxveil_core.analyses.describe.counted import CLEAR_OF_NOISE, counted
from coxveil_core.analyses.describe.options import DescribeOptions
from coxveil_core.analyses.describe.result import Description, Group, Variable
from coxveil_core.analyses.describe.sharing import share
from coxveil_core.analyses.describe.statistic import VECTORS, Described, FromRanges, TableShape
from coxveil_core.arrays import Bools, Floats
from coxveil_core.engine.known import Known
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.whole_counts import apportioned
from coxveil_core.study.groups import SEVERAL, has_ids, set_apart_warning

_FALSE_ALARM = 0.002
"""The chance that a table of complete data shows a missing value, or a group of patients that is not there."""
_MEAN_Z = NormalDist().inv_cdf(0.975)
Blocks = dict[str, Floats]


def describe_privately(sums: Sums, options: DescribeOptions) -> Description:
    shape = TableShape(options, sums.scope.dictionary, private=True)
    clip = math.sqrt(1 + len(shape.variables))
    noisy = sums.gaussian(VECTORS, FromRanges(), shape.layout.length, clip=clip, rho=sums.rho)
    released = shape.blocks(noisy.values)
    labels = [*shape.groups.labels, SEVERAL][: shape.rows]
    # Most cohorts have nobody in these groups, so each is taken as empty unless it stands out from the noise.
    doubtful = np.append(shape.groups.lacking, True)[: shape.rows]
    tests = np.count_nonzero(doubtful) + len(shape.variables) * (1 + shape.rows)
    threshold = noisy.sd * NormalDist().inv_cdf(1 - _FALSE_ALARM / tests)
    patients = _patients(shape, released, doubtful, threshold)
    if sums.known is not None:
        patients = _as_in_the_plan(sums.known, labels, patients, doubtful, noisy.sd)
    whole = _reconciled(shape, released, patients, doubtful, threshold)
    occupied = ~doubtful | (whole["patients"] > 0)

    def group(label: str, rows: Bools) -> Group:
        counts, raw = ({name: block[rows].sum(axis=0) for name, block in each.items()} for each in (whole, released))
        patients, sd = float(counts["patients"]), noisy.sd * math.sqrt(max(np.count_nonzero(rows), 1))

        def variable(each: Described) -> Variable:
            row = counted(each, patients, float(counts[each.missing]), counts[each.sums], sd)
            n = float(raw["patients"] - raw[each.missing])
            if each.span is None or each.levels is not None or n <= max(CLEAR_OF_NOISE * sd * math.sqrt(2), 0.5):
                return row
            return _with_moments(row, each.span, raw[each.sums], n, sd)

        return Group(label, patients, list(map(variable, shape.variables)))

    groups = [group(label, occupied & (np.arange(shape.rows) == row)) for row, label in enumerate(labels) if options.by]
    left_out = f"These columns have no range in the study, so they are left out: {', '.join(shape.unbounded)}."
    warnings = [left_out] if shape.unbounded else []
    if shape.groups.may_overlap and groups[-1].n:
        warnings.append(set_apart_warning(groups[-1].n, options.by))
    groups = [group("all", occupied), *groups]
    if sums.known is not None:
        by_level, count_sd = () if options.cuts else options.by, noisy.sd * math.sqrt(np.count_nonzero(occupied))
        share(sums.known, groups, by_level, sums.scope.dictionary, count_sd)
    return Description(groups, noisy.sd, warnings, has_ids(sums.scope.dictionary), threshold)


def _patients(shape: TableShape, released: Blocks, doubtful: Bools, threshold: float) -> Floats:
    """The whole size of each group."""
    categories = [each for each in shape.variables if each.levels is not None]
    # Each category counts the group's patients once more, so least squares weighs those counts by their noise.
    totals = [released[each.missing] + released[each.sums].sum(axis=1) for each in categories]
    weights = [1.0, *(1 / (1 + len(each.levels or ())) for each in categories)]
    estimate = np.average([released["patients"], *totals], axis=0, weights=weights)
    occupied = ~doubtful | (estimate > threshold / math.sqrt(sum(weights)))
    return np.asarray(np.rint(np.maximum(estimate, 0)) * occupied)


def _as_in_the_plan(known: Known, labels: list[str], patients: Floats, doubtful: Bools, sd: float) -> Floats:
    rows = np.flatnonzero(~doubtful | (patients > 0))
    total, agreed = known.cohort(float(patients.sum()), sd * math.sqrt(len(rows))), np.zeros_like(patients)
    agreed[rows] = known.groups([labels[row] for row in rows], patients[rows], total)
    return agreed


def _reconciled(shape: TableShape, released: Blocks, sizes: Floats, doubtful: Bools, threshold: float) -> Blocks:
    """Whole counts, none negative, in which each category's levels and missing values add up to their group."""
    whole, occupied = {"patients": sizes}, ~doubtful | (sizes > 0)
    for each in shape.variables:
        missing, levels = released[each.missing], released[each.sums]
        seen = missing[occupied]
        incomplete = max(seen.max(), seen.sum() / math.sqrt(len(seen))) > threshold
        whole[each.missing], whole[each.sums] = np.zeros_like(missing), np.zeros_like(levels)
        for row, patients in enumerate(whole["patients"]):
            if each.levels is None:
                whole[each.missing][row] = incomplete * np.clip(np.rint(missing[row]), 0, patients)
            elif incomplete:
                cells = apportioned(np.append(missing[row], levels[row]), patients)
                whole[each.missing][row], whole[each.sums][row] = cells[0], cells[1:]
            else:
                whole[each.sums][row] = apportioned(levels[row], patients)
    return {name: block + 0.0 for name, block in whole.items()}  # adding zero turns −0 into 0


def _with_moments(row: Variable, span: tuple[float, float], sums: Floats, n: float, sd: float) -> Variable:
    """Undo the map to [−1, 1]. The noise is by the delta method, and includes that of the two counts behind `n`."""
    low, high = span
    first, second = np.clip(sums * math.sqrt(2) / n, -1, 1).tolist()
    unit, half = sd * math.sqrt(2) / n, (high - low) / 2
    mean, mean_noise = low + half * (first + 1), half * unit * math.hypot(1, first)
    variance = max((second + 1) / 2 - first**2, 0.0) * n / max(n - 1, 1)
    variance_noise = unit * math.hypot(0.5, 2 * first, second / 2 - 2 * first**2)
    has_spread = variance > variance_noise and n > 1.5
    least, most = mean - _MEAN_Z * mean_noise, mean + _MEAN_Z * mean_noise
    # A mean is swamped if it cannot be told from an end of its range or, with no spread to judge it by, from zero.
    if least <= low or most >= high or (least < 0 < most and not has_spread):
        return replace(row, mean_noise=mean_noise, mean_between=(max(least, low), min(most, high)))
    row = replace(row, mean=mean, mean_noise=mean_noise)
    if not has_spread:
        return row
    spread = math.sqrt(variance)
    spread_noise = max(math.sqrt(variance + variance_noise) - spread, spread - math.sqrt(variance - variance_noise))
    return replace(row, sd=half * spread, sd_noise=half * spread_noise)
