import math

import numpy as np
import pytest

from coxveil import example
from coxveil_core.analyses.sample import options as settings
from coxveil_core.analyses.sample.analysis import SAMPLE
from coxveil_core.analyses.sample.options import SampleOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.study.table import Table
from tests.support.posteriors import efron_loglik, lymphoma, lymphoma_posterior, moment_errors, sample_lymphoma

ONE_TERM = "Surv(time, status) ~ BMP6"


def sample(formula=ONE_TERM, tables=None, **options):
    columns, rows = lymphoma()
    options = SampleOptions(**{"formula": formula, "sigma": 1.0, "steps": 150, "warmup": 30, **options})
    return Rehearsal(SAMPLE, options, columns, tables or rows).run(seed=2)[0]


def with_marker(values):
    """Lymphoma, with BMP6 replaced by a function of the columns."""
    tables = lymphoma()[1].items()
    return {site: Table({**table.columns, "BMP6": values(table.columns)}, table.rows) for site, table in tables}


def by_quadrature(tables, prior_mean, prior_sd):
    grid = np.linspace(-60, 5, 6501)
    log_density = efron_loglik(tables, ["BMP6"])(grid[:, None]) - ((grid - prior_mean) / prior_sd) ** 2 / 2
    weights = np.exp(log_density - log_density.max())
    mean = np.average(grid, weights=weights)
    return mean, np.sqrt(np.average((grid - mean) ** 2, weights=weights))


@pytest.mark.parametrize("sigma", [1.0, 2.0])
@pytest.mark.slow
def test_noise_leaves_the_posterior_unchanged(sigma):
    result = sample_lymphoma(sigma)
    moved, widened = moment_errors(result.coefficients, *lymphoma_posterior(1500))
    assert moved < 0.1
    assert widened < 0.1
    assert (result.n, result.events, result.warnings) == (235, 133, [])


@pytest.mark.slow
def test_without_the_penalty_the_posterior_is_too_wide():
    _, widened = moment_errors(sample_lymphoma(2.0, penalised=False).coefficients, *lymphoma_posterior(1500))
    assert widened > 0.1


def test_a_prior_that_disagrees_with_the_data_is_obeyed():
    result = sample(priors={"BMP6": (-0.5, 0.1)})
    assert max(moment_errors(result.coefficients, *by_quadrature(lymphoma()[1], -0.5, 0.1))) < 0.06


def test_a_group_without_events_gets_its_skewed_posterior():
    tables = with_marker(lambda columns: (columns["status"] == 0) & (columns["time"] > 12))
    result = sample(tables=tables, steps=400)
    assert max(moment_errors(result.coefficients, *by_quadrature(tables, 0, 10))) < 0.1
    row = result.coefficients[0]
    assert row.median - row.ci_low > 1.5 * (row.ci_high - row.median)


def test_collinear_terms_are_named():
    tables, formula = with_marker(lambda columns: columns["LN_sig"]), f"{ONE_TERM} + LN_sig"
    assert any("BMP6" in text and "as wide as its prior" in text for text in sample(formula, tables).warnings)
    with pytest.raises(AnalysisError, match="cannot tell"):
        sample(formula, tables, prior_sd=1e12)


def test_too_few_samples_get_a_warning():
    warnings = sample(example.FORMULA, sigma=5.0, chains=4, steps=50).warnings
    assert "Fewer than 100 effective samples" in warnings[0]
    assert "R-hat" in warnings[1]


def test_a_long_run_is_thinned_to_fit_a_message(monkeypatch):
    monkeypatch.setattr(settings, "MAX_KEPT_VALUES", 500)
    result = sample(chains=10, steps=151)
    assert (result.thin, result.draws_array().shape) == (4, (10, 37, 1))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sigma": -1.0}, "σ must"),
        ({"sigma": math.nan}, "σ must"),
        ({"chains": 0}, "number of chains"),
        ({"steps": 3}, "number of steps"),
        ({"warmup": -1}, "warm-up"),
        ({"prior_sd": 0.0}, "A prior needs"),
        ({"priors": {"BMP6": (math.inf, 1.0)}}, "A prior needs"),
        ({"priors": {"age": (0.0, 1.0)}}, "prior for"),
        ({"level": 1.0}, "level"),
        ({"formula": "Surv(time, status) ~ 1"}, "no terms"),
        ({"formula": "Surv(time, status) ~ age"}, "age"),
        ({"formula": f"{ONE_TERM} + cluster(LN_sig)"}, "cluster"),
    ],
)
def test_bad_options_are_refused_by_the_plan(options, cause):
    with pytest.raises(InputError, match=cause):
        sample(**options)
