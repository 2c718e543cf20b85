import threading
from contextlib import ExitStack

import pytest

from coxveil_core.crypto.identity import Identity
from coxveil_core.wire import turns

SITE, HOLDER = Identity("a", "site").card, Identity("k", "keyholder").card


def started(card):
    """An event that is set once the party has had its turn."""
    served = threading.Event()

    def work():
        with turns.turn(card):
            served.set()

    threading.Thread(target=work, daemon=True).start()
    return served


@pytest.fixture
def busy(monkeypatch):
    monkeypatch.setattr(turns, "_turns", threading.Semaphore(1))
    monkeypatch.setattr(turns, "_LONGEST_WAIT_SECONDS", 60)
    with ExitStack() as taken:
        taken.enter_context(turns.turn(SITE))
        yield taken


def test_a_site_waits_for_a_turn_and_a_key_holder_does_not(busy):
    site = started(SITE)
    assert started(HOLDER).wait(30)
    assert not site.wait(0.1)
    busy.close()
    assert site.wait(30)


def test_once_a_computation_has_lasted_long_no_site_waits_for_it(busy, monkeypatch):
    monkeypatch.setattr(turns, "_last_taken", turns._last_taken - 60)
    assert all(site.wait(30) for site in [started(SITE) for _ in range(5)])
    assert not turns._turns.acquire(blocking=False)
