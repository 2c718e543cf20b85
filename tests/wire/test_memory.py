import pytest

from coxveil_core.wire.memory import MemoryNetwork
from tests.support.stage import Cast


@pytest.mark.timeout(60)
def test_a_wait_whose_time_is_up_always_returns():
    # With Python 3.10's SimpleQueue, about one such wait in some thousands never ends.
    roster = Cast().roster
    for _ in range(10_000):
        network = MemoryNetwork(roster)
        assert all(network.mailbox(name).receive(0) is None for name in roster.cards)
