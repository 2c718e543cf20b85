"""What an analyst may ask of the sampler."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.options import TieRule
from coxveil_core.analyses.sample.chains import Schedule
from coxveil_core.analyses.sample.diagnostics import MIN_DRAWS
from coxveil_core.arrays import Floats
from coxveil_core.engine.options import BOTH, EXACT, PRIVATE, Formula, Level, Option, Where
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.numerics.inference import LEVEL, normal_quantile
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.model import Model, ModelSpec, parse_model

Baseline = Literal["piecewise", "constant"]
MAX_CHAINS = 4096
MAX_STEPS = 100_000
MAX_KEPT_VALUES = 2**19
"""Draws travel in the result, which must fit in one message. Longer runs are thinned."""


_CHAINS = Option("The number of chains, which all share each round.", BOTH, "N")
_STEPS = Option("The steps of each chain. With ε, by default as many as use it well.", BOTH, "N")


class _Options(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True, omit_defaults=True):
    formula: Formula
    where: Where = None
    prior_sd: Annotated[float, Option("The deviation of each coefficient's normal prior about zero.", BOTH, "SD")] = (
        10.0
    )
    priors: Annotated[
        dict[str, tuple[float, float]],
        Option("Other normal priors: a mean and a deviation for each term.", BOTH, "TERM=MEAN,SD", flag="--prior"),
    ] = {}
    level: Level = LEVEL


class SampleOptions(_Options, frozen=True, kw_only=True):
    sigma: Annotated[float, Option("The total noise on each log-likelihood ratio. It protects nothing.", EXACT, "S")]
    chains: Annotated[int, _CHAINS] = 100
    steps: Annotated[int, _STEPS] = 500
    warmup: Annotated[int, Option("Earlier steps to discard.", EXACT, "N")] = 100
    ties: TieRule = "efron"


class PrivateSampleOptions(_Options, frozen=True, kw_only=True):
    baseline: Annotated[
        Baseline, Option("A rate for each site and interval, or one for all. Each stratum has its own.", PRIVATE)
    ] = "piecewise"
    chains: Annotated[int, _CHAINS] = 40
    steps: Annotated[int | None, _STEPS] = None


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
