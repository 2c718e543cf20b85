"""Curves and calibration by risk group. The group is a derived column, so `km` draws them and sites screen them."""

import math
from bisect import bisect_right

import numpy as np
from msgspec import structs

from coxveil_core.analyses.curves.analysis import KM
from coxveil_core.analyses.curves.options import CurveModel, CurveOptions
from coxveil_core.analyses.curves.result import Curve, Curves
from coxveil_core.analyses.validate import statistics
from coxveil_core.analyses.validate.measures import Scores
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.predictor import Predictor, group_of
from coxveil_core.analyses.validate.result import CalibrationPoint
from coxveil_core.arrays import Floats
from coxveil_core.engine.offers import linear_predictor
from coxveil_core.engine.steps import enter, run_step
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.kernel.statistic import Derived, Step
from coxveil_core.study.dictionary import Number
from coxveil_core.study.model import Model
from coxveil_core.study.response import split_sides
from coxveil_core.study.table import Table

CURVES_STEP, QUANTILES_STEP = "curves", "quantiles"
_COLUMN = "risk group"


def curve_options(options: ValidateOptions) -> CurveOptions:
    response = split_sides(options.formula, "")[0]
    return CurveOptions(model=CurveModel(f"{response} ~ `{_COLUMN}`", where=options.where), level=options.level)


def curves_step(model: Model, options: ValidateOptions) -> Step:
    terms, groups = len(model.terms), len(options.risk_cuts) + 1 if options.risk_cuts else options.groups

    def group(table: Table, numbers: Floats) -> Floats:
        scores = linear_predictor(model.covariates, table, numbers[:terms], np.zeros(terms))
        return np.where(np.isnan(scores), np.nan, group_of(scores, numbers[terms:]))

    column = Number(levels=tuple(range(max(groups, 2))))
    derived = Derived(_COLUMN, column, model.covariates.columns, terms + groups - 1, group)
    return Step(KM, curve_options(options), (derived,))


def by_risk_group(
    sums: Sums, options: ValidateOptions, predictor: Predictor, scores: Scores
) -> tuple[list[float], list[CalibrationPoint], Curves]:
    """The cuts, the calibration and the curves. Groups that hold nobody are left out."""
    cuts = predictor.cuts_at(options.risk_cuts)
    if QUANTILES_STEP in sums.steps:
        cuts = _quantiles(enter(sums, QUANTILES_STEP), predictor.beta, scores, options.groups)
    curves: Curves = run_step(sums, CURVES_STEP, numbers=np.append(predictor.beta, cuts))
    layout, asked = statistics.groups_layout(len(cuts) + 1, len(options.times)), statistics.Grouped(predictor, cuts)
    totals = layout.unpack(sums.exact(statistics.GROUP_RISKS, asked, layout.length, width=WIDEST))
    filled = np.flatnonzero(totals["rows"])
    predicted = totals["predicted"][filled] / totals["rows"][filled, None]
    points = [
        CalibrationPoint(time, group, curve.n or 0, float(risk), *_observed(curve, time))
        for time, risks in zip(options.times, predicted.T, strict=True)
        for group, (curve, risk) in enumerate(zip(curves.curves, risks, strict=True), 1)
    ]
    named = [structs.replace(curve, group=f"Risk group {group}") for group, curve in enumerate(curves.curves, 1)]
    # A test between groups says nothing of how well a model predicts.
    return cuts[filled[:-1]].tolist(), points, structs.replace(curves, curves=named, log_rank=[])


def _quantiles(sums: Sums, beta: Floats, scores: Scores, groups: int) -> Floats:
    """Rounded up to a power of ten: 0.01 for scores whose standard deviation is from 0.3 to 3."""
    decimals = -math.floor(math.log10(scores.sd / 30))
    width = 10.0**-decimals
    first = round(scores.mean / width) - statistics.SCORE_BINS // 2
    counts = sums.counts(statistics.SCORE_COUNTS, statistics.Bins(beta, first, width), statistics.SCORE_BINS)
    bins = np.searchsorted(np.cumsum(counts) * groups, np.arange(1, groups) * counts.sum())
    return np.asarray(np.round((first + bins) * width, decimals))


def _observed(curve: Curve, time: float) -> tuple[float | None, float | None, float | None]:
    """One minus the curve, with its interval. It is unknown once the group's last patient is censored."""
    band, place = curve.survival, bisect_right(curve.time, time * (1 + 1e-12)) - 1
    if curve.time[-1] < time * (1 - 1e-12) and band.estimate[-1] > 0:
        return None, None, None
    if place < 0 or band.estimate[place] == 1:
        return 0.0, None, None
    low, high = (None if limit is None else 1 - limit for limit in (band.ci_high[place], band.ci_low[place]))
    return 1 - band.estimate[place], low, high
