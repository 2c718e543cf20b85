"""A key holder opens the sum over all sites for one request, and nothing else."""

import numpy as np
import pytest
from msgspec.structs import replace

from coxveil_core.arrays import pack, unpack
from coxveil_core.crypto import context
from coxveil_core.crypto.identity import digest
from coxveil_core.errors import RefusalError
from coxveil_core.wire import envelope
from coxveil_core.wire import messages as m
from coxveil_core.wire.records import Entry, read_record, sign_record
from tests.support.probe import exact_query
from tests.support.stage import TRUE_SUM, Stage


@pytest.fixture
def stage():
    return Stage()


def offer(stage, contributions):
    """Give one holder these envelopes, and return what it tells the aggregator."""
    stage.drain()
    for data in contributions:
        stage.parties["h2"].handle(data)
    return [stage.read(data).message for data in stage.inboxes.pop("hub", [])]


def forged(stage, site, contribution, **changes):
    """What a dishonest site would send: anything at all, under a valid signature and a matching receipt."""
    changed = replace(contribution, **changes)
    entry, _ = read_record(changed.receipt, Entry, None)
    release = replace(
        entry.event,
        request=changed.terms.digest.hex(),
        contribution=digest("contribution", changed.ciphertexts).hex(),
    )
    receipt = sign_record(stage.identities[site], replace(entry, event=release))
    return stage.sign(site, replace(changed, receipt=receipt))


def kinds(messages):
    return [getattr(message, "reason", type(message).__name__) for message in messages]


def test_opens_the_sum_over_all_sites(stage):
    assert stage.run_round(stage.open_job(), 1, exact_query())[:4].tolist() == TRUE_SUM.tolist()


@pytest.mark.parametrize("sites", ["a", "ab", "aaa", "abab"])
def test_opens_no_single_site_or_subset(stage, sites):
    sent = stage.contributions(stage.open_job(), 1, exact_query())
    assert offer(stage, [sent[site].data for site in sites]) == []
    assert kinds(offer(stage, [signed.data for signed in sent.values()])) == ["Partial"]


def test_a_repeated_contribution_is_added_once(stage):
    sent = stage.contributions(stage.open_job(), 1, exact_query())
    for holder in stage.roster.holders:
        stage.inboxes[holder] += [sent[site].data for site in "aabbcc"]
    stage.pump()
    assert stage.fuse(sent["a"].message.terms, stage.drain(kind=m.Partial))[:4].tolist() == TRUE_SUM.tolist()


def test_opens_no_mix_of_rounds(stage):
    job = stage.open_job()
    first, second = (stage.contributions(job, round_, exact_query()) for round_ in (1, 2))
    assert offer(stage, [first["a"].data, first["b"].data, second["c"].data]) == []


def test_opens_no_mix_of_jobs(stage):
    first, second = (stage.contributions(stage.open_job(), 1, exact_query()) for _ in range(2))
    assert offer(stage, [first["a"].data, first["b"].data, second["c"].data]) == []


@pytest.mark.parametrize("silencing", [exact_query(factor=0.0), exact_query(exponent=60)])
def test_refuses_a_round_that_silences_all_sites_but_one(stage, silencing):
    job = stage.open_job()
    sent = [stage.contributions(job, 1, exact_query() if site == "a" else silencing, to=site)[site] for site in "abc"]
    assert kinds(offer(stage, [signed.data for signed in sent])) == ["mismatch", "mismatch"]


def test_refuses_a_bad_signature(stage):
    sent = stage.contributions(stage.open_job(), 1, exact_query())
    genuine = unpack(sent["c"].data, envelope.Envelope)
    assert offer(stage, [sent["a"].data, sent["b"].data]) == []
    with pytest.raises(RefusalError, match="signature of c"):
        offer(stage, [pack(replace(genuine, signature=bytes(64)))])
    assert not stage.inboxes["hub"]
    assert stage.parties["h2"].refusals == {"signature": 1}


def test_the_aggregator_cannot_contribute(stage):
    sent = stage.contributions(stage.open_job(), 1, exact_query())
    with pytest.raises(RefusalError, match="out of place"):
        offer(stage, [sent["a"].data, sent["b"].data, stage.sign("hub", sent["c"].message)])


def test_refuses_a_contribution_without_its_own_receipt(stage):
    job = stage.open_job()
    first, second = (stage.contributions(job, round_, exact_query())["a"].message for round_ in (1, 2))
    assert kinds(offer(stage, [stage.sign("a", replace(second, receipt=first.receipt))])) == ["receipt"]


@pytest.mark.parametrize(
    "damage",
    [lambda data: data[:-8], lambda data: data + bytes(8), lambda data: b"", lambda data: b"\xff" * 8 + data[8:]],
    ids=["short", "long", "empty", "coefficient"],
)
def test_refuses_a_damaged_ciphertext_before_openfhe_reads_it(stage, damage, monkeypatch):
    sent = stage.contributions(stage.open_job(), 1, exact_query())
    monkeypatch.setattr(context.Context, "partials", lambda *_: pytest.fail("OpenFHE was given the ciphertext"))
    bad = forged(stage, "c", sent["c"].message, ciphertexts=damage(sent["c"].message.ciphertexts))
    assert kinds(offer(stage, [sent["a"].data, sent["b"].data, bad])) == ["ciphertext"]


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({"recipient": "ann"}, "recipient"),
        ({"recipient": "h1"}, "recipient"),
        ({"key": b"another"}, "key"),
        ({"round": 4}, "round"),
        ({"job": b"another"}, "mismatch"),
    ],
)
def test_refuses_unsound_terms_even_from_all_sites(stage, changes, reason):
    sent = stage.contributions(stage.open_job(), 1, exact_query())
    bad = [forged(stage, site, one.message, terms=replace(one.message.terms, **changes)) for site, one in sent.items()]
    assert kinds(offer(stage, bad)) == [reason] * 3


def test_refuses_a_job_that_no_analyst_signed_even_from_all_sites(stage):
    job = stage.open_job()
    sent = stage.contributions(job, 1, exact_query())
    bad = [forged(stage, site, one.message, job=stage.sign("hub", job.message)) for site, one in sent.items()]
    assert (offer(stage, bad), stage.parties["h2"].refusals) == ([], {"role": 3})


def test_answers_a_round_once_and_resends_the_same_bytes(tmp_path):
    stage = Stage(tmp_path)
    job = stage.open_job()
    sent = [signed.data for signed in stage.contributions(job, 1, exact_query()).values()]
    [first] = offer(stage, sent)
    stage.restart("h2")
    assert offer(stage, sent) == []
    assert offer(stage, [stage.sign("hub", m.Remind(job.message.id, 1))]) == [first]
    assert stage.parties["h2"].decryptions() == 1


def test_a_site_out_of_range_does_not_open_the_sum_over_the_others(stage):
    # Only c, whose rows add up to 13, passes the 2^54 that each of three sites may reach.
    total = stage.run_round(stage.open_job(), 1, exact_query(factor=2.0**54 / 12.5, length=1))
    assert total[1:].tolist() == [1, 0]
    assert not np.isclose(total[0], 2.0**54 / 12.5 * 15, rtol=1e-6)
