"""Exact Cox fits of columns held in memory, and a slow, plain likelihood to check them against."""

from collections.abc import Mapping

import numpy as np
from scipy.special import logsumexp

from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.study.dictionary import Event, Number, Time
from coxveil_core.study.table import Table


def simulate(rows=300, seed=0):
    """Whole days with ties. The true coefficients of x and z are 0.5 and −0.7."""
    rng = np.random.default_rng(seed)
    x, z = np.round(rng.normal(size=rows) * 64) / 64, rng.integers(2, size=rows) * 1.0
    time = np.minimum(np.ceil(rng.exponential(30 * np.exp(0.7 * z - 0.5 * x))), 200)
    return {"time": time, "status": (rng.random(rows) < 0.7) * 1.0, "x": x, "z": z}


def deal(columns, sites=3):
    """`sites` is their number, or each row's site. A column named `id` holds the patients."""
    rows = len(next(iter(columns.values())))
    homes = np.arange(rows) % sites if isinstance(sites, int) else np.asarray(sites)
    values = {name: np.asarray(column, float) for name, column in columns.items()}
    patient = values.pop("id").astype(np.int64) if "id" in values else None
    whole = Table(values, rows, patient)
    return {f"site-{site}": whole.take(np.flatnonzero(homes == site)) for site in range(homes.max(initial=0) + 1)}


def fit(columns, formula="Surv(time, status) ~ x + z", sites=3, described: Mapping | None = None, **options):
    """The result and its number of rounds. Columns are plain numbers unless `described`."""
    usual = {"time": Time(max=200), "start": Time(max=200), "status": Event(censored=0, event=1)}
    dictionary = {name: usual.get(name, Number()) for name in columns} | dict(described or {})
    result, sums = Rehearsal(COX, CoxOptions(formula, **options), dictionary, deal(columns, sites)).run()
    return result, sums.rounds


def estimates(result):
    return np.array([[row.estimate, row.se] for row in result.coefficients], float)


def plain_derivatives(x, beta, start, stop, event, weights, efron=True):
    """The log-likelihood, score and information of one stratum, one event at a time."""
    eta, loglik, score, information = x @ beta, 0.0, np.zeros(len(beta)), np.zeros((len(beta), len(beta)))
    for time in np.unique(stop[event]):
        risk, dying = (start < time) & (time <= stop), event & (stop == time)
        loglik, score = loglik + weights[dying] @ eta[dying], score + weights[dying] @ x[dying]
        for fraction in np.arange(dying.sum()) / dying.sum() * efron:
            logs = (eta + np.log(weights * (1 - fraction * dying)))[risk]
            shares, weight = np.exp(logs - logsumexp(logs)), weights[dying].mean()
            mean = shares @ x[risk]
            loglik, score = loglik - weight * logsumexp(logs), score - weight * mean
            information += weight * ((x[risk] - mean).T * shares) @ (x[risk] - mean)
    return loglik, score, information
