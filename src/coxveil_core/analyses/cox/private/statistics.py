"""What a site computes for each patient. A vector's blocks are scaled to share its clipping norm."""

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.private.following import FollowUp, follow_apart, tail_axes
from coxveil_core.analyses.cox.private.piecewise import Frame, Hazard
from coxveil_core.analyses.cox.private.spells import Spells
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.rowwise import (
    Axes,
    bounded_deviations,
    exact_product,
    one_hot,
    outer,
    pairs,
    products,
    require_edges,
    require_shapes,
    squared_norms,
)
from coxveil_core.kernel.statistic import PatientStatistic

MOST_RECURRENCES = 3
"""The survey counts this many of a patient's events after the first."""


class SurveyAt(Struct, frozen=True):
    """The offset, where a model has one, is surveyed as a last covariate."""

    origin: Floats
    scale: Floats
    radius: float
    cuts: Floats
    gains: dict[str, float]

    @property
    def layout(self) -> Layout:
        covariates = len(self.origin)
        return Layout(
            patients=(), cases=(), recurrences=(), times=len(self.cuts) - 1, shifts=covariates, sizes=covariates
        )


class SpreadAt(Struct, frozen=True):
    axes: Axes
    leverage: float
    count_gain: float

    @property
    def layout(self) -> Layout:
        return Layout(products=pairs(len(self.axes.origin)), count=())


class MomentsAt(Struct, frozen=True):
    frame: Frame
    hazard: Hazard
    knots: Floats
    """The basis for the drift of covariates over time, by interval. No row is longer than 1."""
    gains: dict[str, float]

    @property
    def layout(self) -> Layout:
        frame, terms = self.frame, len(self.hazard.beta)
        return Layout(
            products=pairs(terms),
            by_knot=(self.knots.shape[1], terms),
            by_interval=frame.intervals,
            by_stratum=(frame.strata, terms),
            by_period=(frame.strata, frame.periods),
        )


class ScoreAt(Struct, frozen=True):
    frame: Frame
    hazard: Hazard

    @property
    def layout(self) -> Layout:
        frame = self.frame
        return Layout(score=len(self.hazard.beta), by_interval=frame.intervals, by_period=(frame.strata, frame.periods))


class TrendAt(Struct, frozen=True):
    frame: Frame
    hazard: Hazard
    g: Floats
    """The function of time, by interval, within ±1."""

    @property
    def layout(self) -> Layout:
        return Layout(trend=len(self.hazard.beta))


def _survey(spells: Spells, at: SurveyAt) -> Floats:
    values = np.column_stack([spells.x, spells.offset]) if len(at.origin) > spells.x.shape[1] else spells.x
    require_edges(at.cuts)
    share, events = spells.weight / spells.patients.row_counts(), spells.patients.totals(spells.event)
    deviations = bounded_deviations(values, at.origin, at.scale, at.radius, share)
    event_share = spells.weight * spells.event / np.maximum(events, 1)
    blocks = {
        "patients": share,
        "cases": event_share,
        "recurrences": event_share * np.minimum(events - 1, MOST_RECURRENCES),
        "times": one_hot(np.searchsorted(at.cuts[1:-1], spells.stop), len(at.cuts) - 1, event_share),
        "shifts": deviations,
        "sizes": np.abs(deviations),
    }
    vectors = at.layout.pack_rows(len(spells), **{name: at.gains[name] * block for name, block in blocks.items()})
    return spells.patients.vectors(at.layout.length, vectors.__getitem__)


def _spread(spells: Spells, at: SpreadAt) -> Floats:
    """The products of every patient's covariates, with or without an event."""
    placed, layout = at.axes.place(spells.x), at.layout
    weights = at.leverage / np.maximum(squared_norms(placed), at.leverage) / spells.patients.row_counts()
    weights *= spells.weight

    def of_rows(rows: slice) -> Floats:
        weight = weights[rows]
        return layout.pack_rows(len(weight), products=products(placed[rows], weight), count=at.count_gain * weight)

    return spells.patients.vectors(layout.length, of_rows)


def _moments(spells: Spells, at: MomentsAt) -> Floats:
    """Moments among weighted events. At the fitted hazard, their covariance estimates the score's derivative."""
    require_shapes((at.knots, (at.frame.intervals, min(at.knots.shape[1], at.frame.intervals))))
    spells = spells.take(np.flatnonzero(spells.patients.totals(spells.event)))
    frame, gains, layout = at.frame, at.gains, at.layout
    seen, tails = follow_apart(spells, frame, at.hazard)
    weights, strata = seen.observed, frame.stratum_of(spells)
    deviations = seen.centred - frame.drift[seen.interval]
    squares = np.maximum(squared_norms(deviations), 1e-100)
    by_axis = (
        weights[:, None] if tails is None else np.where(tail_axes(frame), tails.observed[:, None], weights[:, None])
    )
    weighted = deviations * np.sqrt(by_axis)
    capped = frame.bounds.leverage / np.maximum(squared_norms(weighted), frame.bounds.leverage)
    shortened = np.minimum(weights, frame.bounds.deviation / np.sqrt(squares))

    def of_rows(rows: slice) -> Floats:
        interval, stratum, weight, short = seen.interval[rows], strata[rows], weights[rows], shortened[rows]
        period = one_hot(frame.period_of[interval], frame.periods, gains["by_period"] * weight)
        return layout.pack_rows(
            len(weight),
            products=products(weighted[rows], gains["products"] * capped[rows]),
            by_knot=outer(at.knots[interval] * (gains["by_knot"] * short)[:, None], deviations[rows]),
            by_interval=one_hot(interval, frame.intervals, gains["by_interval"] * weight),
            by_stratum=outer(one_hot(stratum, frame.strata, gains["by_stratum"] * short), deviations[rows]),
            by_period=outer(one_hot(stratum, frame.strata, 1.0), period),
        )

    return spells.patients.vectors(layout.length, of_rows)


def _score(spells: Spells, at: ScoreAt) -> Floats:
    """The martingale residual times the centred covariates, then residuals by interval, and by stratum and period."""
    frame, layout = at.frame, at.layout
    score, residuals = _scores(spells, frame, at.hazard)
    residuals *= frame.bounds.residual_gain
    by_period, strata = exact_product(residuals, np.eye(frame.periods)[frame.period_of]), frame.stratum_of(spells)

    def of_rows(rows: slice) -> Floats:
        own = by_period[rows]
        own = outer(one_hot(strata[rows], frame.strata, 1.0), own) if frame.strata > 1 else own[:, None]
        return layout.pack_rows(len(own), score=score[rows], by_interval=residuals[rows], by_period=own)

    return spells.patients.vectors(layout.length, of_rows)


def _trend(spells: Spells, at: TrendAt) -> Floats:
    """The score with each interval's residual multiplied by g, which makes it no longer."""
    require_shapes((at.g, (at.frame.intervals,)))
    return spells.patients.vectors(at.layout.length, _scores(spells, at.frame, at.hazard, at.g)[0].__getitem__)


def _scores(spells: Spells, frame: Frame, hazard: Hazard, g: Floats | None = None) -> tuple[Floats, Floats]:
    """By row, the coefficients' score and the residual of each interval, which `g` multiplies."""
    seen, tails = follow_apart(spells, frame, hazard)
    residuals = _residuals(seen, g)
    score = _times_deviations(residuals, seen, frame)
    if tails is not None:
        np.copyto(score, _times_deviations(_residuals(tails, g), tails, frame), where=tail_axes(frame))
    return score, residuals


def _residuals(seen: FollowUp, g: Floats | None) -> Floats:
    """By row and interval. They take the place of `seen.expected`."""
    residuals = np.negative(seen.expected, out=seen.expected)
    residuals[np.arange(len(residuals)), seen.interval] += seen.observed
    return residuals if g is None else residuals * g


def _times_deviations(residuals: Floats, seen: FollowUp, frame: Frame) -> Floats:
    score: Floats = seen.centred * np.einsum("ij->i", residuals)[:, None]
    score -= exact_product(residuals, frame.drift)
    return score


SURVEY = PatientStatistic("survey", SurveyAt, _survey)
SPREAD = PatientStatistic("spread", SpreadAt, _spread)
MOMENTS = PatientStatistic("moments", MomentsAt, _moments)
SCORE = PatientStatistic("score", ScoreAt, _score)
TREND = PatientStatistic("trend-score", TrendAt, _trend)
STATISTICS = (SURVEY, SPREAD, MOMENTS, SCORE)
