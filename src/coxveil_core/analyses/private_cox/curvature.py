"""The set-up of the Newton steps: the cells, their centres, the bounds, and the information matrix."""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from coxveil_core.analyses.private_cox.denoising import Effects, Shape, smooth_prior, towards
from coxveil_core.analyses.private_cox.piecewise import Axes, Bounds, Frame, Hazard
from coxveil_core.analyses.private_cox.statistics import MOMENTS, MomentsAt, symmetric
from coxveil_core.analyses.private_cox.survey import Survey, quantiles
from coxveil_core.analyses.private_cox.tune import T
from coxveil_core.analyses.sums import NoisySum, Sums
from coxveil_core.arrays import Floats
from coxveil_core.study.model import Model

MOST_INTERVALS = 24
_OWN_DRAWS = 1500
"""Every site draws noise for every site's own slots. Periods are added only while that stays under this a round."""


@dataclass(frozen=True)
class Curvature:
    """What is known of the weighted events, on the frame's axes."""

    frame: Frame
    events: Floats
    """By group and interval."""
    shape: Shape
    size: float
    """The information is `size` times the shape."""
    knots: Floats
    centres_covariance: Floats
    """The error of the drift at each knot and of each group's centre, the same along every axis."""

    @property
    def information(self) -> Floats:
        return self.size * self.shape.matrix

    @property
    def centre_effects(self) -> Effects:
        return Effects(self.knots, np.ones((len(self.knots), 1)), self.events)

    @property
    def baseline_effects(self) -> Effects:
        frame = self.frame
        return Effects(np.eye(frame.intervals), np.eye(frame.periods)[frame.period_of], self.events)


def midpoints(intervals: int) -> Floats:
    """The share of events that precede the middle of each interval."""
    edges = quantiles(intervals)
    return (edges[1:] + edges[:-1]) / 2


def guess_curvature(sums: Sums, model: Model, pooled: bool, found: Survey, shape: Shape, rho: float) -> Curvature:
    """Size the model to the signal. As events outgrow the noise, cells shrink and bounds widen towards Cox's fit."""
    terms, strata, sites = len(model.terms), len(model.strata), 1 if pooled else len(sums.scope.sites)
    groups, events, noise = sites * strata, found.cases.positive, sums.noise_sd(1, rho)
    signal = events / noise
    intervals = int(np.clip(min(T.K * signal ** (1 / 3), 2 * math.sqrt(events)), 3, MOST_INTERVALS))
    periods = min(math.sqrt(signal / groups / 15), _OWN_DRAWS / (groups * sites), intervals / 2) if groups > 1 else 1
    knots = int(np.clip(math.log(signal / 8, 4), 2, 5))
    middle = midpoints(intervals)
    positions = np.linspace(middle[0], middle[-1], knots)
    basis = np.column_stack([np.interp(middle, positions, row) for row in np.eye(knots)])
    frame = Frame(
        Axes(found.origin[:terms], found.scale[:terms], np.eye(terms)),
        found.clock.cuts(intervals),
        max(1, int(periods)),
        strata,
        pooled,
        np.zeros((groups, terms)),
        np.zeros((intervals, terms)),
        _bounds(found, terms, noise),
    )
    table = np.tile(np.diff(quantiles(intervals)) * events / groups, (groups, 1))
    prior = Effects(basis, np.ones((intervals, 1)), table).prior(
        0.5**2 + smooth_prior(positions, T.drift, 1.0), np.array([[T.centre**2]])
    )
    return whitened(Curvature(frame, table, shape, events, basis, prior))


def _bounds(found: Survey, terms: int, noise: float) -> Bounds:
    events = found.cases.positive
    error = noise * math.sqrt(terms / (0.6 * events))  # in standard errors, were the reach √terms
    stretch = float(np.clip((T.stretch0 / error) ** T.stretch_pow, 1, 10))
    recurrences = max(found.recurrences.mean - 2 * found.recurrences.sd, 0) / events
    followed = round(1 + min(2 * recurrences, 2 * MOST) * stretch / 2)
    intercept = math.sqrt(T.kappa * math.sqrt(terms))
    reach = math.sqrt(T.reach * terms + intercept**2) * max(1, stretch / math.sqrt(followed))
    least = T.lev * terms + 1
    leverage = least * max(1, T.lev0 * events / (3.5 * noise * followed * least)) ** 0.85
    return Bounds(reach, min(leverage, 3 * reach**2), intercept, followed)


MOST = 3


def whitened(known: Curvature) -> Curvature:
    """Move to the axes on which the events' covariance is the identity."""
    frame, events = known.frame, float(known.events.sum())
    values, vectors = np.linalg.eigh(known.information / events)
    turn = (vectors / np.sqrt(values)) @ vectors.T
    axes = structs.replace(frame.axes, whitening=frame.axes.whitening @ turn)
    frame = structs.replace(frame, axes=axes, centres=frame.centres @ turn, drift=frame.drift @ turn)
    growth = float(np.mean(1 / values)) * known.size / events
    shape = Shape(np.eye(len(turn)), known.shape.diagonal_sd * growth, known.shape.off_diagonal_sd * growth)
    return replace(known, frame=frame, shape=shape, size=events)


def measure_curvature(sums: Sums, known: Curvature, hazard: Hazard, rho: float) -> Curvature:
    """One round, which refines the events by cell, the centres and the information."""
    frame, bounds = known.frame, known.frame.bounds
    terms, knots, groups = len(hazard.beta), known.knots.shape[1], len(frame.centres)
    length = min(bounds.reach, math.sqrt(bounds.leverage))
    gains = np.sqrt([0.5, 0.12, 0.08, 0.22, 0.08]) / [bounds.leverage, length, 1, length, 1]
    shared = np.cumsum([terms * (terms + 1) // 2, knots * terms, frame.intervals])
    own = frame.strata * (terms + frame.periods)
    at = MomentsAt(frame, hazard, known.knots, gains)
    released = sums.gaussian(MOMENTS, at, shared[-1] + own, clip=bounds.events, rho=rho, own=0 if frame.pooled else own)
    products, by_knot, by_interval, _ = np.split(released.values, shared)
    by_group, by_period = np.split(group_slots(released, own), [frame.strata * terms], axis=1)
    noise = released.sd / gains
    counts = by_interval / gains[2], noise[2], by_period.reshape(groups, -1) / gains[4], noise[4]
    known = replace(known, events=_events(known, *counts))

    effects = known.centre_effects
    margins = np.vstack([by_knot.reshape(knots, terms) / gains[1], by_group.reshape(groups, terms) / gains[3]])
    prior = known.centres_covariance + effects.prior(0.1**2 * (1 + np.eye(knots)), np.array([[0.05**2]]))
    moves, covariance = effects.estimate(margins, np.repeat(noise[[1, 3]], [knots, groups]), prior)
    frame = structs.replace(
        frame, drift=frame.drift + known.knots @ moves[:knots], centres=frame.centres + moves[knots:]
    )

    within = symmetric(products, terms) / gains[0] - moves.T @ effects.gram() @ moves
    events, trace = float(known.events.sum()), np.trace(known.shape.matrix)
    guess = events
    size, size_sd = towards(0.9 * guess, 0.25 * guess, np.array(np.trace(within) / trace), noise[0] / math.sqrt(terms))
    size = max(float(size), float(size_sd))
    shape = known.shape.loosened(0.15).updated(within / size, noise[0] / size)
    return replace(known, frame=frame, shape=shape, size=size, centres_covariance=covariance)


def group_slots(released: NoisySum, length: int) -> Floats:
    """The last entries of the vectors: a row for each site, or one row for all when they were pooled."""
    return released.own if released.own.size else released.values[None, -length:]


def _events(known: Curvature, by_interval: Floats, interval_sd: float, by_period: Floats, period_sd: float) -> Floats:
    """A positive table of events that agrees with both its noisy margins, as far as they can be believed."""
    in_period = known.baseline_effects.group_basis
    guess = float(known.events.sum())
    precisions = np.array([1 / (by_interval.size * interval_sd**2), 1 / (by_period.size * period_sd**2)])
    observed = np.average([by_interval.sum(), by_period.sum()], weights=precisions)
    total, total_sd = towards(0.85 * guess, 0.2 * guess, np.array(observed), 1 / math.sqrt(precisions.sum()))
    table = known.events * max(float(total), float(total_sd)) / guess

    def believed(guess: Floats, relative_sd: float, observed: Floats, sd: float) -> Floats:
        mean, error = towards(guess, relative_sd * guess, observed, sd)
        return np.maximum(mean, 0.7 * error)

    guess_by_group = table.sum(axis=1)
    by_group = believed(guess_by_group, 0.5, by_period.sum(axis=1), period_sd * math.sqrt(by_period.shape[1]))
    table *= believed(table.sum(axis=0), 0.4, by_interval, interval_sd) / table.sum(axis=0)
    table *= (by_group / guess_by_group * total_ratio(table, by_group * table.sum(axis=1) / guess_by_group))[:, None]
    if by_period.shape[1] > 1:
        table *= (believed(table @ in_period, 0.3, by_period, period_sd) / (table @ in_period)) @ in_period.T
    return np.maximum(table, 1e-6)


def total_ratio(table: Floats, rows: Floats) -> float:
    return float(table.sum() / rows.sum())
