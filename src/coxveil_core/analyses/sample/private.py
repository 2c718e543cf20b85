"""The posterior of the piecewise model, within a proven budget."""

import math
from dataclasses import dataclass, field

import numpy as np

from coxveil_core.analyses.cox.private.fit import fit_privately
from coxveil_core.analyses.sample.chains import walk
from coxveil_core.analyses.sample.differences import DIFFERENCES, FLAG, Moves
from coxveil_core.analyses.sample.options import Prior, PrivateSampleOptions, model_of
from coxveil_core.analyses.sample.result import SampleResult, cautions, marginals, recorded
from coxveil_core.analyses.sample.start import Start, refined, start_from
from coxveil_core.analyses.sample.tuning import tune
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import gaussian_blocks
from coxveil_core.engine.sums import Sums
from coxveil_core.study.captions import captions_of

FIT_SHARE, NEWTON_SHARES = 0.15, (0.005, 0.005, 0.01, 0.02, 0.06)
"""Of the job's ρ. The early Newton steps need only find the way. The chains take the rest."""
LAST_NEWTON_SHARES = (0.27, 0.33)
"""Taken from chains that could not afford to forget their start, which then matters more than their moves."""
_NOTABLE_CLIPPING = 0.05


@dataclass
class Ratios:
    """Every chain's noisy log posterior ratio, from one release that costs `rho`."""

    sums: Sums
    start: Start
    prior: Prior
    gain: float
    rho: float
    clipped: list[float] = field(default_factory=list)

    def __call__(self, current: Floats, proposed: Floats) -> tuple[Floats, Floats]:
        start, anchor = self.start, self.start.anchor
        moves = Moves(anchor, start.change(current), start.change(proposed), self.gain)
        released = gaussian_blocks(
            self.sums,
            DIFFERENCES,
            moves,
            clip=anchor.longest_vector,
            rho=self.rho,
            own_from=anchor.frame.own_from("cells"),
        )
        self.clipped.append(float(released["clipped"]) / (FLAG * anchor.longest_score))
        move = proposed - current
        ratio = move @ start.score(released) + released["remainders"] / self.gain
        # This depends on a chain's own move alone, and is the same for the reverse move, as the penalty requires.
        variance = released.sd**2 * (move**2 @ start.noise_gain**2 + self.gain**-2)
        return ratio + start.log_prior(proposed, self.prior) - start.log_prior(current, self.prior), variance


def sample_privately(sums: Sums, options: PrivateSampleOptions) -> SampleResult:
    model, constant = model_of(sums.scope, options), options.baseline == "constant"
    prior = Prior.of(options, model.terms)
    fit = fit_privately(sums, model, FIT_SHARE * sums.rho, pooled=constant)
    sums.report("Finding the posterior's mode")
    start = refined(sums, start_from(fit, prior, constant=constant), prior, sums.rho * np.array(NEWTON_SHARES))
    longest = start.anchor.longest_vector
    if tune(start, options, sums.noise_sd(longest, sums.rho_left)).recalled(start.terms).mean() > 0.5:
        start = refined(sums, start, prior, sums.rho * np.array(LAST_NEWTON_SHARES))

    whole_noise = sums.noise_sd(longest, sums.rho_left)
    tuning = tune(start, options, whole_noise)
    schedule = tuning.schedule
    ratios = Ratios(sums, start, prior, tuning.gain, sums.rho_left / (schedule.warmup + schedule.steps))
    first = _spread_evenly(sums.rng, options.chains, len(start.error), start.terms) * tuning.proposal.scale
    walked = walk(first, tuning.proposal, ratios, schedule, start.terms, sums.rng, sums.report)

    draws = recorded(start.coefficients(walked.points))
    rows = marginals(model.terms, draws, options.level, tuning.shared_error(start, walked.acceptance))
    patients = max(fit.patients, 1.0)
    share = float(np.clip(np.mean(ratios.clipped) / patients, 0, 1))
    share_se = min(whole_noise / (FLAG * start.anchor.longest_score) / patients, 1.0)
    remedy = "The budget sets this limit, not the number of steps. Raise ε, or use `coxveil fit --epsilon`."
    warnings = cautions(rows, prior, remedy)
    if share - 2 * share_se > _NOTABLE_CLIPPING:
        warnings.append(
            f"About {share:.0%} of patients were down-weighted or censored early to bound their influence. This is "
            "the posterior given what remains of them, and may differ from that of the whole cohort."
        )
    return SampleResult(
        coefficients=rows,
        n=math.ceil(max(fit.patients, 0)),
        events=math.ceil(max(fit.events, 0)),
        warnings=warnings,
        level=options.level,
        chains=options.chains,
        warmup=schedule.warmup,
        steps=schedule.steps,
        thin=schedule.thin,
        acceptance=walked.acceptance,
        noise=walked.noise,
        baseline_parameters=start.cell_sd.size,
        clipped_share=share,
        clipped_share_se=share_se,
        draws=draws.astype("<f8").tobytes(),
        captions=captions_of(model, sums.scope.dictionary),
    )


def _spread_evenly(rng: np.random.Generator, chains: int, size: int, terms: int) -> Floats:
    """Standard normal points. Given enough of them, the coefficients' mean and covariance are made exact."""
    points = rng.standard_normal((chains, size))
    if chains > terms:
        left, _, right = np.linalg.svd(points[:, :terms] - points[:, :terms].mean(axis=0), full_matrices=False)
        points[:, :terms] = math.sqrt(chains) * left @ right
    return points
