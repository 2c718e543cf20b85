"""Counts: exact, with Gaussian or Laplace noise, or by randomized response."""

import itertools
import math

from coxveil_core.analyses.analysis import Analysis, Plan, Scope
from coxveil_core.analyses.count.error_bars import laplace_margin, laplace_sd
from coxveil_core.analyses.count.options import (
    Composition,
    Count,
    CountOptions,
    Counts,
    PrivateCountOptions,
    RandomizedCountOptions,
)
from coxveil_core.analyses.count.statistic import (
    ANSWERS,
    TOTALS,
    Batch,
    NoParameters,
    census,
    census_of_everyone,
    prepare,
)
from coxveil_core.analyses.inference import normal_quantile
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.privacy import accountants, zcdp
from coxveil_core.privacy.mechanisms import Laplace, Mechanism, RandomizedResponse

_LEAST_EPSILON = 1e-6


def _plan(scope: Scope, options: CountOptions) -> Plan:
    normal_quantile(options.level)
    batch = Batch(options, scope.dictionary)
    if isinstance(options, PrivateCountOptions):
        zcdp.require_delta(options.delta)
    if isinstance(options, RandomizedCountOptions):
        zcdp.require_epsilon(options.local_epsilon)
        if not batch.columns:
            raise InputError("Randomized response needs a question. Give a filter, or columns to count by.")
        if _answer_epsilon(options, batch) < _LEAST_EPSILON:
            raise InputError(f"That leaves each answer an ε below {_LEAST_EPSILON:g}. Raise ε, or ask for less.")
    return Plan(batch.columns, rounds=1, accepts=lambda mechanism: _as_promised(mechanism, options, batch))


def _as_promised(mechanism: Mechanism, options: CountOptions, batch: Batch) -> bool:
    if isinstance(options, RandomizedCountOptions):
        return isinstance(mechanism, RandomizedResponse) and mechanism.epsilon <= _answer_epsilon(options, batch)
    return isinstance(mechanism, Laplace) == (
        isinstance(options, PrivateCountOptions) and options.mechanism == "laplace"
    )


def _exact(sums: Sums, options: CountOptions) -> Counts:
    batch = Batch(options, sums.scope.dictionary)
    totals = sums.exact(TOTALS, NoParameters(), batch.length)
    return Counts(mechanism="exact", counts=_counts(options, batch, totals, 0.0, 0.0))


def _private(sums: Sums, options: PrivateCountOptions) -> Counts:
    """A patient is in at most one cell of each of k queries, so their vector has L1 norm k and L2 norm √k."""
    batch = Batch(options, sums.scope.dictionary)
    draws = len(sums.scope.sites) / sums.honest_sites
    if options.mechanism == "laplace":
        epsilon = float(f"{math.sqrt(2 * sums.rho):.15g}")
        noisy = sums.laplace(ANSWERS, NoParameters(), batch.length, bound=batch.queries, rho=sums.rho)
        margin: float = laplace_margin(batch.queries / epsilon, draws, options.level)
    else:
        epsilon = zcdp.epsilon_of(sums.rho, options.delta)
        noisy = sums.gaussian(ANSWERS, NoParameters(), batch.length, clip=math.sqrt(batch.queries), rho=sums.rho)
        margin = normal_quantile(options.level) * noisy.sd
    return Counts(
        mechanism=options.mechanism,
        counts=_counts(options, batch, noisy.values, noisy.sd, margin),
        composition=_composition(epsilon, options.delta, batch.queries, draws),
        pure_epsilon=epsilon if options.mechanism == "laplace" else None,
    )


def _randomized(sums: Sums, options: RandomizedCountOptions) -> Counts:
    batch = Batch(options, sums.scope.dictionary)
    epsilon = _answer_epsilon(options, batch)
    yeses, asked = sums.randomized(ANSWERS, NoParameters(), batch.length, epsilon=epsilon)
    signal = math.tanh(epsilon / 2)  # the chance of the truth, less the chance of a lie
    lie = (1 - signal) / 2
    se = math.sqrt(asked * lie * (1 - lie)) / signal
    # Half a yes allows for the steps of a binomial count.
    margin = normal_quantile(options.level) * se + 0.5 / signal
    counts = _counts(options, batch, (yeses - asked * lie) / signal, se, margin)
    return Counts(mechanism="randomized", counts=counts, local_epsilon=options.local_epsilon, asked=asked)


def _answer_epsilon(options: RandomizedCountOptions, batch: Batch) -> float:
    """Another record changes one answer to a plain query, and two to a histogram."""
    return options.local_epsilon / (batch.queries * min(len(batch.groups), 2))


def _composition(epsilon: float, delta: float, queries: int, draws: float) -> list[Composition]:
    if queries == 1 or epsilon <= 0:
        return []
    basic, advanced = accountants.basic_share(epsilon, queries), accountants.advanced_share(epsilon, queries, delta)
    return [
        Composition("basic", basic, laplace_sd(1 / basic, draws)),
        Composition("advanced", advanced, laplace_sd(1 / advanced, draws)),
    ]


def _counts(options: CountOptions, batch: Batch, values: Floats, se: float, margin: float) -> list[Count]:
    names = itertools.product(options.filters or [None], batch.groups.labels if options.by else [None])
    return [
        Count(text, group, count, se, count - margin, count + margin)
        for (text, group), count in zip(names, values.tolist(), strict=True)
    ]


COUNT = Analysis("count", False, CountOptions, Counts, _plan, prepare, (TOTALS,), _exact, census)
PRIVATE_COUNT = Analysis("private-count", True, PrivateCountOptions, Counts, _plan, prepare, (ANSWERS,), _private)
RANDOMIZED_COUNT = Analysis(
    "randomized-count",
    False,
    RandomizedCountOptions,
    Counts,
    _plan,
    prepare,
    (ANSWERS,),
    _randomized,
    census_of_everyone,
)
