"""A site's half of the exact curves: its life tables on the grid, and its part of the jackknife."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.curves.curve_set import CurveSet, GridRows
from coxveil_core.analyses.curves.estimator import LifeTable
from coxveil_core.analyses.curves.jackknife import Spells, jackknife_variances
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.restricted import Restricted, references
from coxveil_core.arrays import Floats, Ints, Thresholds
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.statistic import Scope, Statistic
from coxveil_core.study.design import LEFT_OUT_REASONS
from coxveil_core.study.table import Census, Table

PAGE_SLOTS = 2**18 - FLAGS
"""A page of whole counts fits in one message, however many sites there are."""


@dataclass(frozen=True)
class SiteCurves:
    curve_set: CurveSet
    rows: GridRows

    @property
    def weights(self) -> Floats:
        weights = self.rows.design.weights
        return np.ones(len(self.rows.stop)) if weights is None else weights


class Heading(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Page(Struct, frozen=True, forbid_unknown_fields=True):
    number: int


class PooledTables(Struct, frozen=True, forbid_unknown_fields=True):
    """For each curve, a row for each of its times: the step of the grid, the number at risk, and the events."""

    tables: list[Thresholds]


def heading_layout(curve_set: CurveSet) -> Layout:
    """Counts of rows. `fractional` is of those with such a weight, and `repeats` of events after a patient's first."""
    curves = len(curve_set.labels)
    return Layout(off_grid=(), fractional=(), repeats=(), left_out=len(LEFT_OUT_REASONS), rows=curves, events=curves)


def step_layout(curve_set: CurveSet) -> Layout:
    """One curve at one step of the grid. `exits` are the censored and then the events of each cause."""
    return Layout(exits=1 + len(curve_set.causes), entries=int(curve_set.model.has_start))


def table_shape(curve_set: CurveSet) -> tuple[int, int, int]:
    return len(curve_set.labels), curve_set.grid.points, step_layout(curve_set).length


def prepare(table: Table, scope: Scope, options: CurveOptions, _site: int) -> SiteCurves:
    curve_set = CurveSet(options, scope.dictionary)
    return SiteCurves(curve_set, curve_set.rows(table))


def census(site: SiteCurves) -> Census:
    design = site.rows.design
    return Census(design.patients, design.smallest_group(site.rows.curve) if design.patients else 0)


def _heading(site: SiteCurves, _parameters: Heading) -> Floats:
    rows, curves = site.rows, len(site.curve_set.labels)
    failed = rows.cause > 0
    return heading_layout(site.curve_set).pack(
        off_grid=np.count_nonzero(rows.off_grid),
        fractional=np.count_nonzero(site.weights % 1),
        repeats=np.count_nonzero(failed) - len(np.unique(rows.design.patient[failed])),
        left_out=list(rows.design.left_out.values()),
        rows=np.bincount(rows.curve, minlength=curves),
        events=np.bincount(rows.curve[failed], minlength=curves),
    )


def _page(site: SiteCurves, page: Page) -> Floats:
    rows, weights, (curves, points, kinds) = site.rows, site.weights, table_shape(site.curve_set)
    blocks = step_layout(site.curve_set).slices
    slots = (rows.curve * points + rows.stop) * kinds + blocks["exits"].start + rows.cause
    if rows.start is not None:
        lasting = rows.start < rows.stop
        entries = (rows.curve * points + rows.start + 1) * kinds + blocks["entries"].start
        slots, weights = np.append(slots[lasting], entries[lasting]), np.tile(weights[lasting], 2)
    table = np.bincount(slots, weights, minlength=curves * points * kinds)
    return table[page.number * PAGE_SLOTS :][:PAGE_SLOTS].astype(np.float64)


def _spells(site: SiteCurves, totals: PooledTables) -> Iterator[tuple[Ints, LifeTable, Spells]]:
    """For each curve, its steps of the grid, its pooled table, and this site's rows in that table."""
    rows, design = site.rows, site.rows.design
    cluster = design.patient if design.cluster is None else design.cluster
    first = np.zeros_like(rows.stop) if rows.start is None else rows.start + 1
    for curve, table in enumerate(totals.tables):
        mine, steps = (rows.curve == curve) & (first <= rows.stop), table[:, 0].astype(np.int64)
        span = np.searchsorted(steps, first[mine]), np.searchsorted(steps, rows.stop[mine], "right")
        spells = Spells(*span, rows.cause[mine], site.weights[mine], cluster[mine])
        yield steps, LifeTable(table[:, 1], table[:, 2:]), spells


def _jackknife(site: SiteCurves, totals: PooledTables) -> Floats:
    return np.concatenate([jackknife_variances(table, spells).ravel() for _, table, spells in _spells(site, totals)])


def restricted_layout(curves: int) -> Layout:
    """Of each curve's restricted mean and risk. A cluster with rows in two curves gives them a covariance."""
    return Layout(variance=(curves, 2), covariance=(curves, 2))


def _restricted(site: SiteCurves, totals: PooledTables) -> Floats:
    """The mean is in units of its horizon, so that one grid suits any scale of time."""
    curve_set, layout = site.curve_set, restricted_layout(len(site.curve_set.labels))
    horizon, values, influences = curve_set.options.rmst, np.zeros(layout.length), dict[int, Floats]()
    assert horizon is not None
    blocks = layout.unpack(values)
    reference = references([len(table) > 0 for table in totals.tables], len(curve_set.model.strata))
    for curve, (steps, table, spells) in enumerate(_spells(site, totals)):
        if curve in reference:
            own = Restricted(table, curve_set.grid.times(steps) / horizon, 1.0).influence(spells, len(site.rows.stop))
            blocks["variance"][curve] = (own**2).sum(axis=1)
            blocks["covariance"][curve] = (own * influences.setdefault(reference[curve], own)).sum(axis=1)
    return values


HEADING = Statistic("heading", Heading, _heading)
PAGE = Statistic("life-table", Page, _page)
JACKKNIFE = Statistic("jackknife", PooledTables, _jackknife)
RESTRICTED = Statistic("restricted-mean", PooledTables, _restricted)
