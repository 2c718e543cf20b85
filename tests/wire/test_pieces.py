"""Messages in pieces, and how large a round may be."""

from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from coxveil_core import limits
from coxveil_core.crypto.scheme import SCHEMES, Shape, ring_of
from coxveil_core.errors import RefusalError
from coxveil_core.wire import capacity
from coxveil_core.wire.pieces import Pieces, in_pieces

DATA = bytes(range(256)) * 20


@pytest.fixture
def pieces(monkeypatch):
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 3000)
    return list(in_pieces(DATA, lambda piece: piece))


def add(store, piece, sender="a"):
    return store.add(SimpleNamespace(message=piece, sender=SimpleNamespace(name=sender)))


def test_pieces_come_together_in_any_order_and_despite_repeats(pieces):
    store = Pieces()
    assert [add(store, pieces[index]) for index in (2, 0, 2, 1)] == [None, None, None, DATA]


def test_nobody_can_add_to_or_spoil_anothers_message(pieces):
    store, spoilt = Pieces(), replace(pieces[1], body=b"x")
    assert [add(store, pieces[0]), add(store, spoilt, "b"), add(store, pieces[2])] == [None] * 3
    assert add(store, pieces[1]) == DATA
    add(store, pieces[0], "b")
    with pytest.raises(RefusalError, match="do not make up"):
        add(store, pieces[2], "b")


def test_waiting_pieces_stay_within_the_limits(pieces, monkeypatch):
    monkeypatch.setattr(limits, "PIECES_BYTES", 6000)
    store = Pieces()
    for sender in "ab":
        add(store, pieces[0], sender), add(store, pieces[1], sender)
    assert (add(store, pieces[2], "b"), add(store, pieces[2], "a")) == (DATA, None)
    monkeypatch.setattr(limits, "WHOLE_MESSAGE_BYTES", 1000)
    with pytest.raises(RefusalError, match="at most 1,000 bytes"):
        add(store, pieces[0], "c")


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_sizes_that_an_analyst_counts_on_are_openfhes(scheme):
    assert capacity.POLYNOMIAL_BYTES[scheme] == ring_of(scheme).polynomial_bytes
    assert [Shape(scheme, capacity.CIPHERTEXT_VALUES + more, 1).ciphertexts for more in (0, 1)] == [1, 2]


@pytest.mark.parametrize(("sites", "room"), [(3, 340), (30, 89), (1000, 36)])
def test_more_sites_leave_each_less_room_but_never_less_than_one_message(sites, room):
    roster = SimpleNamespace(sites=range(sites), holders=range(3), threshold=2)
    assert capacity.ciphertext_room(roster, "bfv") == max(room, 38)
