"""Noisy Newton steps on the coefficients and the baseline together, each using every score released so far."""

import math
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.private_cox.curvature import Curvature, group_slots
from coxveil_core.analyses.private_cox.denoising import smooth_prior, towards
from coxveil_core.analyses.private_cox.piecewise import Frame, Hazard
from coxveil_core.analyses.private_cox.prior import Prior
from coxveil_core.analyses.private_cox.statistics import SCORE, ScoreAt
from coxveil_core.analyses.private_cox.survey import midpoints
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Floats

_GROUP_SD = 0.5
"""How much groups' log baselines are expected to differ."""
# The error of extrapolating a score, for each event: by distance, by its square, and by the baseline's misfit.
_SLOPE_ERROR, _BEND_ERROR, _BASELINE_ERROR = 0.2, 0.4, 0.15


@dataclass(frozen=True)
class Point:
    """Coefficients on the frame's axes, and each cell's log rate at the axes' origin, which no re-centring moves."""

    beta: Floats
    log_rates: Floats

    def hazard(self, frame: Frame) -> Hazard:
        log_rates = self.log_rates + (frame.centres @ self.beta)[:, None]
        return Hazard(self.beta, log_rates, _clock(frame.cuts, log_rates.mean(axis=0)))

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
    """Of each entry of the averaged score: its noise, and the errors of extrapolation and of the baseline."""
    borrowed: float
    """The part of a typical group's baseline level that comes from the other groups."""


def probe(sums: Sums, frame: Frame, point: Point, rho: float) -> Probe:
    terms, own = len(point.beta), frame.strata * frame.periods
    shared, clip = terms + frame.intervals, frame.bounds.reach * frame.bounds.events
    at = ScoreAt(frame, point.hazard(frame))
    released = sums.gaussian(SCORE, at, shared + own, clip=clip, rho=rho, own=0 if frame.pooled else own)
    residuals = np.concatenate([released.values[terms:shared], group_slots(released, own).ravel()])
    return Probe(point, released.values[:terms], residuals / frame.bounds.residual_gain, released.sd)


def step(probes: list[Probe], known: Curvature, prior: Prior, first_rates: Floats) -> Estimate:
    """Each probe points at the solution. Average them, trusting a probe less the farther from it that it was made."""
    frame, effects, last = known.frame, known.baseline_effects, probes[-1].point
    counts, gain = effects.margins(known.events), frame.bounds.residual_gain
    betas, scores = (
        np.array([each.point.beta for each in probes]),
        np.array([_levelled(each, known) for each in probes]),
    )
    rates = np.array([each.point.at_centres(frame) for each in probes])
    pulls = np.array([_pull(each.residuals, counts, each.sd / gain) for each in probes])
    noise, unit = np.array([each.sd**2 for each in probes]), known.total**2 / len(last.beta)

    beta, at_centres, rates_prior = last.beta, rates[-1], _rates_prior(known, last.beta)
    for _ in range(2):  # distances are from the solution, which depends on them
        distances = np.einsum("ti,ij,tj->t", betas - beta, known.shape.matrix, betas - beta)
        misfits = np.einsum("tgk,gk->t", (rates - at_centres) ** 2, known.events) / known.total
        variances = noise + unit * ((_BEND_ERROR * distances) ** 2 + _BASELINE_ERROR**2 * misfits)
        slope_errors = unit * _SLOPE_ERROR**2 * distances
        inverse = np.linalg.inv(_slope(known, betas, scores, 1 / (variances + slope_errors)))
        precisions = 1 / (variances + slope_errors + unit * known.shape.relative_error**2 * distances)
        weights, variance = precisions / precisions.sum(), 1 / float(precisions.sum())
        unshrunk = weights @ betas + inverse @ (weights @ scores)
        beta = prior.shrink(unshrunk, variance * inverse @ inverse)
        moved = effects.margins(known.events * (np.tensordot(weights, rates, 1) - first_rates))
        change, covariance = effects.estimate(moved + weights @ pulls, math.sqrt(variance) / gain, rates_prior)
        at_centres = first_rates + effects.table(change)

    beta = last.beta + prior.restrain(beta - last.beta)
    # Over a long step the risk sets' mean moves from where the score put it to the centre, and the rates feel half.
    at_centres += np.clip((beta - last.beta) @ known.shape.matrix @ (beta - weights @ betas) / 2, 0, 1)
    # An error in the baseline moves the score only by way of an error in the centres.
    coupling = known.centre_effects.gram(effects)
    leak = float(np.sum(known.centres_covariance @ coupling * (coupling @ covariance)))
    typical = float(np.sum(known.events.sum(axis=1) ** 2)) / known.total
    borrowed = 1 / (1 + (_GROUP_SD * typical * gain) ** 2 / variance) if len(known.events) > 1 else 0.0
    return Estimate(Point(beta, at_centres - _lift(frame, beta)), unshrunk, variance + max(leak, 0.0), borrowed)


def _levelled(made: Probe, known: Curvature) -> Floats:
    """A score grows with the expected events. Rescale it as if the baseline's overall level had been right."""
    intervals = known.frame.intervals
    noise = made.sd / known.frame.bounds.residual_gain * math.sqrt(intervals) / known.total
    shortfall = towards(0.0, 0.1, made.residuals[:intervals].sum(keepdims=True) / known.total, noise)[0]
    score: Floats = made.score / np.clip(1 - shortfall, 0.5, 10)
    return score


def _slope(known: Curvature, betas: Floats, scores: Floats, precisions: Floats) -> Floats:
    """Correct the information by how the score really changed between probes, overall and along each term.

    The measured information misses what outlying covariates add, and is not quite the slope if the model is wrong.
    """
    measured = known.cautious_information(betas[-1])
    to_terms, own = known.frame.axes.to_terms, known.total * known.own_variances
    weights, trust = precisions / precisions.sum(), np.sqrt(precisions)[:, None]
    steps, changes = trust * (betas - weights @ betas), trust * (weights @ scores - scores)
    by_term = np.einsum("tj,ji->tij", steps @ to_terms.T * own, to_terms)
    design = np.concatenate([(steps @ measured)[:, :, None], by_term], axis=2).reshape(steps.size, -1)
    penalty = np.diag(1 / np.array([0.2, *[0.4] * len(own)]) ** 2)
    excess = np.linalg.solve(design.T @ design + penalty, design.T @ (changes - steps @ measured).ravel())
    slope = (1 + excess[0]) * measured + (to_terms.T * own * excess[1:]) @ to_terms
    root = np.linalg.cholesky(measured)
    ratios, vectors = np.linalg.eigh(np.linalg.solve(root, np.linalg.solve(root, slope).T))
    bounded: Floats = (root @ vectors * np.clip(ratios, 0.6, 10)) @ (root @ vectors).T
    return bounded


def _pull(residuals: Floats, observed: Floats, sd: float) -> Floats:
    """Observed events times log(observed / expected), which is the plain residual where noise blurs the counts.

    The plain residual alone would creep up to a rate from below, and overshoot it from above.
    """
    padded = observed + 3 * sd
    pull: Floats = -padded * np.log(np.maximum(1 - residuals / padded, 0.1))
    return pull


def _rates_prior(known: Curvature, beta: Floats) -> Floats:
    """How far the log rates may be from the first guess: a level, a trend that grows with the effects, and wiggles."""
    frame = known.frame
    middle = midpoints(frame.intervals) - 0.5
    over_time = 1 + 4 * (1 + beta @ beta) * np.outer(middle, middle) + smooth_prior(middle, 0.8, 0.5)
    over_time += 0.2**2 * np.eye(frame.intervals)
    return known.baseline_effects.prior(over_time, _GROUP_SD**2 * (1 + np.eye(frame.periods) / 4))


def _clock(cuts: Floats, log_rates: Floats) -> Floats:
    """Within each interval, let the baseline be the power of time that its neighbours suggest.

    A flat baseline would leave a bias towards zero, because hazards and risk sets both change within an interval.
    """
    widths = occupied_widths(cuts)
    middles = cuts[:-1] + widths / 2
    padded = [0, *range(len(middles)), -1]
    rises, runs = (values[padded][2:] - values[padded][:-2] for values in (log_rates, np.log(middles)))
    times = cuts[:-1, None] + widths[:, None] * np.linspace(0, 1, 9)
    relative_times = (times[:, 1:] + times[:, :-1]) / (2 * middles[:, None])
    paces = np.exp(np.clip((rises / np.maximum(runs, 1e-6))[:, None] * np.log(relative_times), -1.5, 1.5))
    edges = np.maximum.accumulate([0, *times[:, 1:].ravel()[:-1], cuts[-1]])
    return np.array([edges, [0, *np.cumsum(paces.ravel() * np.diff(edges))]])


def occupied_widths(cuts: Floats) -> Floats:
    """The intervals' widths, allowing that the horizon may lie far beyond the last patient."""
    widths: Floats = np.diff(cuts)
    widths[-1] = min(widths[-1], 3 * widths[-2])
    widths[widths <= 0] = 1e-100
    return widths


def _lift(frame: Frame, beta: Floats) -> Floats:
    return (frame.centres @ beta)[:, None] + frame.drift @ beta
