"""Exact curves. The sites' life tables add up to the pooled one, so the answer is that of the pooled rows."""

import math

import numpy as np

from coxveil_core.analyses.analysis import Analysis, Plan, Scope
from coxveil_core.analyses.curves import statistic
from coxveil_core.analyses.curves.cohort import Cohort
from coxveil_core.analyses.curves.estimator import LifeTable, band, interval, median
from coxveil_core.analyses.curves.log_rank import log_rank, score
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.result import Curve, Curves, LogRank
from coxveil_core.analyses.curves.statistic import CHECKS, HEADING, JACKKNIFE, PAGE, PAGE_SLOTS, Heading, Page, Totals
from coxveil_core.analyses.query import site_capacity_bits
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.study.design import LEFT_OUT_REASONS

_MAX_PAGES = 16


def _plan(scope: Scope, options: CurveOptions) -> Plan:
    cohort = Cohort(options, scope.dictionary)
    pages = math.ceil(math.prod(statistic.table_shape(cohort)) / PAGE_SLOTS)
    if pages > _MAX_PAGES:
        raise InputError(
            f"The life tables are too large, with {len(cohort.labels)} curves at {cohort.grid.points:,} times. Use "
            "fewer groups, or give the time column a coarser `resolution` and `round_up: true` in the study file."
        )
    # Any sum may be asked again at a greater width.
    return Plan(cohort.model.columns, rounds=2 * (pages + 2), pooled=True)


def _drive(sums: Sums, options: CurveOptions) -> Curves:
    cohort = Cohort(options, sums.scope.dictionary)
    heading = sums.exact(HEADING, Heading(), statistic.heading_length(cohort))
    (off_grid, fractional, repeats), left_out, sizes = np.split(heading, [CHECKS, CHECKS + len(LEFT_OUT_REASONS)])
    rows, events = sizes.reshape(2, -1)
    cohort.grid.require_no_misses(off_grid)
    if not rows.any():
        raise AnalysisError("No rows are left to draw a curve from. Check the filter, and the columns' missing values.")

    censored, at_risk, failures = _life_tables(sums, cohort)
    steps = [np.flatnonzero(exits) for exits in censored + failures.sum(axis=2)]
    tables = [LifeTable(at_risk[curve, kept], failures[curve, kept]) for curve, kept in enumerate(steps)]
    if not any(map(len, steps)):
        raise AnalysisError(f"No row lasts from one point of the time grid to the next. {cohort.grid.advice}")
    robust = cohort.competing or cohort.model.clustered or bool(fractional)
    errors = _jackknife(sums, steps, tables) if robust else [table.greenwood()[:, None] for table in tables]
    risk_times = cohort.risk_times(float(cohort.grid.times(np.concatenate(steps)).max()))
    # With start times nobody is at risk at time 0 itself, so the table shows those who enter then.
    risk_steps = np.maximum(cohort.grid.index(risk_times), cohort.model.has_start)

    def curve(index: int) -> Curve:
        table, times = tables[index], cohort.grid.times(steps[index])
        survival, *incidence = (
            band(state, se, *interval(state, se, cohort.z, options.interval or "log"))
            for state, se in zip(table.states().T, errors[index].T, strict=False)
        )
        return Curve(
            group=cohort.labels[index],
            n=float(rows[index]),
            events=float(events[index]),
            median=median(times, survival),
            risk_table=at_risk[index, risk_steps].tolist(),
            time=times.tolist(),
            at_risk=table.at_risk.tolist(),
            survival=survival,
            incidence={cause: each for cause, each in zip(cohort.causes, incidence, strict=False) if cause},
            n_event=table.events.sum(axis=1).tolist(),
            n_censored=censored[index, steps[index]].tolist(),
        )

    testable = not (cohort.model.has_weights or cohort.model.clustered)
    return Curves(
        curves=[curve(index) for index, kept in enumerate(steps) if len(kept)],
        log_rank=_tests(cohort, at_risk, failures) if testable else [],
        risk_times=risk_times.tolist(),
        n=float(rows.sum()),
        events=float(events.sum()),
        robust=robust,
        left_out=dict(zip(LEFT_OUT_REASONS, map(int, left_out), strict=True)),
        rounded_up_to=cohort.grid.rounds_up_to,
        warnings=_warnings(cohort, testable, int(repeats)),
    )


def _life_tables(sums: Sums, cohort: Cohort) -> tuple[Floats, Floats, Floats]:
    """The censored, those at risk and the events, by curve and step of the grid."""
    shape, weighted = statistic.table_shape(cohort), cohort.model.has_weights
    # Whole counts need only one prime, at a unit of 1.
    bounds, width = (2.0**24, 3) if weighted else (2.0 ** (site_capacity_bits(1, len(sums.scope.sites)) - 1), 1)
    pages = [
        sums.exact(PAGE, Page(number), min(PAGE_SLOTS, math.prod(shape) - first), bounds=bounds, width=width)
        for number, first in enumerate(range(0, math.prod(shape), PAGE_SLOTS))
    ]
    table = np.concatenate(pages).reshape(shape)
    exits = table[:, :, : 1 + len(cohort.causes)]
    flow = exits.sum(axis=2)
    if cohort.model.has_start:
        flow[:, :-1] -= table[:, 1:, -1]
    at_risk = np.cumsum(flow[:, ::-1], axis=1)[:, ::-1]
    at_risk = np.where(at_risk > 1e-13 * exits.sum(), np.maximum(at_risk, exits.sum(axis=2)), exits.sum(axis=2))
    return exits[:, :, 0], at_risk, exits[:, :, 1:]


def _jackknife(sums: Sums, steps: list[Ints], tables: list[LifeTable]) -> list[Floats]:
    totals = [
        np.column_stack([kept.astype(np.float64), table.at_risk, table.events])
        for kept, table in zip(steps, tables, strict=True)
    ]
    states = 1 + tables[0].events.shape[1]
    variances = sums.exact(JACKKNIFE, Totals(totals), states * sum(map(len, steps)), bounds=16.0, width=3)
    errors = np.sqrt(np.maximum(variances, 0)).reshape(-1, states)
    return np.split(errors, np.cumsum([len(kept) for kept in steps])[:-1])


def _tests(cohort: Cohort, at_risk: Floats, failures: Floats) -> list[LogRank]:
    strata = len(cohort.model.strata)
    present = np.flatnonzero(at_risk.reshape(len(cohort.groups), -1).any(axis=1))
    if len(present) < 2:
        return []
    members = [present * strata + stratum for stratum in range(strata)]
    groups = [cohort.groups[group] for group in present]
    return [
        log_rank(cause, groups, [score(at_risk[curves], failures[curves, :, index]) for curves in members])
        for index, cause in enumerate(cohort.causes)
    ]


def _warnings(cohort: Cohort, testable: bool, repeats: int) -> list[str]:
    warnings = cohort.cautions()
    if repeats:
        warnings.append(
            f"{repeats:,} events are not their patient's first. Each counts as a new patient's would, so the curves "
            "are not the chance of staying free of events. For that, filter to the rows up to each first event."
        )
    if not testable and len(cohort.groups) > 1:
        warnings.append("There is no log-rank test with weights or clusters. Use a Cox fit with robust errors.")
    return warnings


KM = Analysis(
    "km", False, CurveOptions, Curves, _plan, statistic.prepare, (HEADING, PAGE, JACKKNIFE), _drive, statistic.census
)
