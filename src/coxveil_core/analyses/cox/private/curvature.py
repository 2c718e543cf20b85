"""The ground for the Newton steps: the cells, their events and centres, and the information matrix."""

import math
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.private.piecewise import Frame, Hazard
from coxveil_core.analyses.cox.private.sizing import Signal
from coxveil_core.analyses.cox.private.statistics import MOMENTS, MomentsAt
from coxveil_core.analyses.cox.private.survey import Overview, midpoints, quantiles
from coxveil_core.arrays import Bools, Floats
from coxveil_core.engine.blocks import gaussian_blocks, share_out
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.rowwise import symmetric
from coxveil_core.numerics.denoising import Effects, NoisyCovariance, smooth_prior, towards
from coxveil_core.numerics.information import Information
from coxveil_core.numerics.shrinkage import Shrinkage

_BLOCK_SHARES = {"products": 0.5, "by_knot": 0.18, "by_interval": 0.06, "by_stratum": 0.2, "by_period": 0.06}
# How far the covariates' means are expected to move, in deviations: overall, over time, and between groups.
_SHIFT, _DRIFT, _GROUP = 0.5, 0.3, 0.35
_TYPICAL_EFFECT = 0.35
"""The log hazard ratio for one deviation of a term."""


@dataclass(frozen=True)
class Curvature:
    """What is known of the weighted events, on the frame's axes."""

    frame: Frame
    events: Floats
    """By group and interval."""
    shape: NoisyCovariance
    """The information for each event."""
    knots: Floats
    """The basis for the drift, by interval."""
    centres_covariance: Floats
    """The error of the drift at each knot and of each group's centre, the same along every axis."""
    flat: tuple[int, ...] = ()

    @property
    def total(self) -> float:
        return float(self.events.sum())

    @property
    def information(self) -> Information:
        return Information(self.shape, self.total, self.frame.axes.to_terms, self.flat)

    def shrinkage(self, rare: Bools) -> Shrinkage:
        return self.information.shrinkage(rare, _TYPICAL_EFFECT)

    def cautious_information(self, beta: Floats) -> Floats:
        """On the small side, since too much information means steps that are too short and intervals too narrow.

        Drift that the noise hid was counted as variance within risk sets, and it lies along the coefficients.
        """
        matrix = self.shape.cautious()
        along = matrix @ beta
        drift_error = math.sqrt(max(_span_variance(self.centres_covariance, self.knots.shape[1]), 0)) / 2
        hidden = min(2 * drift_error, 0.5 / max(float(beta @ along), 1e-12))
        information: Floats = self.total * (matrix - hidden * np.outer(along, along))
        return information

    @property
    def centre_effects(self) -> Effects:
        return Effects(self.knots, np.ones((len(self.knots), 1)), self.events)

    @property
    def baseline_effects(self) -> Effects:
        frame = self.frame
        return Effects(np.eye(frame.intervals), np.eye(frame.periods)[frame.period_of], self.events)


def guess_curvature(
    found: Overview,
    signal: Signal,
    shape: NoisyCovariance,
    sites: int,
    strata: int,
    pooled: bool,
    apart: tuple[int, ...] = (),
) -> Curvature:
    """Before they are measured, groups are alike, and patients with events are like all patients."""
    strata *= 1 + len(apart)
    terms, intervals, groups = signal.terms, signal.intervals, strata if pooled else sites * strata
    middle = midpoints(intervals)
    # Risk sets drift about evenly on the logistic scale of the events' share.
    positions = np.log(middle / (1 - middle)) / 6
    knots = np.linspace(positions[0], positions[-1], signal.knots)
    basis = np.column_stack([np.interp(positions, knots, row) for row in np.eye(len(knots))])
    frame = Frame(
        axes=found.location.axes,
        cuts=found.times.cuts(intervals),
        periods=signal.periods(groups, 1 if pooled else sites),
        strata=strata,
        pooled=pooled,
        centres=np.zeros((groups, terms)),
        drift=np.zeros((intervals, terms)),
        bounds=signal.bounds,
        apart=apart,
    )
    total = signal.cases + signal.recurrences * (frame.bounds.events > 1)
    events = np.tile(np.diff(quantiles(intervals)) * total / groups, (groups, 1))
    over_time = _SHIFT**2 + smooth_prior(knots, _DRIFT, 1.0)
    prior = Effects(basis, np.ones((intervals, 1)), events).prior(over_time, np.array([[_GROUP**2]]))
    return Curvature(frame, events, shape, basis, prior)


def whitened(known: Curvature, rare: Bools, tails: Floats, widest: float, *, apart: bool = False) -> Curvature:
    """With `apart`, the axes that it widens for their tails get weights of their own."""
    frame, bounds = known.frame, known.frame.bounds
    limits = {"reach": bounds.reach, "rare_variance": 0.6 / bounds.leverage}
    turn, unseen = known.information.whitening(rare, tails, widest, **limits)
    axes = structs.replace(frame.axes, whitening=frame.axes.whitening @ turn)
    widened = tuple(np.flatnonzero(unseen).tolist()) if apart else ()
    frame = structs.replace(frame, axes=axes, centres=frame.centres @ turn, drift=frame.drift @ turn, tails=widened)
    return replace(known, frame=frame, shape=known.shape.turned(turn).loosened(unseen, 0))


def measure_curvature(sums: Sums, known: Curvature, hazard: Hazard, rho: float) -> Curvature:
    """One round, which refines the events by cell, the centres and the information."""
    frame, bounds = known.frame, known.frame.bounds
    knots, groups = known.knots.shape[1], len(frame.centres)
    gains = share_out(_BLOCK_SHARES, products=bounds.leverage, by_knot=bounds.deviation, by_stratum=bounds.deviation)
    at = MomentsAt(frame, hazard, known.knots, gains)
    released = gaussian_blocks(sums, MOMENTS, at, clip=bounds.events, rho=rho, own_from=frame.own_from("by_stratum"))
    seen, noise = released.without(gains)
    events = _events(known, seen["by_interval"], noise["by_interval"], seen["by_period"], noise["by_period"])
    known = replace(known, events=events)

    margins = np.vstack([seen["by_knot"], seen["by_stratum"]])
    margins_noise = np.repeat([noise["by_knot"], noise["by_stratum"]], [knots, groups])
    moves, covariance = _centre_moves(known, margins, margins_noise, hazard.beta)
    drift, centres = frame.drift + known.knots @ moves[:knots], frame.centres + moves[knots:]

    within = (symmetric(seen["products"]) - moves.T @ known.centre_effects.gram() @ moves) / known.total
    return replace(
        known,
        frame=structs.replace(frame, drift=drift, centres=centres),
        shape=known.shape.remeasured(within, noise["products"] / known.total, 0.2, 0.08),
        centres_covariance=covariance,
    )


def _centre_moves(known: Curvature, margins: Floats, noise: Floats, beta: Floats) -> tuple[Floats, Floats]:
    """Risk sets lose their high-risk patients first, so strong effects bring a large drift, along the coefficients.

    Moves are expected in deviations, so less is believed on a short axis. The error returned is a usual axis's.
    """
    effects, knots, short = known.centre_effects, known.knots.shape[1], known.shape.short_axes
    variances = np.ones(len(beta))
    variances[short] = known.shape.matrix[short, short]

    def estimate(margins: Floats, drift: float, variance: float = 1.0) -> tuple[Floats, Floats]:
        change = effects.prior(drift**2 * (0.5 + np.eye(knots)), np.array([[drift**2 / 16]]))
        return effects.estimate(margins, noise, variance * (known.centres_covariance + change))

    moves, covariance = estimate(margins, 0.1)
    for axis in short:
        moves[:, axis] = estimate(margins[:, axis], 0.1, variances[axis])[0]
    if not beta.any():  # before the first step, the drift itself must show the direction
        free, errors = estimate(margins, 1.0)
        span = free[0] - free[knots - 1]
        by_chance = (len(span) + 2) * _span_variance(errors, knots)
        beta = span * math.sqrt(max(0, 1 - by_chance / max(span @ span, 1e-12))) / variances
    if (strength := math.sqrt(variances @ beta**2)) > 0.2:
        length = float(np.linalg.norm(variances * beta))
        along = variances * beta / length
        moves += np.outer(estimate(margins @ along, strength / 2, (length / strength) ** 2)[0] - moves @ along, along)
    return moves, covariance


def _span_variance(covariance: Floats, knots: int) -> float:
    """Of the drift from the first knot to the last."""
    return float(covariance[0, 0] + covariance[knots - 1, knots - 1] - 2 * covariance[0, knots - 1])


def _events(known: Curvature, by_interval: Floats, interval_sd: float, by_period: Floats, period_sd: float) -> Floats:
    """A positive table of events that agrees with both its noisy margins, as far as they can be believed."""

    def correction(guess: Floats, relative_sd: float, observed: Floats, sd: float) -> Floats:
        mean, error = towards(guess, relative_sd * guess, observed, sd)
        factor: Floats = np.maximum(mean, np.maximum(0.7 * error, 1e-3)) / guess
        return factor

    precisions = np.array([1 / (by_interval.size * interval_sd**2), 1 / (by_period.size * period_sd**2)])
    total = np.array(np.average([by_interval.sum(), by_period.sum()], weights=precisions))
    table = 0.9 * known.events  # the bounds take some weight away
    table *= correction(np.array(table.sum()), 0.2, total, 1 / math.sqrt(precisions.sum()))
    in_period, group_sd = known.baseline_effects.group_basis, period_sd * math.sqrt(by_period.shape[1])
    shaped = table * correction(table.sum(axis=1), 0.5, by_period.sum(axis=1), group_sd)[:, None]
    if by_period.shape[1] > 1:
        shaped *= correction(shaped @ in_period, 0.4, by_period, period_sd) @ in_period.T
    each_interval = table.sum(axis=0) * correction(table.sum(axis=0), 0.4, by_interval, interval_sd)
    events: Floats = shaped * each_interval / shaped.sum(axis=0)
    return events
