"""How to spend a budget on chains. Everything here follows from earlier releases, and is fixed before the first step.

A move Δ carries noise s = ν‖Δ‖, and more steps mean a larger ν. The distance that a budget buys grows with s² times
the acceptance rate 2Φ(−s/2), which is flat near its peak. Moves are therefore sized for s of about 2.
"""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.sample.chains import Proposal, Schedule
from coxveil_core.analyses.sample.differences import REMAINDERS
from coxveil_core.analyses.sample.options import PrivateSampleOptions, schedule
from coxveil_core.analyses.sample.start import Start
from coxveil_core.arrays import Floats

USUAL_STEPS = (40, 300)
WARMUP_SHARE = 0.1
_RATIO_VARIANCE, _USUAL_ACCEPTANCE = 2.0**2, 0.35
_BASELINE_SHARE = 0.2
"""Of that variance. The baseline is nearly independent of the coefficients, so it may move slowly."""
_USUAL_RENEWAL, _MOST_RENEWAL = 0.4, 0.8
_DEGREES = 30.0
_TYPICAL_REMAINDERS = REMAINDERS / 2


@dataclass(frozen=True)
class Tuning:
    """`score_variance` is that of each coordinate's score, were the whole budget spent on one release."""

    schedule: Schedule
    proposal: Proposal
    gain: float
    score_variance: Floats

    def recalled(self, terms: int, acceptance: float = _USUAL_ACCEPTANCE) -> Floats:
        """The weight of the start in each coordinate's mean. Chains forget it at the rate at which they diffuse."""
        rate = acceptance * self.proposal.renewal[:terms] * self.proposal.scale[:terms] ** 2 + 1e-12
        span = rate * self.schedule.steps
        return np.asarray(np.exp(-rate * self.schedule.warmup) * -np.expm1(-span) / span)

    def shared_error(self, start: Start, acceptance: float) -> Floats:
        """For each term, the variance of the error that all chains share: the start's, then the scores' noise."""
        recalled = self.recalled(start.terms, acceptance)
        followed = self.score_variance[: start.terms] * (1 + self.schedule.warmup / self.schedule.steps)
        variance = recalled**2 * start.error[: start.terms] + (1 - recalled) ** 2 * followed
        return np.asarray(start.to_terms**2 @ variance)


def tune(start: Start, options: PrivateSampleOptions, noise_sd: float) -> Tuning:
    """`noise_sd` is the noise on a sum, were the whole budget spent on one release."""
    terms, cells, chains = start.terms, start.cell_sd.size, options.chains
    score_variance = (noise_sd * start.noise_gain) ** 2
    # Chains start as far apart as the anchor may be wrong, so those that cannot afford to move do not look precise.
    scale = np.sqrt(1 + np.append(start.error[:terms], np.zeros(cells)))
    # The variance of a typical patient's log hazard over the chains, which sets the size of the remainders.
    wander = float(((scale * start.noise_gain)[:terms] ** 2).sum() + cells / (start.cell_sd**-2).sum())
    chain_cost = wander / ((terms + 1) * _TYPICAL_REMAINDERS**2)
    step_variance = score_variance * (1 + chains * chain_cost)

    allowed = _RATIO_VARIANCE * np.repeat([(1 - _BASELINE_SHARE) / terms, _BASELINE_SHARE / cells], [terms, cells])
    affordable = allowed[0] / (2 * _USUAL_RENEWAL * step_variance[:terms].mean())
    steps = options.steps or int(np.clip(affordable, *USUAL_STEPS))
    warmup = int(WARMUP_SHARE * steps)
    # The proposal's own misfit to the posterior costs acceptance as noise does.
    variance = (warmup + steps) * step_variance + 2 * start.error + 0.2
    renewal = np.minimum(allowed / (2 * scale**2 * variance), _MOST_RENEWAL)

    move = float(np.sqrt((2 * renewal * (scale * start.noise_gain) ** 2).sum()))
    gain = 1 / (move * np.sqrt(chains * chain_cost))
    proposal = Proposal(renewal, scale, _DEGREES)
    return Tuning(schedule(warmup, steps, chains, terms), proposal, float(gain), score_variance)
