"""What an analyst may ask of the sampler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Scope
from coxveil_core.analyses.cox.options import Ties
from coxveil_core.analyses.inference import normal_quantile
from coxveil_core.analyses.sample.chains import Schedule
from coxveil_core.analyses.sample.diagnostics import MIN_DRAWS
from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.model import Model, ModelSpec, parse_model

Baseline = Literal["piecewise", "constant"]
MAX_CHAINS = 4096
MAX_STEPS = 100_000
MAX_KEPT_VALUES = 2**19
"""Draws travel in the result, which must fit in one message. Longer runs are thinned."""


class _Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    formula: str
    where: str | None = None
    prior_sd: float = 10.0
    """Of the normal prior about zero that a coefficient has unless `priors` names it."""
    priors: dict[str, tuple[float, float]] = {}
    """The mean and standard deviation of a coefficient's normal prior, by term."""
    level: float = 0.95


class SampleOptions(_Options, frozen=True, kw_only=True):
    sigma: float
    """The total noise on each log-likelihood ratio."""
    chains: int = 100
    steps: int = 500
    warmup: int = 100
    ties: Ties = "efron"


class PrivateSampleOptions(_Options, frozen=True, kw_only=True):
    baseline: Baseline = "piecewise"
    """A rate for each site and interval, or one for all. Either way, each stratum has its own."""
    chains: int = 40
    steps: int | None = None
    """The budget is divided among them. By default, as many as use it well."""


AnyOptions = SampleOptions | PrivateSampleOptions


@dataclass(frozen=True)
class Prior:
    mean: Floats
    sd: Floats

    @classmethod
    def of(cls, options: AnyOptions, terms: Sequence[str]) -> "Prior":
        for term in options.priors:
            if term not in terms:
                raise InputError(f"There is a prior for {quoted(term)}, but the coefficients are {listed(terms)}.")
        for mean, sd in [(0.0, options.prior_sd), *options.priors.values()]:
            if not (abs(mean) <= 1e15 and 1e-15 <= sd <= 1e15):
                raise InputError(f"A prior needs a finite mean and a positive standard deviation, not {mean} and {sd}.")
        return cls(*np.array([options.priors.get(term, (0.0, options.prior_sd)) for term in terms], np.float64).T)

    def log_density(self, betas: Floats) -> Floats:
        return np.asarray(-(((betas - self.mean) / self.sd) ** 2).sum(axis=-1) / 2)


def model_of(scope: Scope, options: AnyOptions) -> Model:
    return parse_model(ModelSpec(options.formula, where=options.where), scope.dictionary)


def checked_model(scope: Scope, options: AnyOptions) -> Model:
    """The model, once the options that both samplers share are found to be sound."""
    model = model_of(scope, options)
    if not model.terms:
        raise InputError("The formula has no terms to sample. Put at least one after the ~.")
    if model.clustered:
        raise InputError("A posterior has no robust form, so cluster() would be ignored. Leave it out.")
    Prior.of(options, model.terms)
    normal_quantile(options.level)
    most_chains = min(MAX_CHAINS, MAX_KEPT_VALUES // (2 * MIN_DRAWS * len(model.terms)))
    require_count("chains", options.chains, 1, most_chains)
    if options.steps is not None:
        require_count("steps", options.steps, MIN_DRAWS, MAX_STEPS)
    return model


def require_count(name: str, count: int, least: int, most: int) -> None:
    if not least <= count <= most:
        raise InputError(f"The number of {name} must be from {least} to {most:,}, not {count}.")


def schedule(warmup: int, steps: int, chains: int, terms: int) -> Schedule:
    return Schedule(warmup, steps, thin=-(-steps // (MAX_KEPT_VALUES // (chains * terms))))
