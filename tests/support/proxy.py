"""A real tinyproxy on loopback, which wants a password and tunnels to one port."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from coxveil.operator.serving.local_broker import free_ports, listening
from tests.support.broker_federation import wait_until

USER, PASSWORD = "hospital", "kept-out-of-logs"


class Tinyproxy:
    def __init__(self, folder: Path, allowed_port: int) -> None:
        if shutil.which("tinyproxy") is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)("Install tinyproxy: apt-get install tinyproxy-bin")
        (self.port,) = free_ports(1)
        self.url = f"http://{USER}:{PASSWORD}@127.0.0.1:{self.port}"
        self.log_path, self._settings = folder / "tinyproxy.log", folder / "tinyproxy.conf"
        self._settings.write_text(
            f"Listen 127.0.0.1\nPort {self.port}\nBasicAuth {USER} {PASSWORD}\nConnectPort {allowed_port}\n"
            "MaxClients 100\nTimeout 600\nLogLevel Connect\n"
        )

    def __enter__(self) -> "Tinyproxy":
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()

    def start(self) -> None:
        with self.log_path.open("ab") as log:
            self._process = subprocess.Popen(["tinyproxy", "-d", "-c", self._settings], stdout=log, stderr=log)
        wait_until(lambda: listening(self.port), self.log_path.read_text)

    def kill(self) -> None:
        self._process.kill()
        self._process.wait()


def use_proxy(monkeypatch: pytest.MonkeyPatch, url: str, exempt: str = "") -> None:
    for name in ("https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HTTPS_PROXY", url)
    monkeypatch.setenv("NO_PROXY", exempt)
