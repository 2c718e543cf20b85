"""What a site computes for each patient. A vector's blocks are scaled to share its clipping norm."""

import math
from dataclasses import replace

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.private_cox.piecewise import Axes, Frame, Hazard, follow
from coxveil_core.analyses.private_cox.rows import Rows, exact_product, squared_norms
from coxveil_core.arrays import Floats, Ints

MOST_RECURRENCES = 3
"""The survey counts this many of a patient's events after the first."""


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
    return rows.per_patient(np.column_stack([_products(placed, weights), at.count_gain * weights]))


def _moments(rows: Rows, at: MomentsAt) -> Floats:
    """Moments among weighted events. At the fitted hazard, their covariance estimates the score's derivative."""
    rows = _with_events(rows)
    frame, seen = at.frame, follow(rows, at.frame, at.hazard)
    weights, deviations = seen.observed, seen.centred - frame.drift[seen.interval]
    cell = rows.stratum * frame.periods + frame.period_of[seen.interval]
    gains = at.gains
    blocks = (
        _products(deviations, gains[0] * weights),
        _outer(at.knots[seen.interval] * (gains[1] * weights)[:, None], deviations),
        _one_hot(seen.interval, frame.intervals, gains[2] * weights),
        _outer(_one_hot(rows.stratum, frame.strata, gains[3] * weights), deviations),
        _one_hot(cell, frame.strata * frame.periods, gains[4] * weights),
    )
    return rows.per_patient(np.hstack(blocks))


def _score(rows: Rows, at: ScoreAt) -> Floats:
    """The martingale residual times the centred covariates, then the residuals by interval and by stratum and period."""
    frame, seen = at.frame, follow(rows, at.frame, at.hazard)
    residuals = np.negative(seen.expected, out=seen.expected)
    residuals[np.arange(len(rows)), seen.interval] += seen.observed
    terms, periods = seen.centred.shape[1], frame.periods
    sums = exact_product(
        residuals, np.column_stack([frame.drift, np.ones(frame.intervals), np.eye(periods)[frame.period_of]])
    )
    score = seen.centred * sums[:, terms, None]
    score -= sums[:, :terms]
    gain = residual_gain(frame)
    own = _outer(_one_hot(rows.stratum, frame.strata, gain), sums[:, terms + 1 :])
    return rows.per_patient(np.hstack([score, gain * residuals, own]))


def residual_gain(frame: Frame) -> float:
    return frame.bounds.intercept / math.sqrt(2)


def symmetric(products: Floats, terms: int) -> Floats:
    """The matrix behind a sum of `_products`."""
    upper = np.zeros((terms, terms))
    upper[np.triu_indices(terms)] = products
    return (upper + upper.T) / np.where(np.eye(terms), 2, math.sqrt(2))


def _products(values: Floats, weights: Floats) -> Floats:
    """The upper triangle of each row's weighted outer product, scaled to have the whole matrix's norm."""
    terms = values.shape[1]
    columns = values.T.copy()
    weighted = columns * (math.sqrt(2) * weights)
    products = np.empty((terms * (terms + 1) // 2, len(values)))
    first = 0
    for term in range(terms):
        np.multiply(columns[term:], weighted[term], out=products[first : first + terms - term])
        products[first] /= math.sqrt(2)
        first += terms - term
    return products.T


def _outer(left: Floats, right: Floats) -> Floats:
    return (left[:, :, None] * right[:, None, :]).reshape(len(left), left.shape[1] * right.shape[1])


def _one_hot(index: Ints, length: int, values: Floats | float) -> Floats:
    matrix = np.zeros((len(index), length))
    matrix[np.arange(len(index)), index] = values
    return matrix


def _with_events(rows: Rows) -> Rows:
    kept = np.flatnonzero(rows.patient_total(rows.event))
    return replace(rows, **{name: column[kept] for name, column in vars(rows).items() if name != "site"})


SURVEY = Statistic("survey", SurveyAt, _survey, per_patient=True)
SPREAD = Statistic("spread", SpreadAt, _spread, per_patient=True)
MOMENTS = Statistic("moments", MomentsAt, _moments, per_patient=True)
SCORE = Statistic("score", ScoreAt, _score, per_patient=True)
STATISTICS = (SURVEY, SPREAD, MOMENTS, SCORE)
