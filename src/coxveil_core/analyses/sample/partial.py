"""The posterior of the Cox partial likelihood, from ratios with noise of a chosen size. It proves no privacy."""

from dataclasses import replace

import numpy as np

from coxveil_core.analyses.cox.inventory import Inventory, take_inventory
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.stratified import CoxPoint, Stratified
from coxveil_core.analyses.sample.chains import Proposal, walk
from coxveil_core.analyses.sample.options import Prior, SampleOptions, model_of, schedule
from coxveil_core.analyses.sample.ratios import RATIOS, Pairs
from coxveil_core.analyses.sample.result import SampleResult, cautions, marginals, recorded
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.numerics.newton import maximise
from coxveil_core.study.captions import captions_of
from coxveil_core.study.codes import listed
from coxveil_core.study.model import Model

_DEGREES, _CAUTIOUS = 10.0, 0.25
_USUAL_RATIO = 2.0**14
_SITES_ON_ONE_PRIME = 16
"""Up to here, one prime holds a usual ratio with a rounding variance below 1e-4."""


def cox_options(options: SampleOptions) -> CoxOptions:
    return CoxOptions(options.formula, where=options.where, ties=options.ties)


def sample_partial(sums: Sums, options: SampleOptions) -> SampleResult:
    model = model_of(sums.scope, options)
    prior, terms, chains = Prior.of(options, model.terms), len(model.terms), options.chains
    inventory = take_inventory(sums, model, cox_options(options))
    sums.report("Finding the posterior's mode")
    mode, root = _laplace(sums, model, inventory, prior)
    width = 1 if len(sums.scope.sites) <= _SITES_ON_ONE_PRIME else 2

    def noisy_ratio(current: Floats, proposed: Floats) -> tuple[Floats, float]:
        pairs = Pairs(mode + current @ root.T, mode + proposed @ root.T)
        ratio = sums.exact(RATIOS, pairs, chains, bounds=_USUAL_RATIO, width=width, sigma=options.sigma)
        return ratio + prior.log_density(pairs.proposed) - prior.log_density(pairs.current), options.sigma**2

    # Wider than the normal approximation, so that the data and not that guess shape the tails. This width costs
    # about the same share of acceptances for any number of terms.
    scale = np.full(terms, np.sqrt(1 + 3 / np.sqrt(terms)))
    proposal = Proposal(np.ones(terms), scale, _DEGREES, _CAUTIOUS)
    steps = schedule(options.warmup, options.steps, chains, terms)
    first = scale * sums.rng.standard_normal((chains, terms))
    walked = walk(first, proposal, noisy_ratio, steps, terms, sums.rng, sums.report)
    draws = recorded(mode + walked.points @ root.T)
    rows = marginals(model.terms, draws, options.level)
    return SampleResult(
        coefficients=rows,
        n=inventory.rows,
        events=inventory.events,
        warnings=cautions(rows, prior, "Take more steps, or lower σ."),
        level=options.level,
        chains=chains,
        warmup=steps.warmup,
        steps=steps.steps,
        thin=steps.thin,
        acceptance=walked.acceptance,
        noise=walked.noise,
        draws=draws.astype("<f8").tobytes(),
        captions=captions_of(model, sums.scope.dictionary),
    )


def _laplace(sums: Sums, model: Model, inventory: Inventory, prior: Prior) -> tuple[Floats, Floats]:
    """The posterior's mode and a root of its covariance there, by the exact fit's Newton steps."""
    method, precision, columns = Stratified(sums, inventory), prior.sd**-2, np.arange(len(model.terms))
    pull = precision * prior.mean

    def tilted(point: CoxPoint, sign: float = 1.0) -> CoxPoint:
        """A normal prior is a ridge penalty and this linear term."""
        loglik, score = point.sums.loglik + sign * float(pull @ point.beta), point.sums.score + sign * pull
        return replace(point, sums=replace(point.sums, loglik=loglik, score=score))

    def evaluate(beta: Floats, near: CoxPoint, width: int) -> CoxPoint:
        return tilted(method.evaluate(beta, tilted(near, -1.0), width))

    best = maximise(evaluate, tilted(method.null()), columns, precision, inventory.events, lambda _line: None)
    if aliased := [model.terms[column] for column in np.setdiff1d(columns, best.free)]:
        raise AnalysisError(
            f"The data cannot tell {listed(aliased)} from the other terms, and the prior is too wide to do so. "
            "Leave that out, or narrow its prior."
        )
    return best.estimate, np.asarray(np.linalg.cholesky((best.variance + best.variance.T) / 2), np.float64)
