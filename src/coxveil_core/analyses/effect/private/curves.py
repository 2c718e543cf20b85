"""Weighted private curves: one noisy life table, which also gives the hazard ratio its working model."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.private.newton import occupied_widths
from coxveil_core.analyses.cox.private.survey import EventTimes
from coxveil_core.analyses.curves.curve_set import CurveSet
from coxveil_core.analyses.curves.options import CurveModel, CurveOptions
from coxveil_core.analyses.curves.private import statistic
from coxveil_core.analyses.curves.private.analysis import read_curve, table_warnings, unknown_medians, with_restricted
from coxveil_core.analyses.curves.private.life_table import NoisyTable
from coxveil_core.analyses.curves.private.statistic import Cuts, FirstSpells, table_layout
from coxveil_core.analyses.curves.result import Curve, Curves
from coxveil_core.analyses.effect.comparison import Comparison
from coxveil_core.analyses.effect.weights import WEIGHT
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.statistic import Needs, PatientStatistic, Scope, SiteHalf
from coxveil_core.study.groups import has_ids
from coxveil_core.study.table import Table

_FEWEST_INTERVALS, _MOST_INTERVALS = 4, 60


@dataclass(frozen=True)
class WeightedSpells:
    spells: FirstSpells
    weights: Floats


def _prepare(table: Table, scope: Scope, options: CurveOptions, site: int) -> WeightedSpells:
    spells = statistic.prepare(table, scope, options, site)
    design = spells.curve_set.model.design(table)
    assert design.weights is not None
    return WeightedSpells(spells, design.weights[np.unique(design.patient, return_index=True)[1]])


def _life_table(weighted: WeightedSpells, cuts: Cuts) -> Floats:
    return statistic.LIFE_TABLE.compute(weighted.spells, cuts) * weighted.weights[:, None]


def _needs(scope: Scope, options: CurveOptions) -> Needs:
    curve_set = CurveSet(options, scope.dictionary)
    _ = curve_set.grid.points  # refuses times for which the study implies no horizon or grid
    return Needs(curve_set.model.columns, rounds=1)


LIFE_TABLE = PatientStatistic("weighted-life-table", Cuts, _life_table)
WEIGHTED_CURVES = SiteHalf(
    name="private-weighted-km",
    private=True,
    options=CurveOptions,
    needs=_needs,
    prepare=_prepare,
    statistics=(LIFE_TABLE,),
)


def curve_options(comparison: Comparison) -> CurveOptions:
    options = comparison.options
    model = CurveModel(comparison.formula(strata=False), WEIGHT)
    return CurveOptions(model=model, level=options.level, rmst=options.rmst)


@dataclass(frozen=True)
class LifeTables:
    """`cells` has a table for each arm, in shares of the weights' ceiling."""

    curve_set: CurveSet
    ends: Floats
    masses: Floats
    """The share of the events that each interval was meant to hold."""
    cells: Floats
    sd: float
    has_ids: bool

    @classmethod
    def release(cls, sums: Sums, options: CurveOptions, times: EventTimes, events: float) -> "LifeTables":
        """`events` is a rough sum of their weights."""
        curve_set = CurveSet(options, sums.scope.dictionary)
        clip = math.sqrt(1 + curve_set.model.has_start)
        cuts = _cuts(curve_set, times, events, sums.noise_sd(clip, sums.rho))
        layout = table_layout(curve_set, len(cuts))
        noisy = sums.gaussian(LIFE_TABLE, Cuts(cuts), layout.length, clip=clip, rho=sums.rho)
        cells = layout.unpack(noisy.values)["cells"]
        ends = np.append(0, cuts)
        reached = np.interp(np.sqrt(ends * curve_set.model.time.resolution), np.sqrt(times.times), times.shares)
        return cls(curve_set, ends, np.maximum(np.diff(reached), 1e-3), cells, noisy.sd, has_ids(sums.scope.dictionary))

    def curves(self, labels: tuple[str, str], units: Floats, ceiling: float) -> Curves:
        """An arm's sampling error is that of as many patients as its table holds `units`."""
        curve_set, ends = self.curve_set, self.ends
        curve_set.labels = list(labels)
        tables = [NoisyTable(cells / unit, self.sd / unit) for cells, unit in zip(self.cells, units, strict=True)]
        drawn = [arm for arm, table in enumerate(tables) if table.clear.stop]
        last = max((tables[arm].end_of_follow_up(ends) for arm in drawn), default=0)
        risk_times = curve_set.risk_times(last * curve_set.model.time.resolution)
        curves = [
            _in_weights(read_curve(curve_set, labels[arm], tables[arm], ends, risk_times), float(units[arm]) * ceiling)
            for arm in drawn
        ]
        result = Curves(
            curves=curves,
            log_rank=[],
            risk_times=risk_times.tolist(),
            n=sum(curve.n or max(curve.at_risk) for curve in curves),
            events=sum(curve.events for curve in curves),
            robust=True,
            first_row_only=self.has_ids and not curve_set.model.has_start,
            composite=curve_set.composite,
            warnings=table_warnings(curve_set, ends, tables) + unknown_medians(curve_set, curves),
        )
        horizon = curve_set.options.rmst
        return result if horizon is None else with_restricted(result, curve_set, tables, ends, horizon)


def _cuts(curve_set: CurveSet, times: EventTimes, events: float, sd: float) -> Floats:
    """In steps of the grid. Their number balances noise against interpolation, as for unweighted curves."""
    intervals = int(np.clip(math.sqrt(events / (2 * sd)) + 2, _FEWEST_INTERVALS, _MOST_INTERVALS))
    cuts = times.cuts(intervals)
    cuts = cuts[:-1] + occupied_widths(cuts)
    if (horizon := curve_set.options.rmst) is not None:
        cuts[np.argmin(np.abs(cuts[:-1] - horizon))] = horizon
    return np.asarray(np.unique(np.maximum(curve_set.grid.index(cuts), 1)), dtype=np.float64)


def _in_weights(curve: Curve, weight: float) -> Curve:
    return structs.replace(
        curve,
        n=curve.n and curve.n * weight,
        events=curve.events * weight,
        at_risk=[count * weight for count in curve.at_risk],
        risk_table=[count and count * weight for count in curve.risk_table],
    )
