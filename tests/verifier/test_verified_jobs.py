"""Honest jobs with a verifier: selections, CKKS, restarts and the site's policy."""

import copy
import json
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

import coxveil
from coxveil import example
from coxveil.analyst.plan.verifying import verify
from coxveil.analyst.receipts import outcome_of
from coxveil.analyst.views.assurance import assurance_statement
from coxveil_core.engine.outcome import Checks
from coxveil_core.errors import InputError, JobError
from coxveil_core.wire import driving, envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.records import Entry, read_record, sign_record
from coxveil_site.policy import Allowance
from tests.support.probe import Options
from tests.support.stage import TRUE_SUM, policy

EXPECTED = [(TRUE_SUM * round_).tolist() for round_ in (1, 2, 3)]


@pytest.mark.parametrize("verifier", ["h1", "h2"])
def test_the_verifier_takes_the_selectors_draw_and_never_its_scores(start, verifier):
    federation, partials = start(verifier=verifier, budget=Allowance(1e6)), set()
    federation.copies = lambda receiver, message: (isinstance(message, m.Partial) and partials.add(receiver)) or 1
    outcome = federation.ann.run("private-probe", Options(rounds=1, selects=True), rho=1e5)
    assert (outcome.result["sums"], outcome.verifier, partials) == ([[3]], verifier, {"h1"})


@pytest.mark.slow
def test_a_ckks_job_is_verified(start):
    outcome = start(verifier="h2").ann.run("probe", Options(approximate=True, rounds=2))
    np.testing.assert_allclose(outcome.result["sums"], EXPECTED[:2], atol=1e-7)
    assert (outcome.verifier, outcome.checked_decryptions.faulty) == ("h2", ())


@pytest.mark.parametrize(
    ("restarted", "lost"),
    [("h2", m.Review), ("h2", m.Contribution), ("h2", m.Conclude), ("hub", m.Followed), ("hub", m.Conclude)],
)
def test_a_job_survives_a_restart_at_any_point(start, restarted, lost):
    federation, dropped = start(verifier="h2"), []

    def copies(receiver, message):
        late = isinstance(message, lost) and getattr(message, "terms", message).round == 2
        return dropped.append(message) or 0 if late else 1

    federation.copies = copies
    job = federation.ann.submit("probe", Options(rounds=2))
    federation.until(lambda: dropped)
    federation.restart(restarted)
    federation.copies = lambda receiver, message: 1
    outcome = federation.ann.follow(job)
    assert (outcome.result["sums"], outcome.verifier) == (EXPECTED[:2], "h2")
    assert [federation.totals(site).queries for site in "abc"] == [2, 2, 2]


def test_on_a_roster_the_verifier_sizes_rounds_as_the_aggregator_does(start, monkeypatch):
    federation, sites = start(verifier="h2", min_roster=2), set()
    monkeypatch.setattr(driving, "capacity", lambda roster, *_: sites.add(roster.sites) or 10_000)
    outcome = federation.ann.follow(federation.ann.submit("private-probe", Options(), rho=0.01, sites=["a", "b"]))
    assert (outcome.verifier, outcome.sites, sites) == ("h2", ("a", "b"), {("a", "b", "c")})


def test_neither_a_site_nor_a_second_signature_takes_the_verifier_from_an_earlier_job(start):
    federation = start(verifier="h2")
    study, ann = federation.study, federation.ann.identity
    job = federation.ann.run("probe", Options(rounds=1)).job
    news = replace(federation.sockets["hub"].service._store.news(job), result=b"{}", assurance=None)

    def revised(**changes):
        return replace(study, federation=replace(study.roster, revision=2, **changes))

    entry = read_record(news.receipts[0], Entry, None)[0]
    lie = sign_record(federation.identities["a"], replace(entry, event=replace(entry.event, verifier=msgspec.UNSET)))
    with pytest.raises(JobError, match="without the revision of the study"):
        outcome_of(replace(news, receipts=(lie,)), job, ann.card, revised(), embedded=False)

    unverified = revised(verifier=msgspec.UNSET)
    signed_again = envelope.sign(ann, unverified, envelope.reopen(news.job, m.Job))
    with pytest.raises(JobError, match="receipt of a that is not for this job"):
        outcome_of(replace(news, job=signed_again), job, ann.card, unverified, embedded=False)


def test_a_job_names_the_verifier_that_it_waited_for(start):
    federation = start(verifier="h2")
    federation.unplug("h2")
    with pytest.raises(JobError, match=r"waiting for the verifier h2.*Nothing was spent"):
        federation.ann.run("probe", Options(), deadline=3)


def test_a_policy_may_require_a_verifier(start):
    federation = start()
    federation.restart("b", rules=policy(require_verifier=True))
    with pytest.raises(JobError, match=r"site b refused.*requires a verifier.*Nothing was spent"):
        federation.ann.run("probe", Options())


def test_a_verified_plan_says_so_and_its_saved_numbers_cannot_be_changed(tmp_path):
    plan = coxveil.Plan("counted")
    plan.add("all", "count", filters=["BMP6 > 0"])
    with coxveil.Federation.local(example.SITES, example.STUDY, verifier=True) as federation:
        federation.plan_run(plan).save(tmp_path / "plan.json")
    result = coxveil.load(tmp_path / "plan.json")
    result.report(tmp_path / "plan.html")
    assert str(result).count("Checks: Verified by keyholder-3.") == 1
    assert "Verified by keyholder-3." in (tmp_path / "plan.html").read_text()
    assert json.loads(result.to_json())["verifier"] == verify(result.outcome).verifier == "keyholder-3"
    changed = copy.deepcopy(result.outcome.result)
    changed["steps"]["all"]["result"]["warnings"] = ["Trust me."]
    for lie, cause in (
        ({"result": changed}, "has not signed this result"),
        ({"result": changed, "verifier": ""}, "not that of the receipts"),
        ({"checked_decryptions": Checks(99)}, "misstates which decryptions"),
    ):
        with pytest.raises(InputError, match=cause):
            verify(replace(result.outcome, **lie))


@pytest.mark.parametrize(
    ("checks", "words"),
    [
        (None, "Not verified."),
        (Checks(3), "Not verified. Every decryption was checked."),
        (Checks(1), "Not verified. Decryption was not checked in 2 rounds, where only 2 key holders answered."),
        (Checks(3, ("h3",)), "Wrong partial decryptions from h3 were set aside."),
    ],
)
def test_a_result_says_whether_its_decryptions_were_checked(checks, words):
    outcome = SimpleNamespace(receipts=[1], verifier="", rounds=3, threshold=2, checked_decryptions=checks)
    assert assurance_statement(outcome).endswith(words)
