"""Cleartext posteriors, computed without the sampler's code, and cohorts to try the sampler on."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from functools import cache
from unittest.mock import patch

import numpy as np

from coxveil import example
from coxveil.analyst.simulate import Scenario, simulate
from coxveil_core.analyses.sample import chains
from coxveil_core.analyses.sample.analysis import SAMPLE
from coxveil_core.analyses.sample.options import SampleOptions
from coxveil_core.analyses.sample.result import Marginal, SampleResult
from coxveil_core.arrays import Floats
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.study.dictionary import Category, Column, Dictionary, Event, Number, Time
from coxveil_core.study.loading import load_study
from coxveil_core.study.table import Table
from coxveil_site.sources import read_table, site_files

LogDensity = Callable[[Floats], Floats]
"""Takes a row of coefficients for each chain."""

COLUMNS: dict[str, Column] = {
    "time": Time(max=10),
    "status": Event(censored=0, event=1),
    "age": Number(range=(30, 90)),
    "marker": Number(range=(-3, 3)),
    "arm": Category(levels=("control", "treated")),
}
COVARIATES = ("age", "marker", "arm")
FORMULA = "Surv(time, status) ~ age + marker + arm"


@cache
def lymphoma() -> tuple[Dictionary, dict[str, Table]]:
    columns = load_study(example.STUDY).columns
    return columns, {site: read_table(path, columns) for site, path in site_files(example.SITES).items()}


@cache
def lymphoma_posterior(steps: int) -> tuple[Floats, Floats]:
    """The means and deviations under the default prior, from a cleartext sampler."""
    loglik = efron_loglik(lymphoma()[1], example.FORMULA.split(" ~ ")[1].split(" + "))
    draws = metropolis(lambda betas: loglik(betas) - (betas**2).sum(axis=1) / 200, np.zeros(5), np.full(5, 0.09), steps)
    return draws.mean(axis=0), draws.std(axis=0)


def sample_lymphoma(sigma: float, penalised: bool = True) -> SampleResult:
    rehearsal = Rehearsal(SAMPLE, SampleOptions(formula=example.FORMULA, sigma=sigma), *lymphoma())
    with nullcontext() if penalised else patch.object(chains, "penalty", lambda _variance: 0.0):
        return rehearsal.run(seed=1)[0]


def exponential_cohort(events: int, sites: int, seed: int, event_share: float = 0.7) -> dict[str, Table]:
    """Three terms, and one constant baseline for all sites."""
    effects = {"age": 0.03, "marker": -0.4, "armtreated": -0.3}
    return simulate(
        COLUMNS, FORMULA, Scenario(round(events / event_share), sites, effects, event_share, site_sd=0), seed
    )


def efron_loglik(tables: Mapping[str, Table], covariates: Sequence[str]) -> LogDensity:
    """From the definition: each death's denominator is its risk set, less a growing part of the deaths tied with it."""
    sites = []
    for table in tables.values():
        time, died = table.columns["time"], table.columns["status"] > 0
        when = np.sort(time[died])
        tied = (time == when[:, None]) & died
        removed = (np.arange(len(when)) - np.searchsorted(when, when)) / tied.sum(axis=1)
        x = np.column_stack([table.columns[name] for name in covariates])
        sites.append((x, died, (time >= when[:, None]) - removed[:, None] * tied))

    def loglik(betas: Floats) -> Floats:
        parts = [betas @ x[died].sum(0) - np.log(at_risk @ np.exp(x @ betas.T)).sum(0) for x, died, at_risk in sites]
        return np.asarray(np.sum(parts, axis=0))

    return loglik


def metropolis(log_density: LogDensity, start: Floats, step: Floats, steps: int, seed: int = 0) -> Floats:
    """The pooled draws of 40 plain random walks, less their first quarter."""
    rng = np.random.default_rng(seed)
    current = np.tile(start, (40, 1))
    height, draws = log_density(current), []
    for _ in range(steps):
        proposed = current + step * rng.standard_normal(current.shape)
        new = log_density(proposed)
        accept = np.log(rng.random(len(current))) < new - height
        current, height = np.where(accept[:, None], proposed, current), np.where(accept, new, height)
        draws.append(current)
    return np.concatenate(draws[steps // 4 :])


def exponential_posterior(tables: Mapping[str, Table]) -> tuple[Floats, Floats]:
    """The mode and deviations under one constant baseline. With thousands of events the posterior is normal."""
    time, died, *covariates = (
        np.concatenate([table.columns[name] for table in tables.values()]) for name in ("time", "status", *COVARIATES)
    )
    x = np.column_stack([np.ones(len(time)), *(values - values.mean() for values in covariates)])
    theta = np.append(np.log(died.sum() / time.sum()), np.zeros(len(covariates)))
    for _ in range(12):
        expected = time * np.exp(x @ theta)
        covariance = np.linalg.inv((x.T * expected) @ x)
        theta = theta + covariance @ x.T @ (died - expected)
    return theta[1:], np.sqrt(covariance.diagonal()[1:])


def moment_errors(rows: Sequence[Marginal], mean: Floats, sd: Floats) -> tuple[float, float]:
    """The worst mean, in posterior deviations, and the worst deviation, relatively."""
    ours = np.array([(row.estimate, row.se) for row in rows])
    return float((np.abs(ours[:, 0] - mean) / sd).max()), float(np.abs(ours[:, 1] / sd - 1).max())


def worst_endpoint(rows: Sequence[Marginal], mean: Floats, sd: Floats) -> float:
    """The largest distance of a 95% limit from a normal posterior's, as a share of that interval's width."""
    limits = mean[:, None] + 1.959964 * sd[:, None] * [-1, 1]
    return float((np.abs([(row.ci_low, row.ci_high) for row in rows] - limits) / np.diff(limits)).max())
