import json
import math

import numpy as np
import pytest
from click.testing import CliRunner

import coxveil
from coxveil import example
from coxveil.cli import main
from coxveil_core.analyses.sweep.analysis import SWEEP
from coxveil_core.analyses.sweep.options import Reference, SweepOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import InputError
from coxveil_core.study.table import Table
from tests.support.posteriors import lymphoma

# R's coxph with strata(site), on the lymphoma example.
ESTIMATES = (-0.263871612354451, -0.254359220333999, 0.303125775128107, 0.303637516598415, -0.319146698385127)
ERRORS = (0.119404479391832, 0.0851517719070814, 0.149812795570561, 0.107278358661481, 0.094129418593494)
ONE_TERM, ITS_ESTIMATE = "Surv(time, status) ~ BMP6", 0.225949930786623


def rehearsal(**options):
    defaults = {"formula": example.FORMULA, "reference": Reference("exact", ESTIMATES), "optimisers": ("bfgs",)}
    return Rehearsal(SWEEP, SweepOptions(**defaults | options), *lymphoma())


def run(*arguments):
    return CliRunner().invoke(main, ["sweep", *map(str, arguments)], catch_exceptions=False)


def test_without_noise_it_finds_rs_fit_and_counts_every_round():
    progress = []
    result, sums = rehearsal(sigmas=(0.0,), optimisers=("bfgs", "nelder-mead")).run(seed=0, report=progress.append)
    bfgs, simplex = result.runs
    assert bfgs.largest_error < 1e-5
    assert simplex.largest_error < 5e-3
    np.testing.assert_allclose(bfgs.se, ERRORS, rtol=1e-5)
    assert bfgs.queries + simplex.queries == sums.rounds
    assert bfgs.assumed_epsilon is None
    assert f"bfgs at σ = 0: done after {bfgs.queries} queries" in progress


@pytest.mark.slow
def test_errors_grow_as_published():
    published = {1e-5: 1e-4, 1e-4: 2e-3, 1e-3: 0.02, 1e-2: 0.06, 0.1: 0.2, 1.0: 0.35}
    sweep = rehearsal(sigmas=tuple(published))
    errors = np.median([[run.largest_error for run in sweep.run(seed=seed)[0].runs] for seed in range(3)], axis=0)
    assert np.abs(np.log10(errors / list(published.values()))).max() < 1
    assert errors[-1] > 0.2


def test_the_budget_counts_the_hessian_at_the_assumed_sensitivity():
    (run,) = rehearsal(sigmas=(0.5,), sensitivity=2.0, delta=1e-6).run(seed=0)[0].runs
    assert run.queries > 4 * 5**2
    assert (run.assumed_rho_per_query, run.assumed_rho) == (8, 8 * run.queries)
    assert run.assumed_epsilon == pytest.approx(run.assumed_rho + 2 * math.sqrt(run.assumed_rho * math.log(1e6)))


def test_bfgs_backs_off_from_points_that_a_site_cannot_evaluate():
    columns, tables = lymphoma()
    stretched = {site: Table({**t.columns, "BMP6": 300 * t.columns["BMP6"]}, t.rows) for site, t in tables.items()}
    options = SweepOptions(ONE_TERM, sigmas=(0.0,), optimisers=("bfgs",))
    (run,) = Rehearsal(SWEEP, options, columns, stretched).run(seed=0)[0].runs
    assert run.not_evaluable > 0
    assert 300 * run.estimates[0] == pytest.approx(ITS_ESTIMATE, abs=0.01)


@pytest.mark.parametrize(
    "options",
    [
        {"sigmas": ()},
        {"sigmas": (-1.0,)},
        {"sigmas": (math.nan,)},
        {"sensitivity": 0.0},
        {"delta": 2.0},
        {"formula": "Surv(time, status) ~ 1"},
        {"formula": ONE_TERM},
    ],
)
def test_bad_options_are_refused_by_the_plan(options):
    with pytest.raises(InputError):
        rehearsal(**options)


def test_under_ckks_it_prints_the_check_the_runs_and_the_budget(tmp_path):
    sigmas = ["--sigma", 0, "--sigma", 1e-5]
    result = run(ONE_TERM, "--local", example.SITES, "--optimiser", "bfgs", *sigmas, "--save", tmp_path / "sweep.json")
    for heading in ("Check at σ = 0, against lifelines", "largest error", "ASSUMED sensitivity of 1", "No guarantee"):
        assert heading in result.stdout
    sweep = coxveil.load(tmp_path / "sweep.json")
    assert sweep.runs[0].estimates == pytest.approx([ITS_ESTIMATE], abs=1e-5)
    assert sweep.runs[0].largest_error < 1e-5
    for receipt in sweep.outcome.receipts:
        assert (receipt.unprotected_releases, receipt.epsilon_spent) == (sweep.summary["queries"].sum(), None)


@pytest.mark.broker
def test_through_a_broker_the_reference_is_the_exact_fit(deployed):
    printed = json.loads(
        run(ONE_TERM, "--home", deployed.analyst_home, "--optimiser", "bfgs", "--sigma", 0, "--json").stdout
    )
    assert printed["reference"] == {"source": "exact", "estimates": pytest.approx([ITS_ESTIMATE])}
    assert printed["runs"][0]["largest_error"] < 1e-5
