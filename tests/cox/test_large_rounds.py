"""Fits whose rounds span several messages, under real encryption."""

import numpy as np
import pytest
from pytest import approx

from coxveil.analyst.embedded import EmbeddedFederation
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.study.dictionary import Event, Number, Time
from coxveil_core.study.study import Study
from tests.support.cox_fits import deal, plain_derivatives


def cohort(rows, terms, days):
    rng = np.random.default_rng(terms)
    x = rng.normal(size=(rows, terms))
    time = np.ceil(days * rng.random(rows) ** np.exp(0.3 * x[:, 0]))
    return x, np.maximum(time, 1), rng.random(rows) < 0.9


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "terms", "days", "pooled"), [(15_000, 10, 3650, True), (2400, 500, 12, False)])
def test_a_fit_too_large_for_one_message_reaches_the_maximum(rows, terms, days, pooled):
    x, time, event = cohort(rows, terms, days)
    names, ties = [f"x{number}" for number in range(terms)], "efron" if pooled else "breslow"
    columns = {"time": Time(days), "status": Event(0, 1)} | dict.fromkeys(names, Number())
    tables = deal({"time": time, "status": event} | dict(zip(names, x.T, strict=True)))
    federation = EmbeddedFederation(Study(name="large", columns=columns), tables)
    try:
        options = CoxOptions(f"Surv(time, status) ~ {' + '.join(names)}", pooled=pooled, ties=ties, robust=pooled)
        result = federation.analyst.run("cox", options, deadline=3000).result
    finally:
        federation.close()
    beta = np.array([row["estimate"] for row in result["coefficients"]])
    strata = [slice(None)] if pooled else [slice(site, None, 3) for site in range(3)]
    parts = [derivatives(x[s], beta, time[s], event[s], pooled) for s in strata]
    loglik, score, information = (sum(values) for values in zip(*parts, strict=True))
    covariance = np.linalg.inv(information)
    assert result["loglik"] == approx(loglik, rel=1e-9)
    assert np.abs(covariance @ score / np.sqrt(covariance.diagonal())).max() < 1e-7
    assert np.diagonal(result["naive_covariance" if pooled else "covariance"]) == approx(
        covariance.diagonal(), rel=1e-6
    )


def derivatives(x, beta, time, event, efron):
    if efron:
        return plain_derivatives(x, beta, np.full(len(x), -1.0), time, event, np.ones(len(x)))
    # Breslow's terms are the same for all of a time's events, which spares thousands of large products.
    risk, loglik, score, information = np.exp(x @ beta), (x[event] @ beta).sum(), x[event].sum(axis=0), 0.0
    for at in np.unique(time[event]):
        rows, deaths = time >= at, (event & (time == at)).sum()
        shares = risk[rows] / risk[rows].sum()
        mean = shares @ x[rows]
        loglik, score = loglik - deaths * np.log(risk[rows].sum()), score - deaths * mean
        information += deaths * ((x[rows] - mean).T * shares) @ (x[rows] - mean)
    return loglik, score, information
