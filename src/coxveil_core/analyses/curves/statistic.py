"""A site's half of the exact curves: its life tables on the grid, and its part of the jackknife."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core import limits
from coxveil_core.analyses.analysis import Scope, Statistic
from coxveil_core.analyses.curves.cohort import Cohort, Rows
from coxveil_core.analyses.curves.estimator import LifeTable
from coxveil_core.analyses.curves.jackknife import Spells, jackknife_variances
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.query import FLAGS
from coxveil_core.arrays import Floats
from coxveil_core.study.design import LEFT_OUT_REASONS
from coxveil_core.study.table import Census, Table

PAGE_SLOTS = limits.SLOTS - FLAGS
CHECKS = 3
"""Counts of rows off the grid, rows with a fractional weight, and events after a patient's first."""


@dataclass(frozen=True)
class Site:
    cohort: Cohort
    rows: Rows

    @property
    def weights(self) -> Floats:
        weights = self.rows.design.weights
        return np.ones(len(self.rows.stop)) if weights is None else weights


class Heading(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Page(Struct, frozen=True, forbid_unknown_fields=True):
    number: int


class Totals(Struct, frozen=True, forbid_unknown_fields=True):
    """For each curve, a row for each of its times: the step of the grid, the number at risk, and the events."""

    tables: list[Floats]


def heading_length(cohort: Cohort) -> int:
    return CHECKS + len(LEFT_OUT_REASONS) + 2 * len(cohort.labels)


def table_shape(cohort: Cohort) -> tuple[int, int, int]:
    """Curves, times, and at each time the censored, the events of each cause and, with start times, the entries."""
    return len(cohort.labels), cohort.grid.points, 1 + len(cohort.causes) + cohort.model.has_start


def prepare(table: Table, scope: Scope, options: CurveOptions, _site: int) -> Site:
    cohort = Cohort(options, scope.dictionary)
    return Site(cohort, cohort.rows(table))


def census(site: Site) -> Census:
    design = site.rows.design
    return Census(design.patients, design.smallest_group(site.rows.curve) if design.patients else 0)


def _heading(site: Site, _parameters: Heading) -> Floats:
    """The checks, the rows left out, and each curve's rows and events."""
    rows, curves = site.rows, len(site.cohort.labels)
    failed = rows.cause > 0
    repeats = np.count_nonzero(failed) - len(np.unique(rows.design.patient[failed]))
    checks = [np.count_nonzero(rows.off_grid), np.count_nonzero(site.weights % 1), repeats]
    sizes = [np.bincount(curve, minlength=curves) for curve in (rows.curve, rows.curve[failed])]
    return np.concatenate([checks, list(rows.design.left_out.values()), *sizes], dtype=np.float64)


def _page(site: Site, page: Page) -> Floats:
    rows, weights, (curves, points, kinds) = site.rows, site.weights, table_shape(site.cohort)
    slots = (rows.curve * points + rows.stop) * kinds + rows.cause
    if rows.start is not None:
        lasting = rows.start < rows.stop
        entries = (rows.curve * points + rows.start + 1) * kinds + kinds - 1
        slots, weights = np.append(slots[lasting], entries[lasting]), np.tile(weights[lasting], 2)
    table = np.bincount(slots, weights, minlength=curves * points * kinds)
    return table[page.number * PAGE_SLOTS :][:PAGE_SLOTS].astype(np.float64)


def _jackknife(site: Site, totals: Totals) -> Floats:
    rows, design = site.rows, site.rows.design
    cluster = design.patient if design.cluster is None else design.cluster
    first = np.zeros_like(rows.stop) if rows.start is None else rows.start + 1
    parts = []
    for curve, table in enumerate(totals.tables):
        mine, steps = (rows.curve == curve) & (first <= rows.stop), table[:, 0]
        span = np.searchsorted(steps, first[mine]), np.searchsorted(steps, rows.stop[mine], "right")
        spells = Spells(*span, rows.cause[mine], site.weights[mine], cluster[mine])
        parts.append(jackknife_variances(LifeTable(table[:, 1], table[:, 2:]), spells).ravel())
    return np.concatenate(parts)


HEADING = Statistic("heading", Heading, _heading)
PAGE = Statistic("life-table", Page, _page)
JACKKNIFE = Statistic("jackknife", Totals, _jackknife)
