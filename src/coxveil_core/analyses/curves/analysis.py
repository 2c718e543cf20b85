"""Exact curves. The sites' life tables add up to the pooled one, so the answer is that of the pooled rows."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from coxveil_core.analyses.curves import gray, statistic
from coxveil_core.analyses.curves.curve_set import CurveSet
from coxveil_core.analyses.curves.estimator import LifeTable, band, interval, median
from coxveil_core.analyses.curves.log_rank import Score, log_rank, score
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.restricted import Restricted, Summary, references, with_summaries
from coxveil_core.analyses.curves.result import Curve, Curves, LogRank
from coxveil_core.analyses.curves.statistic import HEADING, JACKKNIFE, PAGE, PAGE_SLOTS, Heading, Page, PooledTables
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.kernel.query import site_capacity_bits
from coxveil_core.kernel.statistic import Needs, Scope, SiteHalf, Step
from coxveil_core.study.design import LEFT_OUT_REASONS

_MAX_PAGES = 16


def _needs(scope: Scope, options: CurveOptions) -> Needs:
    curve_set = CurveSet(options, scope.dictionary)
    cells = math.prod(statistic.table_shape(curve_set))
    pages = math.ceil(cells / PAGE_SLOTS)
    if pages > _MAX_PAGES:
        raise InputError(
            f"The life tables are too large, with {len(curve_set.labels)} curves at {curve_set.grid.points:,} times. "
            "Use fewer groups, or give the time column a coarser `resolution` and `round_up: true` in the study file."
        )
    slots = max(min(cells, PAGE_SLOTS), statistic.heading_layout(curve_set).length)
    width = 3 if curve_set.model.has_weights else 1
    steps = {} if options.rmst is None else {"restricted mean": Step(_RESTRICTED, options)}
    # Any sum may be asked again at a greater width.
    return Needs(curve_set.model.columns, rounds=2 * (pages + 2), pooled=True, slots=slots, width=width, steps=steps)


def _drive(sums: Sums, options: CurveOptions) -> Curves:
    curve_set = CurveSet(options, sums.scope.dictionary)
    layout = statistic.heading_layout(curve_set)
    heading = layout.unpack(sums.exact(HEADING, Heading(), layout.length))
    rows, events = heading["rows"], heading["events"]
    curve_set.grid.require_no_misses(float(heading["off_grid"]))
    if not rows.any():
        raise AnalysisError("No rows are left to draw a curve from. Check the filter, and the columns' missing values.")

    censored, at_risk, failures = _life_tables(sums, curve_set)
    steps = [np.flatnonzero(exits) for exits in censored + failures.sum(axis=2)]
    tables = [LifeTable(at_risk[curve, kept], failures[curve, kept]) for curve, kept in enumerate(steps)]
    if not any(map(len, steps)):
        raise AnalysisError(f"No row lasts from one point of the time grid to the next. {curve_set.grid.advice}")
    robust = options.robust or curve_set.competing or curve_set.model.clustered or bool(heading["fractional"])
    parts: list[Callable[[Sums], Any]] = [partial(_errors, steps, tables, robust)]
    if options.rmst is not None:
        parts.append(partial(_summaries, curve_set, options.rmst, steps, tables, robust))
    errors, *summaries = together(sums, parts)
    risk_times = curve_set.risk_times(float(curve_set.grid.times(np.concatenate(steps)).max()))
    # With start times nobody is at risk at time 0 itself, so the table shows those who enter then.
    risk_steps = np.maximum(curve_set.grid.index(risk_times), curve_set.model.has_start)

    def curve(index: int) -> Curve:
        table, times = tables[index], curve_set.grid.times(steps[index])
        survival, *incidence = (
            band(state, se, *interval(state, se, curve_set.z, options.interval or "log"))
            for state, se in zip(table.states().T, errors[index].T, strict=False)
        )
        return Curve(
            group=curve_set.labels[index],
            n=float(rows[index]),
            events=float(events[index]),
            median=median(times, survival),
            risk_table=at_risk[index, risk_steps].tolist(),
            time=times.tolist(),
            at_risk=table.at_risk.tolist(),
            survival=survival,
            incidence={cause: each for cause, each in zip(curve_set.causes, incidence, strict=False) if cause},
            n_event=table.events.sum(axis=1).tolist(),
            n_censored=censored[index, steps[index]].tolist(),
        )

    testable = not (curve_set.model.has_weights or curve_set.model.clustered)
    has_gray = curve_set.competing and not curve_set.model.has_start
    result = Curves(
        curves=[curve(index) for index, kept in enumerate(steps) if len(kept)],
        log_rank=_tests(curve_set, at_risk, failures, _hazard_score) if testable else [],
        gray=_tests(curve_set, at_risk, failures, gray.score) if testable and has_gray else [],
        risk_times=risk_times.tolist(),
        n=float(rows.sum()),
        events=float(events.sum()),
        robust=robust,
        left_out=dict(zip(LEFT_OUT_REASONS, map(int, heading["left_out"]), strict=True)),
        rounded_up_to=curve_set.grid.rounds_up_to,
        composite=curve_set.composite,
        warnings=_warnings(curve_set, testable, int(heading["repeats"])),
    )
    if options.rmst is None:
        return result
    reference = references([len(kept) > 0 for kept in steps], len(curve_set.model.strata))
    return with_summaries(result, reference, summaries[0], options.rmst, options.level)


def _life_tables(sums: Sums, curve_set: CurveSet) -> tuple[Floats, Floats, Floats]:
    """The censored, those at risk and the events, by curve and step of the grid."""
    shape, weighted = statistic.table_shape(curve_set), curve_set.model.has_weights
    # Whole counts need only one prime, at a unit of 1.
    bounds, width = (2.0**24, 3) if weighted else (2.0 ** (site_capacity_bits(1, len(sums.scope.sites)) - 1), 1)
    pages = [
        sums.exact(PAGE, Page(number), min(PAGE_SLOTS, math.prod(shape) - first), bounds=bounds, width=width)
        for number, first in enumerate(range(0, math.prod(shape), PAGE_SLOTS))
    ]
    table = statistic.step_layout(curve_set).unpack(np.concatenate(pages).reshape(shape))
    exits = table["exits"]
    flow = exits.sum(axis=2)
    flow[:, :-1] -= table["entries"][:, 1:].sum(axis=2)
    at_risk = np.cumsum(flow[:, ::-1], axis=1)[:, ::-1]
    at_risk = np.where(at_risk > 1e-13 * exits.sum(), np.maximum(at_risk, exits.sum(axis=2)), exits.sum(axis=2))
    return exits[:, :, 0], at_risk, exits[:, :, 1:]


def _pooled(steps: list[Ints], tables: list[LifeTable]) -> PooledTables:
    pairs = zip(steps, tables, strict=True)
    return PooledTables([np.column_stack([kept.astype(np.float64), one.at_risk, one.events]) for kept, one in pairs])


def _summaries(
    curve_set: CurveSet, horizon: float, steps: list[Ints], tables: list[LifeTable], robust: bool, sums: Sums
) -> dict[int, Summary]:
    curves = {
        curve: Restricted(tables[curve], curve_set.grid.times(kept), horizon)
        for curve, kept in enumerate(steps)
        if len(kept)
    }
    if not robust:
        return {curve: Summary(one.estimate, one.greenwood()) for curve, one in curves.items()}
    layout, inner = statistic.restricted_layout(len(steps)), enter(sums, "restricted mean")
    totals = inner.exact(statistic.RESTRICTED, _pooled(steps, tables), layout.length, bounds=16.0, width=3)
    variance, covariance = (block * [horizon**2, 1] for block in layout.unpack(totals).values())
    return {curve: Summary(one.estimate, variance[curve], covariance[curve]) for curve, one in curves.items()}


def _errors(steps: list[Ints], tables: list[LifeTable], robust: bool, sums: Sums) -> list[Floats]:
    if not robust:
        return [table.greenwood()[:, None] for table in tables]
    states = 1 + tables[0].events.shape[1]
    variances = sums.exact(JACKKNIFE, _pooled(steps, tables), states * sum(map(len, steps)), bounds=16.0, width=3)
    errors = np.sqrt(np.maximum(variances, 0)).reshape(-1, states)
    return np.split(errors, np.cumsum([len(kept) for kept in steps])[:-1])


def _hazard_score(at_risk: Floats, failures: Floats, cause: int) -> Score:
    return score(at_risk, failures[:, :, cause])


def _tests(
    curve_set: CurveSet, at_risk: Floats, failures: Floats, scored: Callable[[Floats, Floats, int], Score]
) -> list[LogRank]:
    strata = len(curve_set.model.strata)
    present = np.flatnonzero(at_risk.reshape(len(curve_set.groups), -1).any(axis=1))
    if len(present) < 2:
        return []
    members = [present * strata + stratum for stratum in range(strata)]
    groups = [curve_set.groups[group] for group in present]
    return [
        log_rank(cause, groups, [scored(at_risk[curves], failures[curves], index) for curves in members])
        for index, cause in enumerate(curve_set.causes)
    ]


def _warnings(curve_set: CurveSet, testable: bool, repeats: int) -> list[str]:
    warnings = curve_set.cautions()
    if repeats:
        warnings.append(
            f"{repeats:,} events are not their patient's first. Each counts as a new patient's would, so the curves "
            "are not the chance of staying free of events. For that, filter to the rows up to each first event."
        )
    if not testable and len(curve_set.groups) > 1:
        warnings.append("There is no log-rank test with weights or clusters. Use a Cox fit with robust errors.")
    elif curve_set.competing and curve_set.model.has_start and len(curve_set.groups) > 1:
        warnings.append("There is no Gray's test with start times. The log-rank tests compare each cause's hazard.")
    return warnings


_RESTRICTED = SiteHalf(
    name="restricted mean",
    private=False,
    options=CurveOptions,
    needs=lambda scope, options: Needs(CurveSet(options, scope.dictionary).model.columns, rounds=2, pooled=True),
    prepare=statistic.prepare,
    statistics=(statistic.RESTRICTED,),
    census=statistic.census,
)
KM = Analysis(
    name="km",
    private=False,
    options=CurveOptions,
    result=Curves,
    needs=_needs,
    prepare=statistic.prepare,
    statistics=(HEADING, PAGE, JACKKNIFE),
    drive=_drive,
    census=statistic.census,
)
