import json

import numpy as np
import pytest
from click.testing import CliRunner

import coxveil
from coxveil import example
from coxveil.analyst.embedded import EmbeddedFederation
from coxveil.cli import main

FORMULA = "Surv(time, status) ~ BMP6 + LN_sig"
LOCAL = ["--local", example.SITES, "--study", example.STUDY]
pytestmark = pytest.mark.filterwarnings(
    "ignore::coxveil.AnalysisWarning", "ignore::FutureWarning", "ignore:More chains"
)


def run(*arguments):
    return CliRunner().invoke(main, ["sample", FORMULA, *map(str, arguments)], catch_exceptions=False)


@pytest.fixture(scope="module")
def encrypted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sample")
    files = ["--draws", folder / "draws.json", "--save", folder / "saved.json"]
    result = run(*LOCAL, "--sigma", 1, "--chains", 300, "--steps", 12, "--warmup", 8, "--json", *files)
    return json.loads(result.stdout), folder


def test_json_has_the_keys_of_a_fit(encrypted):
    printed, _ = encrypted
    assert printed.keys() >= {"coefficients", "loglik", "n", "events", "rounds", "privacy"}
    assert (printed["n"], printed["events"], printed["privacy"], "draws" in printed) == (235, 133, None, False)
    with coxveil.Federation.local(example.SITES, example.STUDY) as federation:
        fit = federation.fit(FORMULA).summary
    for row in printed["coefficients"]:
        assert row.keys() >= {"term", "estimate", "se", "ci_low", "ci_high", "p"}
        assert (row["estimate"], row["se"]) == pytest.approx(tuple(fit.loc[row["term"], ["estimate", "se"]]), abs=0.025)


def test_arviz_opens_the_draws(encrypted):
    import arviz

    printed, folder = encrypted
    path = folder / "draws.json"
    if arviz.__version__.startswith("0."):
        opened = arviz.from_json(path)
    else:
        stored = json.loads(path.read_text())["posterior"]
        opened = arviz.from_dict({"posterior": {term: np.array(draws) for term, draws in stored.items()}})
    for data in (opened, coxveil.load(folder / "saved.json").to_arviz()):
        assert dict(data.posterior.sizes) == {"chain": 300, "draw": 12}
        for row in printed["coefficients"]:
            assert float(data.posterior[row["term"]].mean()) == pytest.approx(row["estimate"])
            assert float(arviz.rhat(data)[row["term"]]) == pytest.approx(row["r_hat"])


def test_a_saved_posterior_prints_and_plots(encrypted):
    from matplotlib.figure import Figure

    posterior = coxveil.load(encrypted[1] / "saved.json")
    assert "R-hat" in posterior.text()
    assert posterior.summary.loc["BMP6", "hr_low"] == pytest.approx(np.exp(np.quantile(posterior.draws["BMP6"], 0.025)))
    trace, density, *others = posterior.plot(Figure().add_subplot()).child_axes
    np.testing.assert_array_equal(trace.lines[0].get_ydata(), posterior.draws["BMP6"][0])
    points, heights = density.lines[0].get_data()
    assert heights.sum() * (points[1] - points[0]) == pytest.approx(1, abs=0.01)
    assert len(others) == 2


@pytest.mark.slow
@pytest.mark.broker
def test_a_private_posterior_through_a_broker(deployed):
    result = run("--home", deployed.analyst_home, "--epsilon", 4, "--steps", 10, "--prior", "BMP6=0.5,0.01", "--json")
    printed = json.loads(result.stdout)
    assert printed["privacy"]["rho_spent"] == pytest.approx(0.37314, rel=1e-4)
    assert printed["coefficients"][0]["estimate"] == pytest.approx(0.5, abs=0.05)
    assert 0 <= printed["clipped_share"] <= 1
    assert "Fewer than 100 effective samples" in result.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("", "Give either"),
        ("--sigma 1 --epsilon 1", "Give either"),
        ("--epsilon 0", "positive"),
        ("--epsilon -1", "positive"),
        ("--epsilon nan", "positive"),
        ("--epsilon inf", "positive"),
        ("--epsilon 1 --warmup 5", "only with σ"),
        ("--sigma 1 --baseline constant", "only with ε"),
        ("--sigma 1 --prior BMP6=1", "a mean and a deviation"),
        ("--sigma 1 --draws draws.nc", "end draws.nc in .json"),
        ("--sigma 1 --draws no/such/folder.json", "cannot write"),
        ("--sigma 1 --draws same.json --save same.json", "both name"),
    ],
)
def test_a_mistake_is_refused_before_any_service_starts(arguments, cause, monkeypatch):
    monkeypatch.setattr(EmbeddedFederation, "__init__", lambda *_: pytest.fail("The federation started."))
    result = run(*LOCAL, *arguments.split())
    assert result.exit_code != 0
    assert cause in result.stderr


def test_an_unknown_column_is_refused_before_a_job_is_sent():
    with coxveil.Federation.local(example.SITES, example.STUDY) as federation:
        federation.on_submit = pytest.fail
        with pytest.raises(coxveil.CoxveilError, match="age"):
            federation.sample("Surv(time, status) ~ age", epsilon=1)
