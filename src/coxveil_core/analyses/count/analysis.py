"""Counts: exact, with Gaussian or Laplace noise, or by randomized response."""

import itertools
import math
from functools import partial

from coxveil_core.analyses.count.error_bars import laplace_margin, laplace_sd
from coxveil_core.analyses.count.options import CountOptions, PrivateCountOptions, RandomizedCountOptions
from coxveil_core.analyses.count.result import Composition, Count, Counts
from coxveil_core.analyses.count.statistic import (
    ANSWERS,
    TOTALS,
    Batch,
    NoParameters,
    census,
    census_of_everyone,
    prepare,
)
from coxveil_core.arrays import Floats
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.mechanisms import Laplace, Mechanism, RandomizedResponse
from coxveil_core.kernel.statistic import Needs, Scope
from coxveil_core.numerics import accountants
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.study.groups import SEVERAL, overlap_warning, set_apart_warning

_LEAST_EPSILON = 1e-6
_CLEAR_OF_NOISE = 3.0


def _needs(scope: Scope, options: CountOptions) -> Needs:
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
    accepts = partial(_as_promised, options=options, batch=batch)
    return Needs(batch.columns, rounds=1, accepts=accepts, slots=batch.layout.length, width=2)


def _as_promised(mechanism: Mechanism, options: CountOptions, batch: Batch) -> bool:
    if isinstance(options, RandomizedCountOptions):
        return isinstance(mechanism, RandomizedResponse) and mechanism.epsilon <= _answer_epsilon(options, batch)
    return isinstance(mechanism, Laplace) == (
        isinstance(options, PrivateCountOptions) and options.mechanism == "laplace"
    )


def _exact(sums: Sums, options: CountOptions) -> Counts:
    batch = Batch(options, sums.scope.dictionary)
    totals = sums.exact(TOTALS, NoParameters(), batch.layout.length)
    warnings = [
        f"{_among(text)}{overlap_warning(patients, options.by)}"
        for text, patients in zip(options.filters or [None], batch.layout.unpack(totals)["several"], strict=False)
        if patients
    ]
    return Counts(mechanism="exact", counts=_counts(options, batch, totals, 0.0, 0.0), warnings=warnings)


def _private(sums: Sums, options: PrivateCountOptions) -> Counts:
    """A patient is in at most one cell of each of k queries, so their vector has L1 norm k and L2 norm √k."""
    batch = Batch(options, sums.scope.dictionary)
    draws = len(sums.scope.sites) / sums.honest_sites
    if options.mechanism == "laplace":
        epsilon = float(f"{math.sqrt(2 * sums.rho):.15g}")
        noisy = sums.laplace(ANSWERS, NoParameters(), batch.layout.length, bound=batch.queries, rho=sums.rho)
        margin: float = laplace_margin(batch.queries / epsilon, draws, options.level)
    else:
        epsilon = zcdp.epsilon_of(sums.rho, options.delta)
        noisy = sums.gaussian(ANSWERS, NoParameters(), batch.layout.length, clip=math.sqrt(batch.queries), rho=sums.rho)
        margin = normal_quantile(options.level) * noisy.sd
    counts = _counts(options, batch, noisy.values, noisy.sd, margin)
    return Counts(
        mechanism=options.mechanism,
        counts=counts,
        warnings=_set_apart(options, counts),
        composition=_composition(epsilon, options.delta, batch.queries, draws),
        pure_epsilon=epsilon if options.mechanism == "laplace" else None,
    )


def _randomized(sums: Sums, options: RandomizedCountOptions) -> Counts:
    batch = Batch(options, sums.scope.dictionary)
    epsilon = _answer_epsilon(options, batch)
    yeses, asked = sums.randomized(ANSWERS, NoParameters(), batch.layout.length, epsilon=epsilon)
    signal = math.tanh(epsilon / 2)  # the chance of the truth, less the chance of a lie
    lie = (1 - signal) / 2
    se = math.sqrt(asked * lie * (1 - lie)) / signal
    # Half a yes allows for the steps of a binomial count.
    margin = normal_quantile(options.level) * se + 0.5 / signal
    counts = _counts(options, batch, (yeses - asked * lie) / signal, se, margin)
    return Counts(
        mechanism="randomized",
        counts=counts,
        warnings=_set_apart(options, counts),
        local_epsilon=options.local_epsilon,
        asked=asked,
    )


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
    """Under noise, those with rows in several groups are a group of their own, after all the others."""
    blocks, filters = batch.layout.unpack(values), options.filters or [None]
    names = itertools.product(filters, batch.groups.labels if options.by else [None])
    cells = list(zip(names, blocks["counts"].ravel().tolist(), strict=True))
    if isinstance(options, PrivateCountOptions | RandomizedCountOptions):
        cells += [((text, SEVERAL), count) for text, count in zip(filters, blocks["several"].tolist(), strict=False)]
    return [Count(text, group, count, se, count - margin, count + margin) for (text, group), count in cells]


def _set_apart(options: CountOptions, counts: list[Count]) -> list[str]:
    return [
        f"{_among(each.filter)}{set_apart_warning(each.count, options.by)}"
        for each in counts
        if each.group == SEVERAL and each.count > max(_CLEAR_OF_NOISE * each.se, 0.5)
    ]


def _among(text: str | None) -> str:
    return "" if text is None else f"{text}: "


COUNT = Analysis(
    name="count",
    private=False,
    options=CountOptions,
    result=Counts,
    needs=_needs,
    prepare=prepare,
    statistics=(TOTALS,),
    drive=_exact,
    census=census,
)
PRIVATE_COUNT = Analysis(
    name="private-count",
    private=True,
    options=PrivateCountOptions,
    result=Counts,
    needs=_needs,
    prepare=prepare,
    statistics=(ANSWERS,),
    drive=_private,
)
RANDOMIZED_COUNT = Analysis(
    name="randomized-count",
    private=False,
    options=RandomizedCountOptions,
    result=Counts,
    needs=_needs,
    prepare=prepare,
    statistics=(ANSWERS,),
    drive=_randomized,
    census=census_of_everyone,
)
