"""A job that names a σ binds the aggregator to it."""

import math

import numpy as np
import pytest

from coxveil_core.analyses.sample.analysis import SAMPLE
from coxveil_core.analyses.sample.options import SampleOptions
from coxveil_core.analyses.sample.ratios import Pairs
from coxveil_core.analyses.sweep.analysis import SWEEP
from coxveil_core.analyses.sweep.options import SweepOptions
from coxveil_core.arrays import pack
from coxveil_core.engine.rehearsal import SeededNoise
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.mechanisms import Approximate, Exact
from coxveil_core.kernel.query import Query
from coxveil_core.kernel.responder import Responder
from coxveil_core.kernel.statistic import Scope
from coxveil_core.numerics.newton import MAX_EVALUATIONS
from tests.support.posteriors import lymphoma

FORMULA = "Surv(time, status) ~ BMP6"
COLUMNS, TABLES = lymphoma()
SCOPE = Scope(COLUMNS, tuple(TABLES))
SAMPLING = SampleOptions(formula=FORMULA, sigma=2.0)


def ask(site, statistic, parameters, length, sigma):
    query = Query(statistic, pack(parameters), length, Exact(2, sigma), exponents=bytes(2 * length))
    return site.answer(query, SeededNoise(0))


@pytest.fixture
def site():
    return Responder(SAMPLE, SAMPLING, SCOPE, 0, next(iter(TABLES.values())))


@pytest.mark.parametrize(("sigma", "accepted"), [(0.1, True), (1, True), (0, False), (0.01, False), (0.5, False)])
def test_a_sweep_takes_only_the_noise_that_it_lists(sigma, accepted):
    needs = SWEEP.needs(SCOPE, SweepOptions(FORMULA, sigmas=(0.1, 1.0)))
    assert needs.accepts(Approximate(sigma / math.sqrt(3))) == accepted


def test_a_sampler_s_ratios_need_its_whole_sigma(site):
    pairs, accepts = Pairs(np.zeros((1, 1)), np.ones((1, 1))), SAMPLE.needs(SCOPE, SAMPLING).accepts
    assert accepts(Exact(1, 2 / math.sqrt(3))) and not accepts(Exact(1, 1e-9))
    assert np.isfinite(ask(site, "ratios", pairs, 1, 2 / math.sqrt(3))).all()
    with pytest.raises(RefusalError, match="less noise"):
        ask(site, "ratios", pairs, 1, 0.0)


def test_the_search_for_the_mode_cannot_stand_in_for_the_ratios(site):
    at = {"beta": np.zeros(1)}
    length = len(site._data.likelihood.derivatives(at["beta"]).vector())
    for _ in range(2 * (1 + MAX_EVALUATIONS)):
        ask(site, "derivatives", at, length, 0.0)
    with pytest.raises(RefusalError, match="less noise"):
        ask(site, "derivatives", at, length, 0.0)
