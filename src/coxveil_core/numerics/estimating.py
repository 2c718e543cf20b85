"""Solves estimating equations whose sums are released with noise. It knows no model, and only post-processes.

A model surveys its columns (`location.py`), whitens them (`information.py`), and bounds each patient's score by
weights that do not depend on the outcome. `solve` then shares the budget among Newton steps, `average` draws one root
from all their scores and shrinks it, and `covariances` widens its errors for the noise and the shrinkage.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from coxveil_core.arrays import Bools, Floats
from coxveil_core.numerics.information import Information
from coxveil_core.numerics.shrinkage import Shrinkage

_EARLY_STEPS = 2
"""Those before the information is measured again. Made far from the root, they get less of the budget."""
_EARLY_WEIGHTS, _LATE_WEIGHT = (1, 1.5, 2, 3.5), 4
_SLOPE_ERROR = 0.2
"""The error of extrapolating a score, for each unit of information and of distance."""


class Equations(Protocol):
    """A model's side of the solver. It keeps its scores so far, and its latest estimate."""

    def probe(self, rho: float) -> None:
        """Release the score at the latest estimate. This is one round."""

    def measure(self, rho: float) -> None:
        """Release the information at the latest estimate. This is one round."""

    def step(self) -> float:
        """Estimate anew. Returns the mean square over terms of the way still in doubt, in standard errors."""


def solve(
    equations: Equations,
    rho_left: Callable[[], float],
    rounds: int,
    *,
    reserved: float,
    plentiful: bool,
    report: Callable[[str], None],
    early_weights: tuple[float, ...] = _EARLY_WEIGHTS,
) -> None:
    """Spend all of `rho_left()` within `rounds`, with `reserved` going to the information once the root is near.

    Where the signal is `plentiful`, it stops as soon as the steps are short. The first steps' shares are
    `early_weights`, where a late step has 4.
    """
    weights, steps = [*early_weights, *[_LATE_WEIGHT] * rounds][: rounds - bool(reserved)], 0
    while weights:
        steps += 1
        report(f"Newton step {steps}")
        equations.probe((rho_left() - reserved) * (weights[0] / sum(weights)))
        moved, weights = equations.step(), weights[1:]
        if reserved and steps == _EARLY_STEPS:
            equations.measure(reserved)
            moved, reserved = equations.step(), 0.0
        if weights and plentiful and steps > _EARLY_STEPS and moved < 4:
            weights = [1]  # that step was within two standard errors a term, so one more with all that is left will do


@dataclass(frozen=True)
class Scores:
    """A row for each probe: where it was made, and what it released."""

    betas: Floats
    scores: Floats
    variances: Floats
    """Of the noise in each entry of a probe's score."""
    misfits: Floats | float = 0.0
    """Any other squared error in a probe's score that the model knows of, as a squared distance."""


@dataclass(frozen=True)
class Root:
    beta: Floats
    unshrunk: Floats
    weights: Floats
    """Each probe's share in it."""
    score_variance: float
    """Of the noise in each entry of the averaged score."""
    unfinished: Floats
    """The covariance that it gains from probes made away from the root. Unlike noise, it scales with each axis."""
    flat: tuple[int, ...] = ()
    """Terms whose estimate may be nothing but the sum of steps that wandered."""

    def error(self, inverse: Floats) -> Floats:
        """The covariance of `unshrunk` about the root without privacy, given the inverse of the score's slope."""
        return self.score_variance * inverse @ inverse + inverse @ self.unfinished @ inverse


def average(made: Scores, near: Floats, known: Information, measured: Floats, prior: Shrinkage, bend: float) -> Root:
    """Each probe points at the root. Average them, trusting a probe less the farther from `near` that it was made.

    `measured` is a cautious information matrix, and `bend` the error of a linear score for each squared distance.
    """
    unit = known.total**2 * known.error_shape / len(near)
    typical = float(unit.diagonal().mean())
    distances = np.einsum("ti,ij,tj->t", made.betas - near, known.shape.matrix, made.betas - near)
    errors = made.misfits + (bend * distances) ** 2 + _SLOPE_ERROR**2 * distances
    slope = _slope(made, known, measured, 1 / (made.variances + typical * errors))
    inverse = np.linalg.inv(slope).astype(np.float64)
    errors += known.shape.relative_error**2 * distances
    precisions = 1 / (made.variances + typical * errors)
    weights = precisions / precisions.sum()
    unshrunk = weights @ made.betas + inverse @ (weights @ made.scores)
    root = Root(unshrunk, unshrunk, weights, float(weights**2 @ made.variances), weights**2 @ errors * unit, known.flat)
    return replace(root, beta=prior.shrink(unshrunk, root.error(inverse)))


@dataclass(frozen=True)
class Covariances:
    """Of a private estimate's errors, in the model's terms."""

    whole: Floats
    sampling: Floats
    """What it would be without privacy."""
    noise: Floats
    """Of the gap to the estimate without privacy: the noise, and the shrinkage against it."""
    swamped: Bools
    """Terms whose estimate owes much to the shrinkage, or which are flat."""

    @property
    def noise_share(self) -> Floats:
        """The part of each variance that a larger ε could remove."""
        share: Floats = np.clip(1 - self.sampling.diagonal() / self.whole.diagonal(), 0, 1)
        return share


def covariances(root: Root, inverse: Floats, sampling: Floats, prior: Shrinkage, to_terms: Floats) -> Covariances:
    """`inverse` is that of the score's slope. It and `sampling` are on the fit's axes."""
    noise = root.error(inverse)
    on_axes = prior.errors(root.unshrunk, noise, sampling), sampling, prior.errors(root.unshrunk, noise, 0 * sampling)
    whole, sampling, gap = (to_terms @ matrix @ to_terms.T for matrix in on_axes)
    flat, swamped = list(root.flat), prior.swamped(noise)
    # A flat term gains an error of half its estimate, which carries along the terms that it is aliased with.
    wandered = sampling[:, flat] * (to_terms[flat] @ root.beta / 2 / sampling[flat, flat])
    swamped[flat] = True
    return Covariances(whole + wandered @ wandered.T, sampling, gap + wandered @ wandered.T, swamped)


def swamped_warning(terms: list[str], swamped: Bools) -> list[str]:
    names = [term for term, flag in zip(terms, swamped, strict=True) if flag]
    if not names:
        return []
    return [
        f"The noise swamps the signal for {'every term' if swamped.all() else ', '.join(names)}: such an "
        "estimate is shrunk towards zero, and says little. Use a larger ε, fewer terms or more patients, and leave out "
        "any term that is constant or follows from the others."
    ]


def _slope(made: Scores, known: Information, measured: Floats, precisions: Floats) -> Floats:
    """Correct the information by how the score really changed between probes, overall and along each term.

    The measured information misses what outlying covariates add, and is not quite the slope if the model is wrong.
    """
    betas, scores, to_terms, own = made.betas, made.scores, known.to_terms, known.total * known.own_variances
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
