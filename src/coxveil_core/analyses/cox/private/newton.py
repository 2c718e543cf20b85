"""Noisy Newton steps on the coefficients and the baseline together, each using every score released so far."""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from coxveil_core.analyses.cox.private.curvature import Curvature, measure_curvature
from coxveil_core.analyses.cox.private.piecewise import Frame, Hazard
from coxveil_core.analyses.cox.private.statistics import SCORE, ScoreAt
from coxveil_core.analyses.cox.private.survey import midpoints
from coxveil_core.arrays import Bools, Floats
from coxveil_core.engine.blocks import gaussian_blocks
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.denoising import smooth_prior, towards
from coxveil_core.numerics.estimating import Root, Scores, average

_GROUP_SD = 0.5
"""How much groups' log baselines are expected to differ."""
# The error of extrapolating a score, for each event: by the square of the distance, and by the baseline's misfit.
_BEND_ERROR, _BASELINE_ERROR = 0.4, 0.15


@dataclass(frozen=True)
class Iterate:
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

    point: Iterate
    score: Floats
    residuals: Floats
    sd: float


@dataclass(frozen=True)
class Estimate:
    point: Iterate
    root: Root
    """Its score's variance includes the error that the baseline leaks into it."""
    borrowed: float
    """The part of a typical group's baseline level that comes from the other groups."""
    leak: float
    """The variance of that error."""


def _probe(sums: Sums, frame: Frame, point: Iterate, rho: float) -> Probe:
    at, clip = ScoreAt(frame, point.hazard(frame)), frame.bounds.reach * frame.bounds.events
    released = gaussian_blocks(sums, SCORE, at, clip=clip, rho=rho, own_from=frame.own_from("by_period"))
    residuals = np.append(released["by_interval"], released["by_period"])
    return Probe(point, released["score"], residuals / frame.bounds.residual_gain, released.sd)


@dataclass
class CoxEquations:
    """The piecewise model's score, as the private solver asks for it."""

    sums: Sums
    known: Curvature
    rare: Bools
    first_rates: Floats
    probes: list[Probe] = field(default_factory=list)
    estimate: Estimate = field(init=False)

    def probe(self, rho: float) -> None:
        point = self.estimate.point if self.probes else Iterate(np.zeros(len(self.rare)), self.first_rates)
        self.probes.append(_probe(self.sums, self.known.frame, point, rho))

    def measure(self, rho: float) -> None:
        known = measure_curvature(self.sums, self.known, self.estimate.point.hazard(self.known.frame), rho)
        still = known.information.flat_terms(known.frame.axes.scale, self.rare)
        self.known = replace(known, flat=tuple(term for term in known.flat if term in still))

    def step(self) -> float:
        self.estimate = _step(self.probes, self.known, self.rare, self.first_rates)
        moved = self.estimate.point.beta - self.probes[-1].point.beta
        information = self.known.information.matrix
        # The coefficients can settle long before the baseline, whose misfit would then widen their intervals.
        unfinished = np.trace(np.linalg.solve(information, self.estimate.root.unfinished))
        return float(moved @ information @ moved + 2 * unfinished) / len(moved)


def _step(probes: list[Probe], known: Curvature, rare: Bools, first_rates: Floats) -> Estimate:
    """Average the probes, trusting one less the worse that its baseline fitted, and move the baseline alike."""
    prior, measured = known.shrinkage(rare), known.cautious_information(probes[-1].point.beta)
    frame, effects, last = known.frame, known.baseline_effects, probes[-1].point
    counts, gain = effects.margins(known.events), frame.bounds.residual_gain
    betas, scores = (
        np.array([each.point.beta for each in probes]),
        np.array([_levelled(each, known) for each in probes]),
    )
    rates = np.array([each.point.at_centres(frame) for each in probes])
    pulls = np.array([_pull(each.residuals, counts, each.sd / gain) for each in probes])
    noise = np.array([each.sd**2 for each in probes])

    beta, at_centres, rates_prior = last.beta, rates[-1], _rates_prior(known, last.beta)
    for _ in range(2):  # distances are from the solution, which depends on them
        misfits = np.einsum("tgk,gk->t", (rates - at_centres) ** 2, known.events) / known.total
        made = Scores(betas, scores, noise, _BASELINE_ERROR**2 * misfits)
        root = average(made, beta, known.information, measured, prior, _BEND_ERROR)
        beta, weights = root.beta, root.weights
        variance = root.score_variance + float(root.unfinished.diagonal().mean())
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
    root = replace(root, beta=beta, score_variance=root.score_variance + max(leak, 0.0))
    return Estimate(Iterate(beta, at_centres - _lift(frame, beta)), root, borrowed, max(leak, 0.0))


def _levelled(made: Probe, known: Curvature) -> Floats:
    """A score grows with the expected events. Rescale it as if the baseline's overall level had been right."""
    intervals = known.frame.intervals
    noise = made.sd / known.frame.bounds.residual_gain * math.sqrt(intervals) / known.total
    shortfall = towards(0.0, 0.1, made.residuals[:intervals].sum(keepdims=True) / known.total, noise)[0]
    score: Floats = made.score / np.clip(1 - shortfall, 0.5, 10)
    return score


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
