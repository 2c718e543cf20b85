"""`coxveil dev up`, with the key holders inside the sites' processes."""

import os
import subprocess
import sys
from contextlib import closing

import pytest

from coxveil.operator.enrolment.development import DevelopmentFederation, Settings
from coxveil.operator.serving.local_broker import free_ports, listening
from tests.support.broker import installed_rabbitmq
from tests.support.broker_federation import PATIENCE_SECONDS

pytestmark = pytest.mark.broker


def test_it_runs_everything_until_told_to_stop(rabbitmq, tmp_path):
    if (server := installed_rabbitmq()) is None:
        pytest.skip("`dev up` needs an installed RabbitMQ, not a Docker image.")
    federation, (port,) = DevelopmentFederation(tmp_path), free_ports(1)
    federation.create(Settings(broker=f"localhost:{port}", sites_hold_keys=True))
    command = [sys.executable, "-m", "coxveil", "dev", "up", tmp_path]
    with subprocess.Popen(command, env=os.environ | {"COXVEIL_RABBITMQ": str(server)}, stdout=subprocess.PIPE) as up:
        try:
            assert up.stdout.readline().startswith(b"Ready")
            with closing(federation.home("analyst").analyst()) as analyst:
                parties = analyst.status(PATIENCE_SECONDS)
        finally:
            up.terminate()
    assert [(party.online, party.trouble) for party in parties] == [(True, "")] * 7
    assert (up.returncode, listening(port)) == (0, False)
    logs = [(tmp_path / "run" / f"{name}.log").read_text() for name in federation.processes()]
    assert ["Stopped." in log for log in logs] == [True] * 4
