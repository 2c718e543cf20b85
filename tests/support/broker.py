"""Finds a RabbitMQ for tests and benchmarks: an installed one, the one in .tools, or a Docker image."""

import os
import secrets
import shutil
import subprocess
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

from coxveil.operator.serving.local_broker import LocalBroker, find_rabbitmq, server_in

BrokerFactory = Callable[[Path, Path, int], LocalBroker]
"""Takes the coordinator's broker folder, a folder for the queues, and a port."""

MISSING = "There is no RabbitMQ. Run scripts/ensure-rabbitmq, or name one in COXVEIL_RABBITMQ."
_TOOLS = Path(__file__).parents[2] / ".tools" / "rabbitmq"
_IMAGE = "rabbitmq:4"


def installed_rabbitmq() -> Path | None:
    return find_rabbitmq() or server_in(_TOOLS)


@cache
def find_broker() -> BrokerFactory | None:
    if image := os.environ.get("COXVEIL_RABBITMQ_IMAGE"):
        return partial(DockerBroker, image)
    if server := installed_rabbitmq():
        return partial(LocalBroker, server)
    if shutil.which("docker") and _docker("image", "inspect", _IMAGE).returncode == 0:
        return partial(DockerBroker, _IMAGE)
    return None


class DockerBroker(LocalBroker):
    """The same programs, run in an idle container that shares the host's loopback and the broker's folders."""

    def __init__(self, image: str, files: Path, folder: Path, port: int) -> None:
        super().__init__(Path("rabbitmq-server"), files, folder, port)
        self._image, self._container = image, ""

    def stop(self) -> None:
        if self.running:
            self.run("rabbitmqctl", "stop_app")
        self.kill()

    def kill(self) -> None:
        if self._container:
            _docker("rm", "--force", "--volumes", self._container)
            self._container = ""
        super().kill()
        self._end_epmd()

    def _command(self, *command: str) -> list[str]:
        if not self._container:
            self._container = f"coxveil-test-broker-{secrets.token_hex(4)}"
            _docker(
                *("run", "--detach", "--name", self._container, "--network", "host", "--entrypoint", "sleep"),
                *("--user", f"{os.getuid()}:{os.getgid()}", "--workdir", str(self.folder)),
                *(f"--volume={folder}:{folder}" for folder in (self.files, self.folder)),
                *(f"--env={name}={value}" for name, value in self._settings.items()),
                *(self._image, "infinity"),
            ).check_returncode()
        return ["docker", "exec", self._container, *command]

    def _environment(self) -> dict[str, str]:
        return dict(os.environ)


def _docker(*arguments: str) -> "subprocess.CompletedProcess[bytes]":
    return subprocess.run(["docker", *arguments], capture_output=True)
