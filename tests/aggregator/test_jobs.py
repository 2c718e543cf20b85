"""Whole jobs through the real aggregator, on a network that the test can cut."""

import numpy as np
import pytest
from msgspec.structs import replace

from coxveil.analyst.receipts import outcome_of
from coxveil.analyst.views.privacy import privacy_statement
from coxveil_aggregator import run
from coxveil_core import limits
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import CoxveilError, InputError, JobError, RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.wire import messages as m
from coxveil_core.wire.jobs import task_of
from coxveil_site.policy import Allowance
from tests.support import probe
from tests.support.probe import Options
from tests.support.stage import TRUE_SUM, policy

EXPECTED = [(TRUE_SUM * round_).tolist() for round_ in (1, 2, 3)]


def test_an_exact_job_is_right_although_every_message_comes_twice(start):
    federation = start()
    federation.copies = lambda receiver, message: 2
    outcome = federation.ann.run("probe", Options())
    assert (outcome.result["sums"], outcome.rounds, outcome.privacy) == (EXPECTED, 3, None)
    assert [(one.queries, one.epsilon_spent) for one in outcome.receipts] == [(3, None)] * 3


def test_a_job_runs_on_ckks_after_a_ceremony_of_its_own(start):
    outcome = start().ann.run("probe", Options(approximate=True))
    np.testing.assert_allclose(outcome.result["sums"], EXPECTED, atol=1e-7)


def test_the_strictest_site_is_charged_the_epsilon_asked_for(start):
    federation = start(honest_sites="all")
    federation.restart("b", rules=policy(honest_sites=1))
    outcome = federation.ann.run("private-probe", Options(), epsilon=1.0)
    rho = zcdp.rho_of(1.0, 1e-5)
    assert [federation.totals(site).rho for site in "abc"] == pytest.approx([rho / 3, rho, rho / 3])
    assert (outcome.privacy.epsilon, outcome.privacy.honest_sites) == (1.0, 3)


def test_the_noise_that_arrives_is_the_noise_that_was_charged(start):
    federation, rho = start(), 0.5
    sums = federation.ann.run("private-probe", Options(rounds=1, length=3000), rho=rho).result["sums"][0]
    direction = np.arange(1, 3001)
    noise = sums - 7 * 100 * direction / np.linalg.norm(direction)
    # Three sites add noise, and the charge counts on two of them. The margin is seven standard errors.
    assert np.std(noise) == pytest.approx(100 * (3 / 2) ** 0.5 / (2 * rho) ** 0.5, rel=0.09)


def test_a_selection_goes_through_the_selector(start):
    outcome = start(budget=Allowance(1e6)).ann.run("private-probe", Options(rounds=1, selects=True), rho=1e5)
    assert outcome.result["sums"] == [[3]]


def test_a_job_that_one_site_cannot_afford_spends_nothing_anywhere(start):
    federation = start()
    federation.restart("c", rules=policy(budget=Allowance(0.5)))
    with pytest.raises(JobError, match=r"site c refused.*left for a job of ε = 0.5 .*Nothing was spent"):
        federation.ann.run("private-probe", Options(), epsilon=1.0)
    budgets = federation.ann.budget(60)
    assert [(one.standing.queries, one.rho_reserved) for one in budgets.values()] == [(0, 0)] * 3


def test_jobs_at_once_each_get_their_own_answer(start):
    federation = start()
    jobs = {federation.ann.submit("probe", Options(rounds=2, length=length)): length for length in range(1, 8)}
    for job, length in jobs.items():
        assert federation.ann.follow(job).result["sums"][1] == [56.0 * slot for slot in range(1, length + 1)]


def test_a_job_finishes_with_one_holder_away(start):
    federation = start()
    federation.unplug("h1")
    assert federation.ann.run("probe", Options()).result["sums"] == EXPECTED
    assert [party.name for party in federation.ann.status(1) if not party.online] == ["h1"]


@pytest.mark.parametrize(("away", "named"), [(("h1", "h3"), "key holders h1, h3"), (("b",), "site b")])
def test_a_job_fails_at_its_deadline_and_names_who_is_missing(start, away, named):
    federation = start()
    federation.unplug(*away)
    with pytest.raises(JobError, match=f"deadline passed while it was waiting for the {named}.*Nothing was spent"):
        federation.ann.run("private-probe", Options(), epsilon=1.0, deadline=2)


def test_nothing_is_spent_while_the_selector_is_away(start):
    federation = start()
    federation.unplug("h1")
    with pytest.raises(JobError, match=r"waiting for the key holder h1.*Nothing was spent"):
        federation.ann.run("private-probe", Options(rounds=1, selects=True), epsilon=1.0, deadline=3)
    assert federation.totals().queries == 0


def lose_round_two(receiver, message):
    return not (isinstance(message, m.Contribution) and message.terms.round == 2)


@pytest.mark.parametrize("restarted", [["hub"], ["a"], ["h1", "h2", "h3"], ["hub", "a", "b", "c", "h1", "h2", "h3"]])
def test_a_job_resumes_from_its_last_round_and_pays_once(start, restarted):
    federation = start()
    federation.copies = lose_round_two
    job = federation.ann.submit("private-probe", Options(), epsilon=1.0)
    federation.stall_after_round_one(job)
    for name in restarted:
        federation.restart(name)
    federation.unplug()
    outcome = federation.ann.follow(job)
    assert [one.queries for one in outcome.receipts] == [3, 3, 3]
    assert outcome.receipts[0].epsilon_spent == pytest.approx(1.0)


def test_a_cancelled_job_frees_what_it_had_not_spent_even_if_a_site_missed_the_news(start):
    federation = start()
    federation.copies = lambda receiver, message: lose_round_two(receiver, message) and not isinstance(message, m.Close)
    job = federation.ann.submit("private-probe", Options(), rho=0.3)
    federation.stall_after_round_one(job)
    assert federation.ann.cancel(job).state == "cancelled"
    with pytest.raises(JobError, match=r"cancelled. In 2 rounds it spent at most ε = .*ρ = 0.2 of the 0.3"):
        federation.ann.follow(job)
    assert federation.ann.budget(60)["a"].rho_reserved == pytest.approx(0.1)
    federation.unplug()
    federation.until(lambda: federation.ann.budget(60)["a"].rho_reserved == 0)
    assert federation.totals().rho == pytest.approx(0.2)


def test_a_result_outlives_a_restart_and_belongs_to_its_analyst(start):
    federation = start()
    outcome = federation.ann.run("probe", Options())
    federation.restart("hub")
    assert federation.ann.follow(outcome.job) == outcome
    assert federation.bob.jobs() == ()
    for attempt in (federation.bob.follow, federation.bob.cancel):
        with pytest.raises(JobError, match="bob has no job"):
            attempt(outcome.job)
    assert federation.sockets["hub"].service.standings()["a"].queries == 3


def test_an_analyst_believes_only_the_sites_receipts(start):
    federation = start()
    store = federation.sockets["hub"].service._store
    first, second = (store.news(federation.ann.run("private-probe", Options(), epsilon=e).job) for e in (1.0, 2.0))
    edited = (first.receipts[0].replace('"honest_sites":2', '"honest_sites":1'), *first.receipts[1:])
    for changes in (
        {"receipts": second.receipts},
        {"receipts": first.receipts[:2]},
        {"receipts": edited},
        {"job": second.job},
    ):
        with pytest.raises(CoxveilError):
            outcome_of(
                replace(first, **changes),
                first.summary.id,
                federation.ann.identity.card,
                federation.study,
                embedded=False,
            )


def test_a_result_is_still_fetched_after_a_site_replaces_its_identity(start):
    federation = start()
    before = federation.ann.run("private-probe", Options(), epsilon=1.0)
    news, roster = federation.sockets["hub"].service._store.news(before.job), federation.study.roster
    parties = tuple(Identity("a", "site").card if card.name == "a" else card for card in roster.parties)
    amended = replace(federation.study, federation=replace(roster, revision=2, parties=parties))
    after = outcome_of(news, before.job, federation.ann.identity.card, amended, embedded=False)
    assert (after.result, after.privacy) == (before.result, before.privacy)
    assert after.receipts == before.receipts[1:]
    assert "can no longer be checked for 1 site" in privacy_statement(after)
    assert "be checked" not in privacy_statement(before)
    parties = tuple(Identity(card.name, "site").card if card.role == "site" else card for card in roster.parties)
    amended = replace(amended, federation=replace(amended.roster, parties=parties))
    with pytest.raises(JobError, match="No receipt for this job can be checked"):
        outcome_of(news, before.job, federation.ann.identity.card, amended, embedded=False)


def test_a_site_cannot_break_status_with_a_verdict(start):
    federation = start()
    site = federation.sockets["c"].service

    def copies(receiver, message):
        if receiver == "c" and isinstance(message, m.Ping) and message.analyst == "ann":
            site.send("hub", m.Verdict(message.nonce, "ann", b"", "", False))
        return 1

    federation.copies = copies
    assert all(party.online for party in federation.ann.status())


def test_limits_refuse_quickly_and_clearly(start, monkeypatch):
    federation = start()
    with pytest.raises(JobError, match=r"A round may carry .* Nothing was spent"):
        federation.ann.run("probe", Options(length=limits.SLOTS))
    with pytest.raises(InputError, match="deadline"):
        federation.ann.submit("probe", Options(), deadline=1e9)
    monkeypatch.setattr(limits, "OPEN_JOBS", 1)
    federation.unplug("a")
    federation.ann.submit("probe", Options())
    with pytest.raises(JobError, match="open jobs"):
        federation.ann.submit("probe", Options())


@pytest.mark.parametrize(
    ("analysis", "budget", "spent"),
    [
        ("private-probe", {"rho": 0.3}, r"In 2 rounds it spent at most ε = 2.8\d at δ = 1e-05 \(ρ = 0.2 of the 0.3"),
        ("probe", {}, "It spent at most 2 rounds of each site's unprotected releases"),
    ],
)
def test_a_deadline_in_mid_job_says_what_was_spent(start, monkeypatch, analysis, budget, spent):
    federation = start()
    federation.copies = lose_round_two
    job = federation.ann.submit(analysis, Options(), **budget)
    federation.stall_after_round_one(job)
    monkeypatch.setattr(run.Run, "_seconds_left", lambda _: 0.0)
    with pytest.raises(JobError, match=f"deadline passed.*{spent}"):
        federation.ann.follow(job)


@pytest.mark.parametrize(("drift", "resumes"), [(1 + 1e-13, True), (1.001, False)])
def test_a_restarted_aggregator_may_differ_by_rounding_and_no_more(start, monkeypatch, drift, resumes):
    federation = start()
    federation.copies = lose_round_two
    job = federation.ann.submit("probe", Options())
    federation.stall_after_round_one(job)
    monkeypatch.setattr(probe, "Scale", lambda factor, length, plain=probe.Scale: plain(factor * drift, length))
    federation.restart("hub")
    federation.unplug()
    if resumes:
        assert federation.ann.follow(job).result["sums"] == EXPECTED
        assert federation.totals().queries == 3
    else:
        with pytest.raises(JobError, match=r"computes differently.*at most 2 rounds"):
            federation.ann.follow(job)


def test_a_round_larger_than_a_message_travels_in_pieces_through_a_restart(start, monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 700_000)
    federation, sizes = start(), []

    def lose_last_pieces(receiver, message):
        sizes.append(len(message.body) if isinstance(message, m.Piece) else 0)
        return not (isinstance(message, m.Piece) and message.index == message.count - 1)

    federation.copies = lose_last_pieces
    job = federation.ann.submit("probe", Options(rounds=1, length=9000))
    federation.until(lambda: federation.totals("c").queries == 1 and any(sizes))
    federation.restart("h2")
    federation.copies = lambda receiver, message: 2
    assert federation.ann.follow(job).result["sums"] == [(28.0 * np.arange(1, 9001)).tolist()]
    assert federation.totals().queries == 1


def test_a_round_that_cannot_fit_is_refused_before_any_release(start, monkeypatch):
    federation = start()
    job = federation.ann._draft("cox", CoxOptions("Surv(time, status) ~ x + y"), None, 1e-5, 60)
    monkeypatch.setattr(limits, "SLOTS", 100)
    with pytest.raises(InputError, match="rounds would carry"):
        federation.ann.submit("cox", CoxOptions("Surv(time, status) ~ x + y"))
    with pytest.raises(RefusalError, match="rounds would carry"):
        task_of(job, federation.study)
    assert federation.totals().queries == 0


def test_a_job_with_steps_that_an_earlier_version_signed_is_refused_by_name(start):
    federation = start()
    job = federation.ann._draft("cox", CoxOptions("Surv(time, status) ~ x", concordance=True), None, 1e-5, 60)
    with pytest.raises(RefusalError, match="Upgrade the analyst's"):
        task_of(replace(job, statistics=job.statistics[:-1]), federation.study)
