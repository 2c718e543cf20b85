"""A private job on some of a study's sites: who may join it, what it costs, and what a dishonest aggregator gets."""

import numpy as np
import pytest
from msgspec.structs import replace

from coxveil_core.arrays import pack
from coxveil_core.crypto.identity import digest
from coxveil_core.crypto.residues import PRIMES
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.wire import messages as m
from coxveil_core.wire.records import Entry, Trust, read_record, sign_record
from coxveil_core.wire.transport import HOLDERS
from coxveil_site.recovery import recover
from tests.audit.test_verify import verify
from tests.keyholder.test_guards import forged, kinds, offer
from tests.keyholder.test_secrecy import opened_with
from tests.site.test_repricing import audited
from tests.support.probe import Options, private_query
from tests.support.stage import Stage, policy


def replies(stage, job):
    stage.reserve(job)
    return {name: signed.message for name, signed in stage.drain().items()}


def open_on(stage, sites, rho=0.07, options=None):
    job = stage.job(rho, options, sites=sites)
    assert {name for name, reply in replies(stage, job).items() if isinstance(reply, m.Reserved)} == set(sites)
    return job


def spend_on(stage, sites):
    """A release that costs ρ = 0.06 at one honest site."""
    job = open_on(stage, sites)
    for site in sites:
        stage.request(job, 1, private_query(0.06, honest_sites=1), to=site)
    stage.pump()
    assert len(stage.drain(kind=m.Partial)) == 3
    stage.close_job(job)


@pytest.mark.parametrize(
    ("honest_sites", "sites", "absent", "counted"),
    [(None, 4, 1, 3), ("all", 4, 1, 4), (3, 4, 1, 2), (2, 3, 2, 1), (1, 4, 1, 1), (9, 3, 2, 3), (None, 1, 0, 1)],
)
def test_a_site_assumes_that_all_whom_it_distrusts_are_on_the_roster(honest_sites, sites, absent, counted):
    assert policy(honest_sites=honest_sites).honest(sites, absent) == counted


@pytest.mark.parametrize(
    ("min_roster", "rho", "sites", "cause"),
    [
        (None, 0.1, ("a", "b"), "allows no job that leaves a site out"),
        (2, 0.1, ("a",), "needs 2 sites on a roster, and this has 1"),
        (2, 0.1, ("b", "c"), "not on the job's roster"),
        (2, None, ("a", "b"), "reveal one of them by subtraction"),
        (2, 0.1, ("a", "a"), "names a site twice"),
        (2, 0.1, ("a", "h1"), "'h1', which is not one of the study's sites"),
    ],
)
def test_a_site_refuses_a_roster_and_says_why(min_roster, rho, sites, cause):
    stage = Stage(min_roster=min_roster)
    assert cause in replies(stage, stage.job(rho, sites=sites))["a"].cause


def test_noise_that_is_sized_for_the_whole_study_overspends_on_a_roster():
    stage = Stage(min_roster=2)
    stage.request(open_on(stage, ("a", "b")), 1, private_query(0.06, honest_sites=2), to="a")
    stage.pump()
    assert (stage.refusals(), stage.totals().queries) == ({"a": "budget"}, 0)


def test_neither_sites_nor_key_holders_take_part_in_a_selector_s_round(monkeypatch):
    stage = Stage(min_roster=2)
    job = stage.job(1.0, Options(selects=True), sites=("a", "b"))
    assert not replies(stage, job)["a"].accepts_selector

    def refusals():
        stage.request(job, 1, private_query(factor=0.01, mechanism=Selection(1.0, 1.0)), to="a", recipient="h1")
        stage.pump()
        return {name: signed.message.cause for name, signed in stage.drain(kind=m.Refused).items()}

    assert "such as a selector's, needs every site" in refusals()["a"]
    monkeypatch.setattr("coxveil_site.service.require_noise", lambda *_: None)
    assert set(refusals()) == set(stage.roster.holders)


def test_sites_that_were_shown_different_rosters_open_nothing_even_with_the_whole_key():
    """The analyst helps the aggregator, by signing one job twice."""
    stage = Stage(min_roster=2, honest_sites=1, budget=replace(policy().budget, epsilon=1000.0))
    pair = stage.job(100.0, sites=("a", "b"))
    whole = stage.read(stage.sign("ann", replace(pair.message, sites=())))
    for site, job in (("a", pair), ("b", whole), ("c", whole)):
        stage.send(site, stage.sign("hub", stage.reservation(job.data)))
        stage.pump()
    sent = stage.contributions(pair, 1, private_query(50.0, honest_sites=1))
    for signed in sent.values():
        stage.send(HOLDERS, signed.data)
    stage.pump()
    assert not stage.drain(kind=m.Partial)

    def largest_value(contributions):
        shape = contributions[0].message.terms.shape
        total = shape.ring.sum(shape.read(one.message.ciphertexts) for one in contributions)
        return np.abs(shape.fuse(opened_with(stage, stage.roster.holders, shape, total), len(contributions))).max()

    job = open_on(stage, ("a", "b"), 100.0)
    alike = stage.contributions(job, 1, private_query(50.0, honest_sites=1))
    assert largest_value([alike["a"], alike["b"]]) < PRIMES[0]
    for sites in ("ab", "bc", "abc"):
        assert largest_value([sent[site] for site in sites]) > 1e3 * PRIMES[0]


@pytest.mark.parametrize("order", ["cab", "acb"])
def test_a_site_off_the_roster_neither_fills_a_place_nor_ends_the_job(order):
    stage = Stage(min_roster=2)
    sent = stage.contributions(open_on(stage, ("a", "b")), 1, private_query(honest_sites=1))
    copied = sent["a"].message
    entry = replace(read_record(copied.receipt, Entry, None)[0], site="c")
    data = {site: signed.data for site, signed in sent.items()}
    data["c"] = stage.sign("c", replace(copied, receipt=sign_record(stage.identities["c"], entry)))
    stage.drain()
    for site in order:
        assert not stage.drain()
        stage.send(HOLDERS, data[site])
        stage.pump()
    receipts = [(site, read_record(sent[site].message.receipt, Entry, None)) for site in "ab"]
    total = digest("total", pack([(site, (entry.sequence, hashed)) for site, (entry, hashed) in receipts]))
    assert [signed.message.total for signed in stage.drain(kind=m.Partial).values()] == [total] * 3


@pytest.mark.parametrize("place", [0, 1, 2])
def test_no_contribution_from_a_site_off_the_roster_draws_a_refusal(place):
    stage = Stage(min_roster=2)
    elsewhere = stage.job(0.01)
    sent = stage.contributions(open_on(stage, ("a", "b")), 1, private_query(honest_sites=1))
    copied = sent["a"].message
    entry = replace(read_record(copied.receipt, Entry, None)[0], site="c")
    own = replace(copied, receipt=sign_record(stage.identities["c"], entry))
    crafted = [
        stage.sign("c", copied),
        forged(stage, "c", own, ciphertexts=b""),
        forged(stage, "c", own, terms=replace(own.terms, query=b"another")),
        forged(stage, "c", own, terms=replace(own.terms, job=elsewhere.digest), job=elsewhere.data),
        forged(stage, "c", own, job=b""),
    ]
    honest = [sent[site].data for site in "ab"]
    assert kinds(offer(stage, honest[:place] + crafted + honest[place:])) == ["Partial"]


def test_a_second_job_with_the_same_id_gives_no_place_in_the_first():
    stage = Stage(min_roster=2)
    job = open_on(stage, ("a", "b"))
    twin = stage.sign("bob", replace(job.message, sites=()))
    first = stage.contributions(job, 1, private_query(honest_sites=1))["a"]
    entry = replace(read_record(first.message.receipt, Entry, None)[0], site="c")
    intruder = replace(first.message, job=twin, receipt=sign_record(stage.identities["c"], entry))
    assert "Partial" not in kinds(offer(stage, [first.data, stage.sign("c", intruder)]))


def test_the_ledger_records_the_roster_and_the_audit_accepts_it(tmp_path):
    stage = Stage(min_roster=2)
    stage.spend(0.03)
    spend_on(stage, ("a", "b"))
    release = stage.ledgers["a"].head()[0].event
    assert (release.priced_at, release.charge.rho) == (Trust(2, 1, absent_sites=1), pytest.approx(0.06))
    audit = verify(stage, tmp_path)
    assert audit["faults"] == []
    assert [site["rho"] for site in audit["sites"]] == pytest.approx([0.09, 0.09, 0.03])


@pytest.mark.parametrize("lost", [False, True])
def test_a_roster_is_repriced_by_the_size_of_its_study(lost):
    """Trusting two of three leaves one on a roster of two, although it would leave both in a study of two."""
    stage = Stage(min_roster=2, honest_sites="all")
    spend_on(stage, ("a", "b"))
    assert stage.totals().rho == pytest.approx(0.03)
    if lost:
        stage.lose_ledger()
        recover(stage.ledgers["a"], policy(honest_sites=2), [])
    else:
        stage.change_policy(honest_sites=2)
    assert stage.totals().rho == stage.ledgers["a"].analyst_rho("ann") == pytest.approx(0.06)
    assert audited(stage.ledgers["a"]).faults == []
