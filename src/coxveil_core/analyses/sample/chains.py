"""Metropolis–Hastings on a noisy log-likelihood ratio: the penalty algorithm of Ceperley and Dewing (1999).

If the ratio carries N(0, s²) noise, subtracting s²/2 from it restores detailed balance exactly. That needs s to be the
same for a move and its reverse, and the noise to be fresh at each step. It does not need different chains' noise to
be independent.

Chains move in standardised coordinates, where the posterior is roughly N(0, I), and all take a step in one round.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats

NoisyRatio = Callable[[Floats, Floats], tuple[Floats, Floats | float]]
"""From the chains' current and proposed points, each one's noisy log posterior ratio and the variance of its noise."""

_REPORTS = 20


@dataclass(frozen=True)
class Proposal:
    """A Crank–Nicolson move that is reversible for a Student t, whose heavy tails cover the posterior's.

    `renewal` has a value for each coordinate: 0 keeps it, and 1 draws it afresh. A share `cautious` of the moves
    renew a quarter as much, which keeps chains going where the posterior is far from normal.
    """

    renewal: Floats
    scale: Floats
    degrees: float
    cautious: float = 0.0

    def draw(self, current: Floats, rng: np.random.Generator) -> tuple[Floats, Floats]:
        """The proposed points, and the log of each one's Hastings ratio."""
        chains, size = current.shape
        before = self._spread(current)
        variance = before / rng.chisquare(self.degrees + size, chains)
        kept = 1 - self.renewal * np.where(rng.random((chains, 1)) < self.cautious, 0.25, 1)
        fresh = rng.standard_normal(current.shape) * self.scale * np.sqrt(variance[:, None] * (1 - kept**2))
        proposed = kept * current + fresh
        return proposed, (self.degrees + size) / 2 * np.log(self._spread(proposed) / before)

    def _spread(self, points: Floats) -> Floats:
        return np.asarray(self.degrees + ((points / self.scale) ** 2).sum(axis=1))


@dataclass(frozen=True)
class Schedule:
    """`warmup` steps are discarded, and every `thin`th of the next `steps` is kept."""

    warmup: int
    steps: int
    thin: int


@dataclass(frozen=True)
class Walk:
    """`points` is chains × draws × recorded coordinates. `noise` is the root mean square of s."""

    points: Floats
    acceptance: float
    noise: float


def penalty(variance: Floats | float) -> Floats | float:
    return variance / 2


def walk(
    start: Floats,
    proposal: Proposal,
    noisy_ratio: NoisyRatio,
    schedule: Schedule,
    recorded: int,
    rng: np.random.Generator,
    report: Callable[[str], None],
) -> Walk:
    """Run a chain from each row of `start`, keeping the first `recorded` coordinates."""
    current, total = start, schedule.warmup + schedule.steps
    points = np.empty((len(start), schedule.steps // schedule.thin, recorded))
    accepted = variances = 0.0
    for step in range(1, total + 1):
        proposed, hastings = proposal.draw(current, rng)
        ratio, variance = noisy_ratio(current, proposed)
        accept = -rng.standard_exponential(len(current)) < ratio + hastings - penalty(variance)
        current = np.where(accept[:, None], proposed, current)
        accepted, variances = accepted + float(accept.mean()), variances + float(np.mean(variance))
        draw, skipped = divmod(step - schedule.warmup, schedule.thin)
        if draw > 0 and not skipped:
            points[:, draw - 1] = current[:, :recorded]
        if step % -(-total // _REPORTS) == 0:
            report(f"Step {step:,} of {total:,} in {len(current):,} chains, {accepted / step:.0%} accepted")
    return Walk(points, accepted / total, (variances / total) ** 0.5)
