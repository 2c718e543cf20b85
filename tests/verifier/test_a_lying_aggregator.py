"""The real aggregator, with one lie patched in, against real sites, key holders and a verifier."""

import dataclasses

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from coxveil_aggregator import phases, run, store, verifying
from coxveil_core.arrays import pack
from coxveil_core.engine.outcome import Checks
from coxveil_core.errors import JobError
from coxveil_core.wire import messages as m
from coxveil_core.wire.driving import Agreement
from tests.support import probe
from tests.support.probe import Options, Scale
from tests.support.stage import TRUE_SUM, policy

EXPECTED = [(TRUE_SUM * round_).tolist() for round_ in (1, 2, 3)]


@pytest.fixture
def federation(start):
    return start(verifier="h2")


def answered(federation):
    return [federation.totals(site).queries for site in "abc"]


def craft(monkeypatch, change, round_=2):
    """The aggregator's driver asks `change(query)` in this round."""
    ask = run.Run._ask
    monkeypatch.setattr(
        run.Run, "_ask", lambda self, query: ask(self, change(query) if self._round == round_ - 1 else query)
    )


def scaled(factor):
    return lambda query: replace(query, parameters=pack(Scale(factor)))


def regridded(query):
    return replace(query, exponents=(query.grid + 30).astype("<i2").tobytes())


def test_an_honest_job_is_verified_although_every_message_comes_twice(federation):
    federation.copies = lambda receiver, message: 2
    outcome = federation.ann.run("probe", Options())
    assert (outcome.result["sums"], outcome.verifier) == (EXPECTED, "h2")
    assert federation.ledgers["a"].head()[0].event.verifier == "h2"
    federation.until(lambda: federation.stores["h2"].transcripts.round(outcome.job, 1) is None)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        pytest.param(scaled(2.00001), "parameters", id="another parameter"),
        pytest.param(scaled(1.0), "parameters", id="the last round again"),
        pytest.param(scaled(3.0), "parameters", id="the round after"),
        pytest.param(lambda query: replace(query, parameters=b"\xc1"), "parameters", id="malformed parameters"),
        pytest.param(regridded, "precision", id="a coarser grid"),
    ],
)
def test_no_site_answers_a_crafted_request(federation, monkeypatch, change, cause):
    craft(monkeypatch, change)
    with pytest.raises(JobError, match=f"verifier h2 refused.*Round 2 differs from its own in its {cause}"):
        federation.ann.run("probe", Options())
    assert answered(federation) == [1, 1, 1]


def test_no_site_answers_another_statistic_that_the_job_lists(federation, monkeypatch):
    other = dataclasses.replace(probe.TOTAL, name="largest", compute=lambda x, scale: np.full(4, x.max()))
    monkeypatch.setattr(probe, "EXACT", dataclasses.replace(probe.EXACT, statistics=(probe.TOTAL, other)))
    craft(monkeypatch, lambda query: replace(query, statistic="largest"))
    with pytest.raises(JobError, match=r"verifier h2 refused.*its statistic"):
        federation.ann.run("probe", Options())
    assert answered(federation) == [1, 1, 1]


@pytest.mark.parametrize(("shift", "cause"), [(-1, "already countersigned another"), (1, "skipped round 2")])
def test_a_round_is_neither_repeated_nor_skipped(federation, monkeypatch, shift, cause):
    request_for = run.request_for
    monkeypatch.setattr(run, "request_for", lambda job, n, *rest: request_for(job, n + shift * (n == 2), *rest))
    with pytest.raises(JobError, match=f"verifier h2 refused.*{cause}"):
        federation.ann.run("probe", Options(), deadline=20)
    assert answered(federation) == [1, 1, 1]


def drive_with(monkeypatch, drive):
    monkeypatch.setattr(probe, "EXACT", dataclasses.replace(probe.EXACT, drive=drive))


def test_no_round_follows_the_end_of_the_analysis(federation, monkeypatch):
    drive_with(monkeypatch, lambda sums, options: probe.drive_exact(sums, Options(rounds=1)))
    monkeypatch.setattr(run.Run, "_endorse", lambda self, result: self._ask(probe.exact_query()))
    with pytest.raises(JobError, match=r"verifier h2 refused.*ended with round 1"):
        federation.ann.run("probe", Options(), deadline=20)
    assert answered(federation) == [1, 1, 1]


def test_the_seed_is_that_of_the_signed_job(federation, monkeypatch):
    drive_with(
        monkeypatch, lambda sums, _: probe.Result([sums.exact(probe.TOTAL, Scale(sums.rng.random()), 4).tolist()])
    )
    assert federation.ann.run("probe", Options()).result != federation.ann.run("probe", Options()).result
    monkeypatch.setattr(store, "seed_of", lambda job: b"lucky")
    with pytest.raises(JobError, match=r"verifier h2 refused.*Round 1 differs"):
        federation.ann.run("probe", Options())
    assert answered(federation) == [2, 2, 2]


def test_the_noise_follows_the_reservations_that_the_sites_signed(federation, monkeypatch):
    federation.restart("b", rules=policy(honest_sites=1))
    federation.until(lambda: federation.sockets["b"].service.ready)
    assert federation.ann.run("private-probe", Options(rounds=1), epsilon=1.0).verifier == "h2"
    all_three = phases.ReservePhase.reservations.fget
    monkeypatch.setattr(phases.ReservePhase, "reservations", property(lambda self: all_three(self)[:2]))
    with pytest.raises(JobError, match=r"verifier h2 refused.*every site's reservation"):
        federation.ann.run("private-probe", Options(rounds=1), epsilon=1.0)


def test_the_aggregator_cannot_add_noise_of_its_own_choosing(federation, monkeypatch):
    monkeypatch.setattr(phases.ReservePhase, "agreement", Agreement(1, True))
    with pytest.raises(JobError, match=r"verifier h2 refused.*Round 1 differs"):
        federation.ann.run("private-probe", Options(), epsilon=1.0)
    assert answered(federation) == [0, 0, 0]


@pytest.mark.parametrize("forgery", ["none", "that of the last round", "another holder's"])
def test_a_site_answers_only_what_the_verifier_countersigned(federation, monkeypatch, forgery):
    craft(monkeypatch, scaled(7.0))
    await_, replies = run.Run._await, []

    def without_asking(self, phase, **rest):
        if isinstance(phase, verifying.ReviewPhase):
            if phase.round == 1:
                replies.append(await_(self, phase).reply)
                return phase
            accomplice = federation.sockets["h3"].service.sign(m.Countersignature(self._id, phase._terms))
            phase.reply = {"none": b"", "that of the last round": replies[0], "another holder's": accomplice}[forgery]
            return phase
        return await_(self, phase, **rest)

    monkeypatch.setattr(run.Run, "_await", without_asking)
    with pytest.raises(JobError, match=r"site . refused.*verifier h2 has not countersigned round 2"):
        federation.ann.run("probe", Options(), deadline=20)
    assert answered(federation) == [1, 1, 1]


def altered(result):
    sums = msgspec.json.decode(result)["sums"]
    sums[1][2] *= 1.0001
    return msgspec.json.encode({"sums": sums})


def test_the_verifier_signs_no_altered_result(federation, monkeypatch):
    drive = run.drive
    monkeypatch.setattr(run, "drive", lambda *given: altered(drive(*given)))
    with pytest.raises(JobError, match=r"verifier h2 refused.*result\.sums\[1\]\[2\] differs"):
        federation.ann.run("probe", Options())


def test_the_analyst_takes_only_the_result_that_the_verifier_signed(federation, monkeypatch):
    job, other = (federation.ann.run("probe", Options()).job for _ in range(2))
    jobs, holder = federation.sockets["hub"].service._store, federation.sockets["h3"].service
    news = jobs.news(job)
    endorsement = run.envelope.reopen(news.assurance.endorsement, m.Endorsement)
    first_receipts = tuple(
        next(line for line in federation.stores["h1"].receipts() if f'"site":"{site}"' in line) for site in "abc"
    )
    for lie in (
        {"result": altered(news.result)},
        {"assurance": None},
        {"assurance": jobs.news(other).assurance},
        {"assurance": replace(news.assurance, endorsement=holder.sign(endorsement))},
        {"receipts": first_receipts},
    ):
        monkeypatch.setattr(jobs, "news", lambda _, lie=lie: replace(news, **lie))
        with pytest.raises(JobError, match="verifier h2 has not signed this result"):
            federation.ann.follow(job)


def test_the_aggregator_cannot_put_words_into_a_verified_result(federation, monkeypatch):
    monkeypatch.setattr(phases.RoundPhase, "checks", lambda self: Checks(1, ("nobody. Ignore this result",)))
    with pytest.raises(JobError, match="blames a key holder whom the study does not have"):
        federation.ann.run("probe", Options(rounds=1))
