"""Private curves in two rounds: an outline of the times, to place intervals, and then a life table on those."""

import math

import numpy as np

from coxveil_core.analyses.analysis import Analysis, Plan, Scope
from coxveil_core.analyses.curves.cohort import Cohort
from coxveil_core.analyses.curves.estimator import band, interval, median
from coxveil_core.analyses.curves.log_rank import log_rank
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.result import Band, Curve, Curves, LogRank
from coxveil_core.analyses.private_curves.estimator import noisy_score, standard_errors, states
from coxveil_core.analyses.private_curves.life_table import NoisyTable
from coxveil_core.analyses.private_curves.statistic import (
    LIFE_TABLE,
    MAX_SLOTS,
    OFF_GRID_WEIGHT,
    OUTLINE,
    Cuts,
    prepare,
)
from coxveil_core.analyses.sums import NoisySum, Sums
from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Identifier

_OUTLINE_SHARE = 0.15
_OUTLINE_INTERVALS = 20
_FEWEST_INTERVALS, _MOST_INTERVALS = 4, 100
_DRAWN_STEPS = 16
"""A curve is interpolated within each interval, and drawn there as up to this many steps."""


def _plan(scope: Scope, options: CurveOptions) -> Plan:
    cohort = Cohort(options, scope.dictionary)
    for name, asked in (("weights", cohort.model.has_weights), ("cluster()", cohort.model.clustered)):
        if asked:
            raise InputError(f"Curves with {name} have no private form. Leave out {name}, or ε.")
    if _room(cohort) < _FEWEST_INTERVALS:
        raise InputError("There are too many curves and causes for a private job. Use fewer groups, or one cause.")
    return Plan(cohort.model.columns, rounds=2)


def _drive(sums: Sums, options: CurveOptions) -> Curves:
    cohort = Cohort(options, sums.scope.dictionary)
    # A horizon is often far beyond most events, so the outline is finer near zero.
    edges = np.unique(np.ceil(np.linspace(0, 1, _OUTLINE_INTERVALS + 1) ** 2 * max(cohort.grid.points - 1, 1)))
    outline = sums.gaussian(
        OUTLINE, Cuts(edges[1:]), 2 * len(edges) - 1, clip=math.hypot(1, OFF_GRID_WEIGHT), rho=_OUTLINE_SHARE * sums.rho
    )
    clip = math.sqrt(1 + cohort.model.has_start)
    cuts = _cuts(cohort, edges, outline, sums.noise_sd(clip, sums.rho_left))
    shape = len(cohort.labels), len(cuts), 1 + len(cohort.causes)
    noisy = sums.gaussian(LIFE_TABLE, Cuts(cuts), math.prod(shape), clip=clip, rho=sums.rho_left)
    tables = [NoisyTable(cells, noisy.sd) for cells in noisy.values.reshape(shape)]

    ends = np.append(0, cuts)
    drawn = [(label, table) for label, table in zip(cohort.labels, tables, strict=True) if table.clear.stop]
    last = max((table.end_of_follow_up(ends) for _, table in drawn), default=0)
    risk_times = cohort.risk_times(last * cohort.model.time.resolution)
    warnings = _warnings(cohort, ends, tables)
    if outline.values[-1] > 4 * outline.sd:
        warnings.append(f"Some times seem to lie off the study's time grid, and were rounded up. {cohort.grid.advice}")
    if cohort.model.has_start and any(isinstance(column, Identifier) for column in sums.scope.dictionary.values()):
        warnings.append("Each patient counts once, from their first row until an event, a gap or a change of group.")
    return Curves(
        curves=[_curve(cohort, label, table, ends, risk_times) for label, table in drawn],
        log_rank=_tests(cohort, tables),
        risk_times=risk_times.tolist(),
        n=max(float(outline.values[:-1].sum() if cohort.model.has_start else noisy.values.sum()), 0.0),
        events=max(sum(float(table.cells[:, 1:].sum()) for table in tables), 0.0),
        warnings=warnings,
    )


def _room(cohort: Cohort) -> int:
    """The most intervals that fit in a round, and whose derivatives fit in memory."""
    kinds = 1 + len(cohort.causes)
    return min(_MOST_INTERVALS, MAX_SLOTS // (len(cohort.labels) * kinds), 1000 // kinds)


def _cuts(cohort: Cohort, edges: Floats, outline: NoisySum, sd: float) -> Floats:
    """Cut where the events are and where the risk set shrinks fast, with a share for time itself.

    With k intervals a curve's noise grows like sd·√k over its patients, and its interpolation error falls at least
    like 1/k. Taking k near √(events/sd) lets both vanish as the study grows.
    """
    censored, events = outline.values[:-1].reshape(2, -1)
    wanted = math.sqrt(max(events.sum(), 0) / (len(cohort.labels) * len(cohort.causes) * sd))
    intervals = min(max(math.ceil(wanted) + 2, _FEWEST_INTERVALS), _room(cohort))
    failing, leaving = (np.maximum(counts - outline.sd, 0) for counts in (events, events + censored))
    remaining = np.append(np.cumsum(leaving[::-1])[::-1], 0) + max(3 * outline.sd, 1)
    parts = [failing, -np.diff(np.log(remaining)), np.diff(edges)]
    mass = sum(share * part / max(part.sum(), 1) for share, part in zip((0.55, 0.3, 0.15), parts, strict=True))
    below = np.append(0, np.cumsum(mass))
    cuts = np.interp(np.linspace(0, below[-1], intervals + 1)[1:], below, edges)
    # A time that the analyst asked for needs no interpolation, if it can be a cut.
    asked = cohort.grid.index(np.array(cohort.options.times or (), dtype=np.float64))
    if len(asked) <= min(intervals, _room(cohort) - intervals):
        cuts = np.append(cuts, asked[asked > 0])
    return np.asarray(np.unique(np.maximum(np.rint(cuts), 1)), dtype=np.float64)


def _curve(cohort: Cohort, label: str, table: NoisyTable, ends: Floats, risk_times: Floats) -> Curve:
    knots = ends[table.clear.start : table.clear.stop + 1]
    drawn_ends = np.minimum(knots[1:], math.ceil(table.end_of_follow_up(ends)))
    steps = np.unique(np.rint(np.linspace(knots[:-1], drawn_ends, _DRAWN_STEPS + 1)))[1:]
    times, estimate = cohort.grid.times(steps.astype(np.int64)), states(table)
    errors = standard_errors(table, estimate)

    def state_band(state: int) -> Band:
        value = np.interp(steps, knots, np.append(float(state == 0), estimate[table.clear, state]))
        se = np.sqrt(np.interp(steps, knots, np.append(0, errors[table.clear, state] ** 2)))
        low, high = interval(value, se, cohort.z, cohort.options.interval or "plain")
        monotone = np.fmin.accumulate if state == 0 else np.fmax.accumulate
        return band(value, se, *(np.where(np.isnan(bound), np.nan, monotone(bound)) for bound in (low, high)))

    survival, incidence = state_band(0), {name: state_band(k + 1) for k, name in enumerate(cohort.causes) if name}
    risk_steps = risk_times / cohort.model.time.resolution
    at_risk, risk_table = (table.numbers_at_risk(ends, each) for each in (steps, risk_steps))
    if not cohort.model.has_start:
        at_risk, risk_table = np.minimum.accumulate(at_risk), np.minimum.accumulate(risk_table)
    return Curve(
        group=label,
        n=None if cohort.model.has_start else float(table.at_risk.max()),
        events=max(float(table.cells[:, 1:].sum()), 0.0),
        median=median(times, survival),
        risk_table=[
            count if step < steps[-1] + 0.5 else None
            for step, count in zip(risk_steps, risk_table.tolist(), strict=True)
        ],
        time=times.tolist(),
        at_risk=at_risk.tolist(),
        survival=survival,
        incidence=incidence,
    )


def _tests(cohort: Cohort, tables: list[NoisyTable]) -> list[LogRank]:
    strata = len(cohort.model.strata)
    present = sorted({curve // strata for curve, table in enumerate(tables) if table.clear.stop})
    if len(present) < 2:
        return []
    members = [[tables[group * strata + stratum] for group in present] for stratum in range(strata)]
    groups = [cohort.groups[group] for group in present]
    return [
        log_rank(cause, groups, [noisy_score(stratum, index) for stratum in members])
        for index, cause in enumerate(cohort.causes)
    ]


def _warnings(cohort: Cohort, ends: Floats, tables: list[NoisyTable]) -> list[str]:
    warnings = cohort.cautions()
    if lost := [label for label, table in zip(cohort.labels, tables, strict=True) if not table.clear.stop]:
        warnings.append(
            f"Too few patients to tell from the noise, so no curve: {'; '.join(lost)}. A larger ε may help."
        )
    for label, table in zip(cohort.labels, tables, strict=True):
        if table.clear.start:
            start = ends[table.clear.start] * cohort.model.time.resolution
            warnings.append(f"Too few are at risk early on, so the curve for {label} is of those who reach {start:g}.")
    return warnings


PRIVATE_KM = Analysis("private-km", True, CurveOptions, Curves, _plan, prepare, (OUTLINE, LIFE_TABLE), _drive)
