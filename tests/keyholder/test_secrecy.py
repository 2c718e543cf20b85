"""What too few holders, and even all of them, can learn."""

from itertools import combinations

import numpy as np
import pytest
from msgspec.structs import replace
from scipy import stats

from coxveil_core.crypto import sharing
from coxveil_core.crypto.masks import Masks, below
from coxveil_core.crypto.residues import PRIMES
from coxveil_core.crypto.scheme import Shape
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.mechanisms import Selection
from coxveil_core.wire import messages as m
from coxveil_core.wire.partials import Fusion
from tests.support.probe import Options, exact_query, private_query
from tests.support.stage import ROWS, TRUE_SUM, Cast, Stage

UNIFORM_BELOW = 1e-9  # encryption takes no seed, so only a gross departure may fail


def opened_with(stage, holders, shape, ciphertexts):
    sub_keys = {index: key for holder in holders for index, key in stage.keys(holder).sub_keys.items()}
    return shape.partials(ciphertexts, sub_keys).values()


def is_uniform(values, modulus):
    return stats.kstest(np.asarray(values) / modulus + 0.5, "uniform").pvalue > UNIFORM_BELOW


@pytest.mark.parametrize(("holders", "threshold"), [(2, 2), (3, 2), (3, 3), (5, 3)])
def test_any_t_holders_open_the_sum_and_any_fewer_get_noise(holders, threshold):
    stage = Stage(holders=holders, threshold=threshold)
    sent = [one.message for one in stage.contributions(stage.open_job(), 1, exact_query(width=1)).values()]
    shape = sent[0].terms.shape
    total = shape.ring.sum(shape.read(one.ciphertexts) for one in sent)
    for enough in combinations(stage.roster.holders, threshold):
        assert shape.fuse(opened_with(stage, enough, shape, total), 3)[:4].tolist() == TRUE_SUM.tolist()
    [(lane, _, _)] = shape._pieces()
    for few in combinations(stage.roster.holders, threshold - 1):
        partials = list(opened_with(stage, few, shape, total))
        with pytest.raises(RefusalError, match="do not open"):
            shape.fuse(partials, 3)
        best = shape.ring.sum(shape.ring.read(partial, 1) for partial in partials)
        if all(0 not in stage.keys(holder).sub_keys for holder in few):
            best = shape.ring.add(best, total[:1])  # the part of the ciphertext that sub-key 0's partial carries
        assert is_uniform(lane.decode(best), PRIMES[0])


def decrypted_slots(stage, shape, ciphertexts):
    """All that the whole key shows of a short vector: its low halves and its high halves."""
    partials = opened_with(stage, stage.roster.holders, shape, ciphertexts)
    [(lane, _, used)] = shape._pieces()
    slots = lane.decode(shape.ring.sum(shape.ring.read(partial, 1) for partial in partials))
    return slots[1 : 1 + used.stop].astype(np.int64).reshape(2, shape.width, shape.slots)


def test_the_whole_key_shows_only_noise_in_the_halves_of_one_contribution():
    stage = Stage()
    own = stage.contributions(stage.open_job(), 1, exact_query(length=1000, width=4))["a"].message
    low, high = decrypted_slots(stage, own.terms.shape, own.terms.shape.read(own.ciphertexts))
    for row, prime in zip(low + high * 2**15, PRIMES, strict=True):
        assert 0 <= row.min() <= row.max() < prime
        assert is_uniform(row - prime / 2, prime)


def test_the_carries_of_a_sum_do_not_tell_how_it_was_split_between_sites():
    stage, shape = Stage(), Shape("bfv", 2000, 2)
    key, seed = stage.keys("h1").joint, sharing.key_seed(stage.roster, "bfv")
    views = []
    for request, split in ((b"one", (0, 0, 0)), (b"other", (2**15 - 1, 1, -(2**15)))):
        sent = []
        for site, value in zip("abc", split, strict=True):
            mask = Masks(stage.identities[site], stage.roster).for_request(request, shape.width, shape.slots)
            sent.append(shape.read(shape.encrypt(np.full(shape.slots, value), mask, key, seed)))
        views.append(decrypted_slots(stage, shape, shape.ring.sum(sent)).reshape(4, -1))
    for one, other in zip(*views, strict=True):
        assert stats.ks_2samp(one, other, method="asymp").pvalue > UNIFORM_BELOW


def test_the_whole_key_shows_only_noise_in_one_contribution():
    stage = Stage()
    job, views = stage.open_job(), []
    for round_ in (1, 2):
        own = stage.contributions(job, round_, exact_query(length=2000, width=1))["a"].message
        shape = own.terms.shape
        views.append(shape.fuse(opened_with(stage, stage.roster.holders, shape, shape.read(own.ciphertexts)), 1))
    assert is_uniform(views[0], PRIMES[0])
    # The same values were sent twice, so a mask that was used twice would cancel here.
    assert is_uniform((views[0] - views[1]) % PRIMES[0] - PRIMES[0] / 2, PRIMES[0])


def test_partial_decryptions_are_sealed_to_their_recipient():
    stage = Stage()
    stage.request(stage.open_job(), 1, exact_query())
    stage.pump()
    partial = stage.drain(kind=m.Partial)["h2"].message
    with pytest.raises(RefusalError, match="not meant for ann"):
        Fusion(stage.identities["ann"], stage.roster, partial.terms).add("h2", partial)
    with pytest.raises(RefusalError, match="not meant for"):
        Fusion(stage.identities["hub"], stage.roster, partial.terms).add("h3", partial)


def select(stage, recipient="h1"):
    job = stage.open_job(1.0, Options(selects=True))
    stage.request(job, 1, private_query(factor=0.01, mechanism=Selection(1.0, 2.0)), recipient=recipient)
    return job


def test_a_selection_shows_the_aggregator_and_the_broker_only_the_winner():
    stage = Stage()
    select(stage)
    traffic = []
    while waiting := [name for name in stage.parties if stage.inboxes[name]]:
        traffic.append(stage.read(stage.inboxes[waiting[0]][0]).message)
        stage.parties[waiting[0]].handle(stage.inboxes[waiting[0]].pop(0))
    assert {type(stage.read(data).message) for data in stage.inboxes["hub"]} == {m.Contributed, m.Winner}
    # Beyond public terms, the broker carries only masked ciphertexts, and partials that the aggregator cannot unseal.
    assert {type(message) for message in traffic} == {m.Request, m.Contribution, m.Partial, m.Claim, m.Grant}
    for partial in (message for message in traffic if isinstance(message, m.Partial)):
        for holder in stage.roster.holders:
            with pytest.raises(RefusalError, match="not meant for hub"):
                Fusion(stage.identities["hub"], stage.roster, partial.terms).add(holder, partial)


def test_an_offset_in_a_partial_decryption_cannot_make_a_score_jump():
    stage, rng = Stage(), np.random.default_rng(0)
    job = stage.open_job(1.0, Options(selects=True))
    stage.request(job, 1, private_query(factor=0.01, mechanism=Selection(1.0, 2.0)), recipient="h1")
    stage.pump(ROWS)
    shape = stage.drain("h1", m.Contribution)["a"].message.terms.shape
    key, seed = stage.keys("h1").joint, sharing.key_seed(stage.roster, "bfv")
    # Each offset lies just below where its slot wraps. Under the key zero, a ciphertext is an offset to a partial.
    offsets = [
        lane.encrypt(bytes(len(key)), seed, np.append(0, PRIMES[0] // 2 - rng.integers(256, size=used.stop)))
        for lane, _, used in shape._pieces()
    ]
    offset, opened = shape.read(b"".join(offsets))[::2].tobytes(), []
    for score in (0, 2**24):
        sent = shape.encrypt(np.full(shape.slots, score), np.zeros((shape.width, shape.slots), np.int64), key, seed)
        opened.append(shape.fuse([*opened_with(stage, stage.roster.holders, shape, shape.read(sent)), offset], 1))
    assert (np.abs(np.abs(opened[1]) - np.abs(opened[0])) <= 2**24).all()


def test_the_aggregator_cannot_have_scores_opened_to_itself():
    stage = Stage()
    select(stage, recipient="hub")
    stage.pump()
    assert stage.refusals() == dict.fromkeys("abc", "recipient")


def test_the_selector_draws_once(tmp_path):
    stage = Stage(tmp_path)
    job = select(stage)
    stage.pump()
    first = stage.drain(kind=m.Winner)["h1"].data
    stage.restart("h1")
    for _ in range(5):
        stage.send("*keyholders", stage.sign("hub", m.Remind(job.message.id, 1)))
        stage.pump()
    assert stage.inboxes["hub"] == [first] * 5


def partials_for_the_selector(stage):
    job = select(stage)
    stage.pump([*ROWS, "h2", "h3"])
    for _ in ROWS:
        stage.parties["h1"].handle(stage.inboxes["h1"].pop(0))
    return job, stage.inboxes.pop("h1")


@pytest.mark.parametrize("forgetful_sites", ["", "bc"])
def test_a_selector_that_lost_its_store_publishes_no_second_draw(forgetful_sites):
    stage, winners = Stage(), []
    _, partials = partials_for_the_selector(stage)
    for _ in range(12):
        stage.restart("h1")  # its store is in memory
        for site in forgetful_sites:
            stage.ledgers[site].db.run("DELETE FROM draws")
        stage.inboxes["h1"] += partials
        stage.pump()
        replies = stage.drain()
        winners += [one for one in replies.values() if isinstance(one.message, m.Winner)]
    assert len(winners) == 1
    assert "has lost its draw" in replies["a"].message.cause


def test_a_selection_finishes_after_everyone_restarts_between_the_draw_and_its_grants(tmp_path):
    stage = Stage(tmp_path)
    job, stage.inboxes["h1"] = partials_for_the_selector(stage)
    stage.pump(["h1", "a"])
    assert not stage.drain(kind=m.Winner)
    stage.inboxes.clear()
    for name in ("h1", *ROWS):
        stage.restart(name)
    stage.tick()
    stage.send("*keyholders", stage.sign("hub", m.Remind(job.message.id, 1)))
    stage.pump()
    assert {type(stage.read(data).message) for data in stage.inboxes["hub"]} == {m.Winner}


def test_only_the_selector_can_claim_a_draw():
    stage = Stage()
    _, partials = partials_for_the_selector(stage)
    with pytest.raises(RefusalError, match="not the selector"):
        stage.parties["a"].handle(stage.sign("h2", m.Claim(stage.read(partials[0]).message.terms, "0" * 32)))


def test_a_site_that_copies_another_s_masking_key_cancels_no_mask():
    cast = Cast()
    copied = replace(cast.roster.cards["c"], masking_key=cast.roster.cards["a"].masking_key)
    roster = replace(cast.roster, parties=tuple(copied if card.name == "c" else card for card in cast.roster.parties))
    mask = Masks(cast.identities["b"], roster).for_request(b"request", 1, 2000)[0]
    assert is_uniform(mask % PRIMES[0] - PRIMES[0] / 2, PRIMES[0])


@pytest.mark.parametrize("slots", [5, 20_000, 70_000])
def test_short_and_long_masks_cancel(slots):
    cast = Cast()
    masks = [Masks(cast.identities[site], cast.roster).for_request(b"request", 2, slots) for site in ROWS]
    assert masks[0].any() and not sum(masks).any()


def test_a_mask_is_uniform_below_its_modulus_even_where_many_draws_are_rejected():
    modulus = 3 * 2**27
    (drawn,) = below([bytes(32)], np.full(20_000, modulus, np.int32))
    assert 0 <= drawn.min() <= drawn.max() < modulus
    assert is_uniform(drawn - modulus / 2, modulus)


def test_a_pairs_mask_is_the_same_whichever_other_pairs_are_drawn_with_it():
    keys, moduli = [bytes([number]) * 32 for number in range(9)], np.repeat(np.int32([2**27, 3 * 2**27, 2**29]), 4)
    together = below(keys, moduli)
    assert (together < moduli).all() and len(np.unique(together)) == together.size
    assert np.array_equal(together, np.vstack([below([key], moduli) for key in keys]))
