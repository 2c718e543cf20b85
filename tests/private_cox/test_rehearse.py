"""`coxveil rehearse`, the simulator behind it, and the private fit through real services."""

import json

import numpy as np
import pytest
from click.testing import CliRunner

from coxveil import Federation, Scenario, example, rehearse_synthetic
from coxveil.analyst.simulate import simulate
from coxveil.cli import main
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.study.loading import load_study

STUDY = [example.FORMULA, "--study", str(example.STUDY)]
LOCAL = [*STUDY, "--local", str(example.SITES)]


def run(*words, code=0):
    result = CliRunner().invoke(main, list(words), catch_exceptions=False)
    assert result.exit_code == code, result.output
    return result


def test_each_fit_has_the_keys_and_the_guarantee_of_a_real_one():
    real = json.loads(run("fit", *LOCAL, "--epsilon", "4", "--json").stdout)
    fits = json.loads(run("rehearse", *LOCAL, "--epsilon", "4", "--repeat", "2", "--json").stdout)["fits"]
    assert [set(fit) for fit in fits] == [set(real)] * 2
    assert fits[0]["coefficients"] != fits[1]["coefficients"]
    assert fits[0]["privacy"] == pytest.approx(real["privacy"])
    assert fits[0]["privacy"]["epsilon"] <= 4


@pytest.mark.slow
def test_a_seed_repeats_the_run_and_the_error_falls_with_epsilon():
    with Federation.local(example.SITES, example.STUDY) as federation:
        first, again = (federation.rehearse(example.FORMULA, [50, 1], repeat=4, seed=3) for _ in range(2))
    assert first.to_json() == again.to_json()
    means = first.summary.groupby("epsilon").mean()
    assert means.error[50] < 0.5 < means.error[1]
    assert means.width[50] < 1.3 < means.width[1]
    assert means.power[1] < means.power[50] <= means.exact_power[50]


def test_the_table_and_the_plot_are_written(tmp_path):
    files = ["--csv", str(tmp_path / "table.csv"), "--plot", str(tmp_path / "error.svg")]
    result = run("rehearse", *LOCAL, "--epsilon", "0.01,8", "--repeat", "1", "--seed", "1", "--pooled", *files)
    assert "Exact power" in result.stdout
    assert "At ε = 0.01: The noise swamps" in result.stderr
    assert len((tmp_path / "table.csv").read_text().splitlines()) == 11
    assert "MHC2_sig" in (tmp_path / "error.svg").read_text()


def test_a_cohort_with_no_exact_fit_is_still_rehearsed():
    result = run("rehearse", *LOCAL, "--epsilon", "1", "--repeat", "1", "--where", "BMP6 > 99")
    assert "NA" in result.stdout
    assert "no exact fit" in result.stderr


def test_synthetic_cohorts_show_the_power_for_a_stated_effect():
    scenario = Scenario(1000, effects={"BMP6": 0.4})
    runs = rehearse_synthetic("Surv(time, status) ~ BMP6 + LN_sig", example.STUDY, scenario, 4, repeat=6, seed=1)
    table = runs.summary.loc[4]
    assert table.private["BMP6"] == pytest.approx(0.4, abs=0.06)
    assert table.power["BMP6"] == 1 > 0.5 > table.power["LN_sig"]
    assert len({fit.exact.loglik for fit in runs.fits}) == 6


def test_the_simulator_makes_the_stated_cohort():
    columns, formula = load_study(example.STUDY).columns, "Surv(time, status) ~ BMP6 + IPI"
    effects = {"BMP6": -0.5, "IPIHigh": 1.0}
    tables = simulate(columns, formula, Scenario(6000, 4, effects, 0.3, {"IPI": 0.1}, shape=2), seed=1)
    fit = Rehearsal(COX, CoxOptions(formula), columns, tables).run()[0]
    assert (len(tables), fit.n, fit.events) == (4, 6000, 1800)
    assert all(abs(each.estimate - effects.get(each.term, 0)) < 3 * each.se for each in fit.coefficients)
    assert np.mean([table.columns["IPI"] == 2 for table in tables.values()]) == pytest.approx(0.1, abs=0.02)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([*STUDY, "--epsilon", "1"], "--patients"),
        ([*LOCAL, "--epsilon", "1", "--patients", "100"], "either those or --local"),
        ([*LOCAL, "--epsilon", "1,-2"], "positive"),
        ([*LOCAL, "--epsilon", "1", "--repeat", "0"], "repeats"),
        ([*LOCAL, "--epsilon", "1", "--seed", "-1"], "seed"),
        ([*STUDY, "--epsilon", "1", "--patients", "100", "--effect", "age=1"], "Choose from GCB_sig"),
        ([*STUDY, "--epsilon", "1", "--patients", "100", "--event-share", "1"], "between 0 and 1"),
    ],
)
def test_a_mistake_is_named(words, message):
    assert message in run("rehearse", *words, code=1).stderr


@pytest.mark.broker
def test_a_private_fit_runs_through_the_broker(deployed):
    with Federation.connect(deployed.analyst_home) as federation:
        fit = federation.fit(example.FORMULA, epsilon=20)
    with Federation.local(example.SITES, example.STUDY) as federation:
        exact = federation.rehearse(example.FORMULA, 20, repeat=1).fits[0].exact
    assert fit.privacy.epsilon <= 20
    for private, target in zip(fit.coefficients, exact.coefficients, strict=True):
        assert abs(private.estimate - target.estimate) < 4 * target.se
