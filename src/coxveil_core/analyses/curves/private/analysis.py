"""Private curves in two rounds: an outline of the times, to place intervals, and then a life table on those."""

import math

import numpy as np
from msgspec import structs

from coxveil_core.analyses.curves.curve_set import CurveSet
from coxveil_core.analyses.curves.estimator import band, interval, median
from coxveil_core.analyses.curves.log_rank import log_rank
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.private.estimator import noisy_score, positions, standard_errors, states
from coxveil_core.analyses.curves.private.life_table import NoisyTable
from coxveil_core.analyses.curves.private.restricted import summarise
from coxveil_core.analyses.curves.private.sharing import shared
from coxveil_core.analyses.curves.private.statistic import (
    LIFE_TABLE,
    MAX_SLOTS,
    OFF_GRID_WEIGHT,
    OUTLINE,
    Cuts,
    outline_layout,
    prepare,
    table_layout,
)
from coxveil_core.analyses.curves.restricted import references, with_summaries
from coxveil_core.analyses.curves.result import Band, Curve, Curves, LogRank
from coxveil_core.arrays import Floats
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Needs, Scope
from coxveil_core.study.groups import has_ids

_OUTLINE_SHARE = 0.15
_OUTLINE_INTERVALS = 20
_FEWEST_INTERVALS, _MOST_INTERVALS = 4, 100
_DRAWN_STEPS = 16
"""A curve is interpolated within each interval, and drawn there as up to this many steps."""


def _needs(scope: Scope, options: CurveOptions) -> Needs:
    curve_set = CurveSet(options, scope.dictionary)
    for name, asked in (("weights", curve_set.model.has_weights), ("cluster()", curve_set.model.clustered)):
        if asked:
            raise InputError(f"Curves with {name} have no private form. Leave out {name}, or ε.")
    _ = curve_set.grid.points  # refuses times for which the study implies no horizon or grid
    if _room(curve_set) < _FEWEST_INTERVALS:
        raise InputError("There are too many curves and causes for a private job. Use fewer groups, or one cause.")
    slots = max(outline_layout(_OUTLINE_INTERVALS).length, table_layout(curve_set, _room(curve_set)).length)
    return Needs(curve_set.model.columns, rounds=2, slots=slots, width=2)


def _drive(sums: Sums, options: CurveOptions) -> Curves:
    curve_set = CurveSet(options, sums.scope.dictionary)
    # A horizon is often far beyond most events, so the outline is finer near zero.
    edges = np.unique(np.ceil(np.linspace(0, 1, _OUTLINE_INTERVALS + 1) ** 2 * max(curve_set.grid.points - 1, 1)))
    layout, clip = outline_layout(len(edges) - 1), math.hypot(1, OFF_GRID_WEIGHT)
    rough = sums.gaussian(OUTLINE, Cuts(edges[1:]), layout.length, clip=clip, rho=_OUTLINE_SHARE * sums.rho)
    outline, clip = layout.unpack(rough.values), math.sqrt(1 + curve_set.model.has_start)
    cuts = _cuts(curve_set, edges, outline, rough.sd, sums.noise_sd(clip, sums.rho_left))
    layout = table_layout(curve_set, len(cuts))
    noisy = sums.gaussian(LIFE_TABLE, Cuts(cuts), layout.length, clip=clip, rho=sums.rho_left)
    tables = [NoisyTable(cells, noisy.sd) for cells in layout.unpack(noisy.values)["cells"]]

    ends = np.append(0, cuts)
    drawn = [(label, table) for label, table in zip(curve_set.labels, tables, strict=True) if table.clear.stop]
    last = max((table.end_of_follow_up(ends) for _, table in drawn), default=0)
    risk_times = curve_set.risk_times(last * curve_set.model.time.resolution)
    warnings = table_warnings(curve_set, ends, tables)
    if outline["off_grid"] > 4 * rough.sd:
        warnings.append(
            f"Some times seem to lie off the study's time grid, and were rounded up. {curve_set.grid.advice}"
        )
    if curve_set.model.has_start and has_ids(sums.scope.dictionary):
        warnings.append("Each patient counts once, from their first row until an event, a gap or a change of group.")
    curves = [read_curve(curve_set, label, table, ends, risk_times) for label, table in drawn]
    result = Curves(
        curves=curves,
        log_rank=_tests(curve_set, tables),
        risk_times=risk_times.tolist(),
        n=max(
            float((outline["censored"] + outline["events"]).sum() if curve_set.model.has_start else noisy.values.sum()),
            0.0,
        ),
        events=max(sum(float(table.cells[:, 1:].sum()) for table in tables), 0.0),
        first_row_only=has_ids(sums.scope.dictionary) and not curve_set.model.has_start,
        composite=curve_set.composite,
        warnings=warnings + unknown_medians(curve_set, curves),
    )
    if sums.known is not None:
        result = shared(result, sums.known, curve_set, tables, ends)
    return result if options.rmst is None else with_restricted(result, curve_set, tables, ends, options.rmst)


def with_restricted(
    result: Curves, curve_set: CurveSet, tables: list[NoisyTable], ends: Floats, horizon: float
) -> Curves:
    step = curve_set.model.time.resolution
    reference = references([table.clear.stop > 0 for table in tables], len(curve_set.model.strata))
    summaries = {curve: one for curve in reference if (one := summarise(tables[curve], ends, horizon / step, step))}
    if hidden := [curve_set.labels[curve] for curve in reference if curve not in summaries]:
        warning = (
            f"Too few are at risk by {horizon:g} to tell from the noise, so no restricted mean: {'; '.join(hidden)}. "
            "Choose an earlier time, or a larger ε."
        )
        result = structs.replace(result, warnings=[*result.warnings, warning])
    return with_summaries(result, reference, summaries, horizon, curve_set.options.level)


def _room(curve_set: CurveSet) -> int:
    """The most intervals that fit in a round, and whose derivatives fit in memory."""
    kinds = 1 + len(curve_set.causes)
    return min(_MOST_INTERVALS, MAX_SLOTS // (len(curve_set.labels) * kinds), 1000 // kinds)


def _cuts(curve_set: CurveSet, edges: Floats, outline: dict[str, Floats], outline_sd: float, sd: float) -> Floats:
    """Cut where the events are and where the risk set shrinks fast, with a share for time itself.

    With k intervals a curve's noise grows like sd·√k over its patients, and its interpolation error falls at least
    like 1/k. Taking k near √(events/sd) lets both vanish as the study grows.
    """
    censored, events = outline["censored"], outline["events"]
    wanted = math.sqrt(max(events.sum(), 0) / (len(curve_set.labels) * len(curve_set.causes) * sd))
    intervals = min(max(math.ceil(wanted) + 2, _FEWEST_INTERVALS), _room(curve_set))
    failing, leaving = (np.maximum(counts - outline_sd, 0) for counts in (events, events + censored))
    remaining = np.append(np.cumsum(leaving[::-1])[::-1], 0) + max(3 * outline_sd, 1)
    parts = [failing, -np.diff(np.log(remaining)), np.diff(edges)]
    mass = sum(share * part / max(part.sum(), 1) for share, part in zip((0.55, 0.3, 0.15), parts, strict=True))
    below = np.append(0, np.cumsum(mass))
    cuts = np.interp(np.linspace(0, below[-1], intervals + 1)[1:], below, edges)
    # A time that the analyst asked for needs no interpolation, if it can be a cut.
    asked = curve_set.grid.index(np.array(curve_set.options.times or (), dtype=np.float64))
    if len(asked) <= min(intervals, _room(curve_set) - intervals):
        cuts = np.append(cuts, asked[asked > 0])
    if curve_set.options.rmst is not None:
        horizon = curve_set.grid.index(np.array([curve_set.options.rmst]))
        # It takes the nearest cut's place, so that the table grows no longer.
        cuts[np.argmin(np.abs(cuts[: intervals - 1] - horizon))] = horizon[0]
    return np.asarray(np.unique(np.maximum(np.rint(cuts), 1)), dtype=np.float64)


def read_curve(curve_set: CurveSet, label: str, table: NoisyTable, ends: Floats, risk_times: Floats) -> Curve:
    knots = ends[table.clear.start : table.clear.stop + 1]
    drawn_ends = np.minimum(knots[1:], math.ceil(table.end_of_follow_up(ends)))
    steps = np.unique(np.rint(np.linspace(knots[:-1], drawn_ends, _DRAWN_STEPS + 1)))[1:]
    times, estimate = curve_set.grid.times(steps.astype(np.int64)), states(table)
    errors = standard_errors(table, estimate)
    places = positions(steps, knots, np.append(1.0, estimate[table.clear, 0]))

    def state_band(state: int) -> Band:
        value = np.interp(places, range(len(knots)), np.append(float(state == 0), estimate[table.clear, state]))
        se = np.sqrt(np.interp(places, range(len(knots)), np.append(0, errors[table.clear, state] ** 2)))
        low, high = interval(value, se, curve_set.z, curve_set.options.interval or "plain")
        monotone = np.fmin.accumulate if state == 0 else np.fmax.accumulate
        return band(value, se, *(np.where(np.isnan(bound), np.nan, monotone(bound)) for bound in (low, high)))

    survival, incidence = state_band(0), {name: state_band(k + 1) for k, name in enumerate(curve_set.causes) if name}
    risk_steps = risk_times / curve_set.model.time.resolution
    at_risk, risk_table = (table.numbers_at_risk(ends, each) for each in (steps, risk_steps))
    if not curve_set.model.has_start:
        at_risk, risk_table = np.minimum.accumulate(at_risk), np.minimum.accumulate(risk_table)
    return Curve(
        group=label,
        n=None if curve_set.model.has_start else float(table.at_risk.max()),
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
        faint_from=next((float(time) for time in times[steps > table.start_of_fading(ends)]), None),
    )


def _tests(curve_set: CurveSet, tables: list[NoisyTable]) -> list[LogRank]:
    strata = len(curve_set.model.strata)
    present = sorted({curve // strata for curve, table in enumerate(tables) if table.clear.stop})
    if len(present) < 2:
        return []
    members = [[tables[group * strata + stratum] for group in present] for stratum in range(strata)]
    groups = [curve_set.groups[group] for group in present]
    return [
        log_rank(cause, groups, [noisy_score(stratum, index) for stratum in members])
        for index, cause in enumerate(curve_set.causes)
    ]


def table_warnings(curve_set: CurveSet, ends: Floats, tables: list[NoisyTable]) -> list[str]:
    warnings = curve_set.cautions()
    if lost := [label for label, table in zip(curve_set.labels, tables, strict=True) if not table.clear.stop]:
        warnings.append(
            f"Too few patients to tell from the noise, so no curve: {'; '.join(lost)}. A larger ε may help."
        )
    for label, table in zip(curve_set.labels, tables, strict=True):
        if table.clear.start:
            start = ends[table.clear.start] * curve_set.model.time.resolution
            warnings.append(f"Too few are at risk early on, so the curve for {label} is of those who reach {start:g}.")
    return warnings


def unknown_medians(curve_set: CurveSet, curves: list[Curve]) -> list[str]:
    """Short of the horizon, the release cannot tell the end of follow-up from patients too few to see."""
    cut_short = [
        f"{curve.group} ends at time {curve.time[-1]:g}, at {curve.survival.estimate[-1]:.2f}"
        for curve in curves
        if curve.median.estimate is None and curve.time[-1] < curve_set.model.time.max
    ]
    if not cut_short:
        return []
    return [
        "A median is unknown where a curve ends above one half, since the noise hides whoever is followed longer: "
        f"{'; '.join(cut_short)}. A larger ε may help."
    ]


PRIVATE_KM = Analysis(
    name="private-km",
    private=True,
    options=CurveOptions,
    result=Curves,
    needs=_needs,
    prepare=prepare,
    statistics=(OUTLINE, LIFE_TABLE),
    drive=_drive,
)
