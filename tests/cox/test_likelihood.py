"""The site's vectorised sums against a likelihood computed one event at a time."""

import numpy as np
import pytest
from pytest import approx

from coxveil_core.analyses.cox import cohort
from coxveil_core.analyses.cox.likelihood import Likelihood
from coxveil_core.study.dictionary import Event, Number, Time
from coxveil_core.study.model import ModelSpec, parse_model
from coxveil_core.study.table import Table
from tests.support.cox_fits import plain_derivatives


def prepared(rows, terms, times, late, ties):
    rng = np.random.default_rng(rows)
    x, stop = rng.normal(size=(rows, terms)), rng.integers(1, times, rows) * 1.0
    start, event, weights = np.floor(stop * rng.random(rows)) * late, rng.random(rows) < 0.6, rng.uniform(0.5, 2, rows)
    covariates = {f"x{index}": column for index, column in enumerate(x.T)}
    dictionary = {"start": Time(times), "stop": Time(times), "event": Event(0, 1), "w": Number()}
    formula = f"Surv({'start, ' * late}stop, event) ~ {' + '.join(covariates)}"
    model = parse_model(ModelSpec(formula, "w"), dictionary | dict.fromkeys(covariates, Number()))
    table = Table({"start": start, "stop": stop, "event": event * 1.0, "w": weights, **covariates}, rows)
    likelihood = Likelihood.of(model.design(table), ties)
    return likelihood, lambda beta: plain_derivatives(x, beta, start, stop, event, weights, ties == "efron")


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(("terms", "times"), [(3, 4), (4, 400)])
@pytest.mark.parametrize("size", [0.3, 8.0, 400.0])
@pytest.mark.parametrize("sparse_from", [0, 10**9])
def test_derivatives(monkeypatch, ties, late, terms, times, size, sparse_from):
    """The sizes reach running sums, their cancellation under late entry, and overflow. Rows span several chunks."""
    monkeypatch.setattr(cohort, "_CHUNK_VALUES", 1)
    monkeypatch.setattr(cohort, "_CHUNK_ROWS", 16)
    monkeypatch.setattr(cohort, "_COPY_BYTES", 0)
    monkeypatch.setattr("coxveil_core.analyses.cox.risk_sets._SPARSE_VALUES", sparse_from)
    likelihood, plain = prepared(150, terms, times, late, ties)
    beta = size * np.linspace(-1, 0.7, terms)
    found, (loglik, score, information) = likelihood.derivatives(beta), plain(beta)
    assert found.loglik == approx(loglik, rel=1e-11)
    assert found.score == approx(score, abs=1e-8)
    assert found.information == approx(information, abs=1e-8)


@pytest.mark.parametrize("ties", ["efron", "breslow"])
@pytest.mark.parametrize("late", [False, True])
def test_many_logliks_at_once(ties, late):
    likelihood, plain = prepared(60, 3, 30, late, ties)
    betas = np.array([[0, 0, 0], [0.2, -0.5, 1], [500, 3, -200], [-1, 0, 0.1]])
    assert likelihood.logliks(betas) == approx([plain(beta)[0] for beta in betas], rel=1e-11)
