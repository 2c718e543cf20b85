"""What a site computes for each patient. A vector's blocks are scaled to share its clipping norm."""

import math

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.private_cox.piecewise import Axes, Frame, Hazard, follow
from coxveil_core.analyses.private_cox.rows import Rows, exact_product, require_edges, require_shapes, squared_norms
from coxveil_core.arrays import Floats, Ints

MOST_RECURRENCES = 3
"""The survey counts this many of a patient's events after the first."""
_CACHED_ROWS = 440


class SurveyAt(Struct, frozen=True):
    """The offset, where a model has one, is surveyed as a last covariate."""

    origin: Floats
    scale: Floats
    radius: float
    cuts: Floats
    gains: Floats
    """Of the six blocks: patients, patients with an event, recurrences, event times, deviations and their sizes."""


class SpreadAt(Struct, frozen=True):
    axes: Axes
    leverage: float
    count_gain: float


class MomentsAt(Struct, frozen=True):
    frame: Frame
    hazard: Hazard
    knots: Floats
    """The basis for the drift of covariates over time, by interval. No row is longer than 1."""
    gains: Floats
    """Of the five blocks: products, covariates by knot, events by interval, covariates by stratum, events by period."""


class ScoreAt(Struct, frozen=True):
    frame: Frame
    hazard: Hazard


def _survey(rows: Rows, at: SurveyAt) -> Floats:
    values = np.column_stack([rows.x, rows.offset]) if len(at.origin) > rows.x.shape[1] else rows.x
    require_shapes((at.origin, values.shape[1:]), (at.scale, values.shape[1:]), (at.gains, (6,)))
    require_edges(at.cuts)
    deviations = values - at.origin
    deviations /= at.scale
    np.clip(deviations, -at.radius, at.radius, out=deviations)
    share = 1 / rows.patient_total(np.ones(len(rows)))
    deviations *= (share * at.radius / np.maximum(np.sqrt(squared_norms(deviations)), at.radius))[:, None]
    events = rows.patient_total(rows.event)
    event_share = rows.event / np.maximum(events, 1)
    blocks = (
        share[:, None],
        event_share[:, None],
        (event_share * np.minimum(events - 1, MOST_RECURRENCES))[:, None],
        _one_hot(np.searchsorted(at.cuts[1:-1], rows.stop), len(at.cuts) - 1, event_share),
        deviations,
        np.abs(deviations),
    )
    return rows.per_patient(np.hstack([gain * block for gain, block in zip(at.gains, blocks, strict=True)]))


def _spread(rows: Rows, at: SpreadAt) -> Floats:
    """The products of every patient's covariates, with or without an event."""
    placed = at.axes.place(rows.x)
    weights = at.leverage / np.maximum(squared_norms(placed), at.leverage) / rows.patient_total(np.ones(len(rows)))
    vectors = np.empty((len(rows), placed.shape[1] * (placed.shape[1] + 1) // 2 + 1))
    _products(placed, weights, vectors[:, :-1])
    vectors[:, -1] = at.count_gain * weights
    return rows.per_patient(vectors)


def _moments(rows: Rows, at: MomentsAt) -> Floats:
    """Moments among weighted events. At the fitted hazard, their covariance estimates the score's derivative."""
    require_shapes((at.knots, (at.frame.intervals, min(at.knots.shape[1], at.frame.intervals))), (at.gains, (5,)))
    rows = rows.take(np.flatnonzero(rows.patient_total(rows.event)))
    frame, seen, gains = at.frame, follow(rows, at.frame, at.hazard), at.gains
    weights, deviations = seen.observed, seen.centred - frame.drift[seen.interval]
    squares = np.maximum(squared_norms(deviations), 1e-100)
    shortened = np.minimum(weights, frame.bounds.deviation / np.sqrt(squares))
    cell = rows.stratum * frame.periods + frame.period_of[seen.interval]
    terms, knots = deviations.shape[1], at.knots.shape[1]
    widths = (
        terms * (terms + 1) // 2,
        knots * terms,
        frame.intervals,
        frame.strata * terms,
        frame.strata * frame.periods,
    )
    vectors = np.empty((len(rows), sum(widths)))
    products, by_knot, by_interval, by_stratum, by_period = np.split(vectors, np.cumsum(widths)[:-1], axis=1)
    _products(deviations, gains[0] * np.minimum(weights, frame.bounds.leverage / squares), products)
    by_knot[:] = _outer(at.knots[seen.interval] * (gains[1] * shortened)[:, None], deviations)
    by_interval[:] = _one_hot(seen.interval, frame.intervals, gains[2] * weights)
    by_stratum[:] = _outer(_one_hot(rows.stratum, frame.strata, gains[3] * shortened), deviations)
    by_period[:] = _one_hot(cell, frame.strata * frame.periods, gains[4] * weights)
    return rows.per_patient(vectors)


def _score(rows: Rows, at: ScoreAt) -> Floats:
    """The martingale residual times the centred covariates, then residuals by interval, and by stratum and period."""
    frame, seen, gain = at.frame, follow(rows, at.frame, at.hazard), at.frame.bounds.residual_gain
    residuals = np.negative(seen.expected, out=seen.expected)
    residuals[np.arange(len(rows)), seen.interval] += seen.observed
    score = seen.centred * np.einsum("ij->i", residuals)[:, None]
    score -= exact_product(residuals, frame.drift)
    residuals *= gain
    own = exact_product(residuals, np.eye(frame.periods)[frame.period_of])
    if frame.strata > 1:
        own = _outer(_one_hot(rows.stratum, frame.strata, 1.0), own)
    return rows.per_patient(np.hstack([score, residuals, own]))


def symmetric(products: Floats, terms: int) -> Floats:
    """The matrix behind a sum of `_products`."""
    upper = np.zeros((terms, terms))
    upper[np.triu_indices(terms)] = products
    matrix: Floats = (upper + upper.T) / np.where(np.eye(terms), 2, math.sqrt(2))
    return matrix


def _products(values: Floats, weights: Floats, out: Floats) -> None:
    """The upper triangle of each row's weighted outer product, scaled to have the whole matrix's norm."""
    terms = values.shape[1]
    for first in range(0, len(values), _CACHED_ROWS):
        part = slice(first, first + _CACHED_ROWS)
        columns = values[part].T.copy()
        weighted = columns * (math.sqrt(2) * weights[part])
        products, slot = np.empty(out[part].T.shape), 0
        for term in range(terms):
            np.multiply(columns[term:], weighted[term], out=products[slot : slot + terms - term])
            products[slot] /= math.sqrt(2)
            slot += terms - term
        out[part] = products.T


def _outer(left: Floats, right: Floats) -> Floats:
    products: Floats = np.einsum("ij,ik->ijk", left, right)
    return products.reshape(len(left), left.shape[1] * right.shape[1])


def _one_hot(index: Ints, length: int, values: Floats | float) -> Floats:
    matrix = np.zeros((len(index), length))
    matrix[np.arange(len(index)), index] = values
    return matrix


SURVEY = Statistic("survey", SurveyAt, _survey, per_patient=True)
SPREAD = Statistic("spread", SpreadAt, _spread, per_patient=True)
MOMENTS = Statistic("moments", MomentsAt, _moments, per_patient=True)
SCORE = Statistic("score", ScoreAt, _score, per_patient=True)
STATISTICS = (SURVEY, SPREAD, MOMENTS, SCORE)
