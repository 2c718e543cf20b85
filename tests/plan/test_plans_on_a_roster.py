"""A private plan among five sites, of which some are stopped or unwilling."""

import json

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from msgspec.structs import replace

import coxveil
from coxveil import example
from coxveil.analyst import rosters
from coxveil.analyst.plan.verifying import verify
from coxveil.cli import main
from coxveil_core.errors import InputError, JobError
from coxveil_core.kernel.mechanisms import cost
from coxveil_core.study.study import Study
from coxveil_core.wire.records import Release
from tests.support.stage import COLUMNS

pytestmark = pytest.mark.filterwarnings("ignore::coxveil.AnalysisWarning")
PLAN = coxveil.Plan("paper").add("n", "count").add("model", "fit", formula="Surv(time, status) ~ x")
PATIENTS = {"a": 100, "b": 200, "c": 400, "d": 800, "e": 1600}


@pytest.fixture
def five(monkeypatch):
    monkeypatch.setattr(rosters, "ANSWER_SECONDS", 2.0)
    rng = np.random.default_rng(0)
    frames = {
        site: pd.DataFrame(rng.uniform(0.1, 9, (patients, 3)), columns=["x", "y", "time"]).assign(status=1)
        for site, patients in PATIENTS.items()
    }
    with coxveil.Federation.local(frames, Study(name="five", columns=COLUMNS)) as federation:
        federation.count(epsilon=0.01)  # which starts the services
        federation.parties = {party.name: party for party in federation._sites._embedded._parties}
        yield federation


def stop(federation, site):
    federation.parties[site].handle = lambda _: None


def change_policy(federation, site, **changes):
    admission = federation.parties[site]._admission
    admission._policy = replace(admission._policy, **changes)


def releases(federation, site, job):
    found = federation._sites._embedded._ledgers[site].known_releases()
    return [release for release in found if isinstance(release, Release) and release.job == job]


def test_with_one_of_five_sites_stopped_the_rest_finish_and_pay_for_three_honest_sites(five, tmp_path):
    stop(five, "b")
    five.min_roster, said = 4, []
    five.progress = said.append
    results = five.plan_run(PLAN, epsilon=8)
    outcome = results.outcome
    assert (outcome.sites, outcome.absent_sites, results.privacy.honest_sites) == (tuple("acde"), ("b",), 3)
    assert "Going on without b: It did not answer within 2 seconds." in said
    assert not results.failed
    assert results.steps["n"].summary["count"].sum() == pytest.approx(2900, abs=30)
    for site in "acde":
        made = releases(five, site, outcome.job)
        assert {(one.sites, one.absent_sites, one.honest_sites) for one in made} == {(4, 1, 3)}
        assert [one.charge.rho for one in made] == [cost(one.mechanism, 3) for one in made]
        assert made[-1].job_totals.rho == pytest.approx(results.privacy.rho, rel=1e-3)
    assert releases(five, "b", outcome.job) == []
    results.report(tmp_path / "paper.html")
    for text in (results.text(), (tmp_path / "paper.html").read_text()):
        assert "sites took part: a, c, d and e. The patients of b are not included" in " ".join(text.split())
    assert json.loads(results.to_json())["absent_sites"] == ["b"]
    study = five._analyst().study
    assert verify(outcome, study).sites == tuple("acde")
    for known in (study, None):
        with pytest.raises(InputError, match="sites"):
            verify(replace(outcome, absent_sites=()), known)


def test_a_site_that_declines_is_left_out_with_those_that_then_find_the_roster_too_small(five):
    change_policy(five, "a", analyses=("count",))
    change_policy(five, "b", min_roster=5)
    five.min_roster = 4
    with pytest.raises(JobError, match=r"needs 4 sites, and 3 would .* a: Its policy .* b: .* Nothing was spent"):
        five.count(epsilon=1)
    five.min_roster = 3
    assert five.count(epsilon=1).outcome.sites == tuple("cde")


def test_a_job_waits_for_its_minimum_until_the_deadline(five):
    stop(five, "a")
    five.roster, five.min_roster, five.deadline = ["a", "b"], 2, 1
    with pytest.raises(JobError, match=r"deadline passed. The job needs 2 sites, and 1 would take part. a: It did not"):
        five.count(epsilon=1)
    five.deadline, five.progress = 60, lambda _: vars(five.parties["a"]).pop("handle", None)
    assert five.count(epsilon=1).outcome.sites == ("a", "b")


def test_named_sites_choose_without_the_selector_and_rehearse_alike(five):
    five.roster = ["e", "a"]
    chosen = five.select_quantile("x", epsilon=1).outcome
    assert (chosen.sites, chosen.selector, chosen.privacy.honest_sites) == (("a", "e"), "", 1)
    rehearsed = five.count(epsilon=1, rehearse=2).fits[0].result.outcome
    assert (rehearsed.sites, rehearsed.privacy.honest_sites) == (("a", "e"), 1)
    checked = five.plan_check(PLAN, epsilon=1)
    assert (list(checked.sites), checked.accepted) == (["a", "e"], True)
    assert "The totals leave out b, c, d" in checked.text()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--min-roster 2", "reveal one of them by subtraction"),
        ("--roster abc,gcb", "reveal one of them by subtraction"),
        ("--epsilon 1 --roster abc,gbc", "no site named 'gbc'"),
        ("--epsilon 1 --roster abc --min-roster 2", "there are only 1"),
        ("--epsilon 1 --min-roster 0", "at least one site"),
    ],
)
def test_the_command_refuses_a_roster_that_cannot_be(flags, cause):
    place = ["--local", str(example.SITES), "--study", str(example.STUDY)]
    done = CliRunner().invoke(main, ["count", *place, *flags.split()])
    assert done.exit_code != 0
    assert cause in " ".join(done.output.split())
