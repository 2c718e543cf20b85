import random
from contextlib import closing

import pytest
from msgspec.structs import replace

from coxveil_core.crypto import sharing
from coxveil_core.crypto.ceremony import Ceremony
from coxveil_core.crypto.scheme import new_sub_key
from coxveil_core.errors import RefusalError
from coxveil_keyholder import keyring
from coxveil_keyholder.service import KeyHolder
from coxveil_keyholder.store import KeyStore
from tests.support.probe import exact_query
from tests.support.stage import TRUE_SUM, Cast, Stage


class Table:
    """Three holders who have dealt and committed."""

    def __init__(self):
        cast = Cast()
        self.steps = {name: Ceremony(cast.identities[name], cast.roster, "bfv") for name in cast.roster.holders}
        self.deals = {name: steps.deal() for name, steps in self.steps.items()}
        self.commitments = {name: self.steps[name].commitment(name, deal.shares) for name, deal in self.deals.items()}

    def finish(self, holder, **openings):
        honest = {name: steps.reveal(self.deals[name], self.commitments) for name, steps in self.steps.items()}
        return self.steps[holder].finish(self.deals[holder], self.commitments, honest | openings)

    def redeal(self, name):
        self.deals[name] = self.steps[name].deal()


def test_every_holder_computes_one_joint_key_and_lacks_a_sub_key():
    table = Table()
    keys = [table.finish(name) for name in table.steps]
    assert len({one.joint for one in keys}) == 1
    assert sorted(sorted(one.sub_keys) for one in keys) == [[0, 1], [0, 2], [1, 2]]


def test_a_share_chosen_after_the_commitments_is_refused():
    table = Table()
    table.redeal("h2")
    with pytest.raises(RefusalError, match="h2 revealed shares that it had not committed to"):
        table.finish("h1")


def test_a_holder_that_commits_twice_is_caught_by_the_echo():
    table = Table()
    seen_by_h1 = table.steps["h1"].reveal(table.deals["h1"], table.commitments)
    table.redeal("h2")
    table.commitments["h2"] = table.steps["h2"].commitment("h2", table.deals["h2"].shares)
    with pytest.raises(RefusalError, match="h1 saw other commitments"):
        table.finish("h3", h1=seen_by_h1)


def test_a_share_on_another_common_polynomial_is_refused():
    table = Table()
    [index] = table.deals["h2"].shares
    secret, share = new_sub_key("bfv", b"another seed")
    table.deals["h2"] = replace(table.deals["h2"], secrets={index: secret}, shares={index: share})
    table.commitments["h2"] = table.steps["h2"].commitment("h2", {index: share})
    with pytest.raises(RefusalError, match="does not match its share"):
        table.finish("h3")


def test_the_common_polynomial_depends_on_every_holder_and_on_no_site():
    roster, other = Cast().roster, Cast().roster

    def swapped(name):
        return replace(roster, parties=tuple(other.cards[name] if c.name == name else c for c in roster.parties))

    seeds = {sharing.key_seed(one, "bfv") for one in (roster, *map(swapped, roster.holders))}
    assert len(seeds) == 4
    assert sharing.key_seed(swapped("a"), "bfv") == sharing.key_seed(roster, "bfv")


@pytest.mark.parametrize("seed", range(4))
def test_the_ceremony_survives_loss_reordering_and_restarts(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(keyring, "_ASK_SECONDS", 0.0)
    rng, stage = random.Random(seed), Stage(tmp_path, start=False)
    holders = stage.roster.holders
    for _ in range(2000):
        if all(stage.parties[name].ready for name in holders):
            break
        name, luck = rng.choice(holders), rng.random()
        inbox = stage.inboxes[name]
        if luck < 0.03:
            stage.restart(name)
        elif not inbox:
            stage.parties[name].tick()
        elif luck < 0.3:
            inbox.pop(rng.randrange(len(inbox)))
        else:
            stage.parties[name].handle(inbox.pop(rng.randrange(len(inbox))))
    stage.inboxes.clear()
    stage.tick()
    assert stage.run_round(stage.open_job(), 1, exact_query())[:4].tolist() == TRUE_SUM.tolist()


def test_keys_survive_a_restart_and_a_rotation_erases_them(tmp_path):
    stage = Stage(tmp_path)
    before = stage.keys("h1")
    stage.restart("h1")
    assert stage.keys("h1") == before

    def on_disk():
        stored = b"".join(path.read_bytes() for path in tmp_path.glob("h1.sqlite*"))
        return any(key[at : at + 32] in stored for key in before.sub_keys.values() for at in range(0, len(key), 9000))

    assert on_disk()
    stage.parties["h1"].close()
    rotated = replace(stage.study, federation=replace(stage.roster, key_epoch=2))
    # Held open, or the garbage collector could close the store and remove its log while that is being read.
    with closing(KeyHolder(stage.identities["h1"], rotated, KeyStore(stage.path("h1")), stage.send)) as holder:
        assert not holder.ready
        assert not on_disk()


def test_a_holder_that_lost_its_store_cannot_replace_the_key():
    stage = Stage()
    before = stage.keys("h2")
    stage.restart("h1")
    stage.parties["h1"].tick()
    with pytest.raises(RefusalError, match="h1 has dealt anew"):
        stage.pump(["h2"])
    assert stage.keys("h2") == before
