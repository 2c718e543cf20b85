import threading
import time
from types import SimpleNamespace

from coxveil_core.crypto.identity import Identity
from coxveil_core.wire.turns import Turns

SITE, HOLDER = Identity("a", "site").card, Identity("k", "keyholder").card
PATIENCE = 600


def started(turns, card):
    """An event that is set once the party has had its turn, and has given it up."""
    served = threading.Event()

    def work():
        with turns.take(card):
            pass
        served.set()

    threading.Thread(target=work, daemon=True).start()
    return served


def test_a_site_waits_for_a_turn_and_a_key_holder_does_not():
    turns = Turns(1, PATIENCE)
    with turns.take(SITE):
        site = started(turns, SITE)
        assert started(turns, HOLDER).wait(30)
        assert not site.wait(0.1)
    assert site.wait(30)


def test_once_a_computation_has_lasted_long_no_site_waits_for_it_and_no_turn_is_added(monkeypatch):
    turns = Turns(1, PATIENCE)
    with turns.take(SITE):
        with monkeypatch.context() as later:
            later.setattr(
                "coxveil_core.wire.turns.time", SimpleNamespace(monotonic=lambda: time.monotonic() + PATIENCE)
            )
            assert all(site.wait(30) for site in [started(turns, SITE) for _ in range(5)])
        waiting = started(turns, SITE)
        assert not waiting.wait(0.1)
    assert waiting.wait(30)
