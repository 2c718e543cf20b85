"""Posterior sampling."""

from collections.abc import Mapping

from coxveil.api.arguments import options_from
from coxveil.api.base import Analyses
from coxveil.results.posterior import Posterior
from coxveil_core.analyses.cox.options import Ties
from coxveil_core.analyses.sample.options import Baseline, PrivateSampleOptions, SampleOptions
from coxveil_core.errors import InputError


class SamplingAnalyses(Analyses):
    def sample(
        self,
        formula: str,
        *,
        sigma: float | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        where: str | None = None,
        prior_sd: float = 10.0,
        priors: Mapping[str, tuple[float, float]] | None = None,
        chains: int | None = None,
        steps: int | None = None,
        warmup: int | None = None,
        ties: Ties | None = None,
        baseline: Baseline | None = None,
        level: float = 0.95,
    ) -> Posterior:
        """Sample the posterior of the log hazard ratios from noisy sums. Give either `sigma` or `epsilon`.

        With `sigma`, the target is the Cox partial-likelihood posterior, and nothing is protected. With `epsilon`,
        it is that of a model with a piecewise or constant `baseline`, and the draws are differentially private.
        Each coefficient's prior is N(0, `prior_sd`²), unless `priors` gives its term a mean and a deviation.
        """
        if (sigma is None) == (epsilon is None):
            raise InputError(
                "Give either ε (--epsilon) for a private posterior, or σ (--sigma) for the Cox posterior with no "
                "guarantee, and not both."
            )
        optional = {"sigma": sigma, "priors": priors, "chains": chains, "steps": steps}
        by_mode = {"warmup": warmup, "ties": ties, "baseline": baseline}
        given = {name: value for name, value in {**optional, **by_mode}.items() if value is not None}
        for name in given.keys() & ({"warmup", "ties"} if sigma is None else {"baseline"}):
            raise InputError(f"The option {name} applies only with {'σ' if sigma is None else 'ε'}. Leave it out.")
        name, kind = ("private-sample", PrivateSampleOptions) if sigma is None else ("sample", SampleOptions)
        options = options_from(kind, "sample", formula=formula, where=where, prior_sd=prior_sd, level=level, **given)
        return self._run(Posterior, name, options, formula=formula, epsilon=epsilon, delta=delta)
