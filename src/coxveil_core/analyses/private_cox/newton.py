"""Noisy Newton steps on the coefficients and the baseline together, each using every score released so far."""

import math
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.private_cox.curvature import Curvature, group_slots, midpoints
from coxveil_core.analyses.private_cox.denoising import smooth_prior
from coxveil_core.analyses.private_cox.piecewise import Frame, Hazard
from coxveil_core.analyses.private_cox.prior import Prior
from coxveil_core.analyses.private_cox.statistics import SCORE, ScoreAt, residual_gain
from coxveil_core.analyses.private_cox.tune import T
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Floats


@dataclass(frozen=True)
class Point:
    """Coefficients on the frame's axes, and each cell's log rate at the axes' origin, which no re-centring moves."""

    beta: Floats
    log_rates: Floats

    def hazard(self, frame: Frame) -> Hazard:
        return Hazard(self.beta, self.log_rates + (frame.centres @ self.beta)[:, None])

    def at_centres(self, frame: Frame) -> Floats:
        """Log rates at the cells' centres, which are nearly orthogonal to the coefficients."""
        return self.log_rates + _lift(frame, self.beta)


@dataclass(frozen=True)
class Probe:
    """A released score. `residuals` holds the margins by interval, then by group and period."""

    point: Point
    score: Floats
    residuals: Floats
    sd: float


@dataclass(frozen=True)
class Estimate:
    point: Point
    unshrunk: Floats
    score_variance: float
    """Of each entry of the averaged score: its noise, and the error of extrapolating from distant probes."""
    baseline_covariance: Floats


def probe(sums: Sums, frame: Frame, point: Point, rho: float) -> Probe:
    terms, own = len(point.beta), frame.strata * frame.periods
    shared, clip = terms + frame.intervals, frame.bounds.reach * frame.bounds.events
    at = ScoreAt(frame, point.hazard(frame))
    released = sums.gaussian(SCORE, at, shared + own, clip=clip, rho=rho, own=0 if frame.pooled else own)
    residuals = np.concatenate([released.values[terms:shared], group_slots(released, own).ravel()])
    return Probe(point, released.values[:terms], residuals / residual_gain(frame), released.sd)


def step(probes: list[Probe], known: Curvature, prior: Prior, first_rates: Floats) -> Estimate:
    """Each probe points at the solution. Average them, trusting a probe less the farther from it that it was made."""
    frame, information = known.frame, known.information
    effects, events = known.baseline_effects, float(known.events.sum())
    counts, gain = effects.margins(known.events), residual_gain(frame)
    betas = np.array([each.point.beta for each in probes])
    rates = np.array([each.point.at_centres(frame) for each in probes])
    scores = np.array([each.score for each in probes])
    noise = np.array([each.sd**2 for each in probes])
    # A rate is corrected by observed over expected events. The plain residual would creep up and overshoot down.
    pulls = np.array([counts * _log_ratio(each.residuals, counts, each.sd / gain) for each in probes])
    middle = midpoints(frame.intervals)
    rates_prior = effects.prior(
        1 + smooth_prior(middle, 0.8, 0.5) + 0.2**2 * np.eye(frame.intervals), 0.5**2 + 0.25**2 * np.eye(frame.periods)
    )

    last = probes[-1].point
    beta, at_centres = last.beta, rates[-1]
    for _ in range(2):
        distance = np.einsum("ti,ij,tj->t", betas - beta, known.shape.matrix, betas - beta)
        distance = distance + 0.25 * np.einsum("tgk,gk->t", (rates - at_centres) ** 2, known.events) / events
        precisions = 1 / (noise + (T.gamma * known.size) ** 2 * distance / len(beta))
        weights, variance = precisions / precisions.sum(), 1 / float(precisions.sum())
        unshrunk = weights @ betas + np.linalg.solve(information, weights @ scores)
        beta = prior.shrink(unshrunk, variance * np.linalg.inv(information @ information))
        moved = effects.margins(known.events * (np.tensordot(weights, rates, 1) - first_rates))
        change, covariance = effects.estimate(moved + weights @ pulls, math.sqrt(variance) / gain, rates_prior)
        at_centres = first_rates + effects.table(change)
    beta = last.beta + prior.restrain(beta - last.beta)
    # Over a long step the risk sets' mean moves from where the score puts it to the centre, and the rates feel half.
    at_centres = at_centres + np.clip((beta - last.beta) @ information @ (beta - weights @ betas) / (2 * events), 0, 1)
    return Estimate(Point(beta, at_centres - _lift(frame, beta)), unshrunk, variance, covariance)


def _log_ratio(residuals: Floats, observed: Floats, sd: float) -> Floats:
    """log(observed / expected), which becomes linear in the residual where noise blurs the counts."""
    padded = observed + 3 * sd
    ratio: Floats = -np.log(np.maximum(1 - residuals / padded, 0.1)) * padded / observed
    return ratio


def _lift(frame: Frame, beta: Floats) -> Floats:
    return (frame.centres @ beta)[:, None] + frame.drift @ beta
