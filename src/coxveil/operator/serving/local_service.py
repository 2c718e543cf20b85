"""A `coxveil serve` process started from Python, for a development federation."""

import http.client
import os
import subprocess
import sys
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from coxveil.operator.serving.local_broker import free_ports

_STOP_SECONDS = 30.0
# The caller's own home, state, broker or proxy must not leak into the federation's parties.
_OWN_SETTINGS = ("COXVEIL_HOME", "COXVEIL_STATE", "COXVEIL_BROKER", "HTTPS_PROXY", "https_proxy")


class LocalService:
    def __init__(self, arguments: Sequence[str], log_path: Path) -> None:
        self.arguments, self.log_path = list(arguments), log_path
        self.environment = {name: value for name, value in os.environ.items() if name not in _OWN_SETTINGS}
        self.process: subprocess.Popen[bytes] | None = None
        (self.port,) = free_ports(1)

    @property
    def running(self) -> bool:
        return self.process is not None and self.process.poll() is None

    @property
    def ready(self) -> bool:
        try:
            return self.get("/readyz")[0] == 200
        except (OSError, http.client.HTTPException):
            return False

    def get(self, path: str) -> tuple[int, str]:
        with closing(http.client.HTTPConnection("127.0.0.1", self.port, timeout=10)) as connection:
            connection.request("GET", path)
            response = connection.getresponse()
            return response.status, response.read().decode()

    def start(self) -> None:
        if self.running:
            return
        self.log_path.parent.mkdir(parents=True, exist_ok=True)
        self.process = self._spawn(["serve", *self.arguments, "--listen", f"127.0.0.1:{self.port}"])

    def stop(self) -> int | None:
        """Send SIGTERM, and return the exit status."""
        if self.process is None:
            return None
        self.process.terminate()
        try:
            return self.process.wait(_STOP_SECONDS)
        finally:
            self.kill()

    def kill(self) -> None:
        if self.process is not None:
            self.process.kill()
            self.process.wait()

    def _spawn(self, arguments: list[str]) -> "subprocess.Popen[bytes]":
        command = [sys.executable, "-m", "coxveil", *arguments]
        with self.log_path.open("ab") as log:
            return subprocess.Popen(command, env=self.environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
