"""From a private fit to an anchor near the posterior's mode, and coordinates in which the posterior is standard."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.private.fit import Fit
from coxveil_core.analyses.cox.private.piecewise import Hazard
from coxveil_core.analyses.sample.differences import CELL_SCORE, Anchor, Change
from coxveil_core.analyses.sample.options import Prior
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import NoisyBlocks, gaussian_blocks
from coxveil_core.engine.sums import Sums

BASELINE_PRIOR_SD = 3.0
"""Of each cell's log rate at its own mean covariates, about the anchor's."""
_GUESS_SD = 0.2
"""How far a log rate may be from the private fit's. So may a coefficient, once the baseline is made constant."""
_CURVATURE_ERROR = 0.25


@dataclass(frozen=True)
class Start:
    """A point is the standardised coefficients and then each cell's standardised log rate. Zero is the anchor."""

    anchor: Anchor
    root: Floats
    """From a point's first entries to coefficients on the frame's axes. Its columns are orthogonal."""
    cell_sd: Floats
    """By group and interval."""
    error: Floats
    """The variance of each coordinate of the mode."""

    @property
    def terms(self) -> int:
        return len(self.root)

    @property
    def noise_gain(self) -> Floats:
        """The noise on each entry of `score`, for a unit of noise on the released sums."""
        return np.append(np.linalg.norm(self.root, axis=0), self.cell_sd / self.anchor.frame.bounds.intercept)

    @property
    def to_terms(self) -> Floats:
        return self.anchor.frame.axes.to_terms @ self.root

    def coefficients(self, points: Floats) -> Floats:
        frame, hazard = self.anchor.frame, self.anchor.hazard
        return points[..., : self.terms] @ self.to_terms.T + frame.axes.to_terms @ hazard.beta

    def levels(self, points: Floats) -> Floats:
        return points[:, self.terms :].reshape(len(points), *self.cell_sd.shape) * self.cell_sd

    def change(self, points: Floats) -> Change:
        """Each point's hazard, less the anchor's. A level is taken at its cell's centre, where no slope moves it."""
        beta = points[:, : self.terms] @ self.root.T
        return Change(beta, self.levels(points) - (beta @ self.anchor.frame.drift.T)[:, None])

    def log_prior(self, points: Floats, prior: Prior) -> Floats:
        baseline = (self.levels(points) ** 2).sum(axis=(1, 2)) / (2 * BASELINE_PRIOR_SD**2)
        return np.asarray(prior.log_density(self.coefficients(points)) - baseline)

    def score(self, released: NoisyBlocks) -> Floats:
        """The log-likelihood's gradient at the anchor, from a release that holds the patients' scores."""
        return np.append(released["slopes"] @ self.root, released["cells"].ravel() * self.noise_gain[self.terms :])


def start_from(fit: Fit, prior: Prior, *, constant: bool) -> Start:
    anchor, events, to_terms = Anchor(fit.frame, fit.hazard), fit.cell_events, fit.frame.axes.to_terms
    to_axes = np.linalg.inv(to_terms)
    information = np.linalg.inv(to_axes @ fit.errors.sampling @ to_axes.T)
    error = to_axes @ fit.errors.whole @ to_axes.T
    if constant:
        anchor, events, between = _one_interval(anchor, events)
        information, error = information + between, error + _GUESS_SD**2 * np.eye(len(error))
    scaled = to_terms / prior.sd[:, None]
    precision = information + scaled.T @ scaled
    values, vectors = np.linalg.eigh(precision)
    vectors *= np.sign(vectors[np.abs(vectors).argmax(axis=0), range(len(vectors))])  # LAPACK's signs vary by processor
    values = np.maximum(values, np.linalg.eigvalsh(information)[0])  # a very tight prior drowns the rest in rounding
    pull = np.linalg.solve(precision, scaled.T @ ((prior.mean - fit.beta) / prior.sd))
    root, cell_sd = vectors / np.sqrt(values), 1 / np.sqrt(events + 4)
    carried = root.T @ information
    errors = np.append(np.diag(carried @ error @ carried.T), (_GUESS_SD / cell_sd) ** 2)
    return _moved(Start(anchor, root, cell_sd, errors), np.append(np.linalg.solve(root, pull), np.zeros(events.size)))


def refined(sums: Sums, start: Start, prior: Prior, budgets: Iterable[float]) -> Start:
    """Noisy Newton steps on the sampler's own model, each trusted as far as its noise allows."""
    for rho in budgets:
        clip, own_from = start.anchor.longest_score, start.anchor.frame.own_from("cells")
        released = gaussian_blocks(sums, CELL_SCORE, start.anchor, clip=clip, rho=rho, own_from=own_from)
        gradient = start.score(released)
        beta = start.coefficients(np.zeros(start.terms))
        gradient[: start.terms] += (prior.mean - beta) / prior.sd**2 @ start.to_terms
        trust = start.error / (start.error + (released.sd * start.noise_gain) ** 2)
        step = trust * gradient
        # No step changes a typical hazard by much more than a factor of e.
        limits = 1 / np.append(start.noise_gain[: start.terms], start.cell_sd)
        start = _moved(replace(start, error=start.error * (1 - trust)), np.clip(step, -limits, limits))
    return start


def _moved(start: Start, point: Floats) -> Start:
    """A long step adds to the error, because the curvature behind it is only roughly known."""
    hazard, change = start.anchor.hazard, start.change(point[None])
    moved = structs.replace(hazard, beta=hazard.beta + change.beta[0], log_rates=hazard.log_rates + change.log_rates[0])
    error = start.error + (_CURVATURE_ERROR * point) ** 2
    return replace(start, anchor=Anchor(start.anchor.frame, moved), error=error)


def _one_interval(anchor: Anchor, events: Floats) -> tuple[Anchor, Floats, Floats]:
    """The nearest constant baseline, its events, and the information that lay between the intervals."""
    frame, hazard = anchor.frame, anchor.hazard
    totals = events.sum(axis=1, keepdims=True)
    shift = events @ frame.drift / totals
    between = (frame.drift.T * events.sum(axis=0)) @ frame.drift - (shift * totals).T @ shift
    exposure = (events * np.exp(-hazard.log_rates)).sum(axis=1, keepdims=True)
    log_rates = np.log(totals / exposure) + (shift @ hazard.beta)[:, None]
    whole = structs.replace(
        frame, cuts=frame.cuts[[0, -1]], periods=1, centres=frame.centres + shift, drift=0 * shift[:1]
    )
    return Anchor(whole, Hazard(hazard.beta, log_rates)), totals, between
