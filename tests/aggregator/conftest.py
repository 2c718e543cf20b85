import pytest

from coxveil_aggregator import run
from coxveil_core.wire import memory
from tests.support.network import Federation


@pytest.fixture
def start(tmp_path, monkeypatch):
    monkeypatch.setattr(run, "_FIRST_RETRY_SECONDS", 0.2)
    monkeypatch.setattr(memory, "TICK_SECONDS", 0.05)
    started = []
    yield lambda **settings: started.append(Federation(tmp_path, **settings)) or started[0]
    started[0].network.close()
    started[0].sockets["hub"].service.close()
