"""A RabbitMQ of one's own, on loopback, for a development federation."""

import os
import secrets
import shlex
import shutil
import signal
import socket
import subprocess
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from coxveil.operator.enrolment.broker_files import configuration
from coxveil.party.files import write_public
from coxveil_core.errors import InputError
from coxveil_core.wire.amqp import BrokerError

_START_SECONDS = 120.0
_STOP_SECONDS = 30.0


def find_rabbitmq() -> Path | None:
    """$COXVEIL_RABBITMQ names a rabbitmq-server script, or a prefix that holds one, such as a conda environment."""
    if named := os.environ.get("COXVEIL_RABBITMQ"):
        if (server := server_in(Path(named))) is None:
            raise InputError(f"COXVEIL_RABBITMQ is {named}, which holds no rabbitmq-server. Correct or unset it.")
        return server
    on_path = shutil.which("rabbitmq-server")
    # Debian's and Fedora's scripts on PATH switch to the system's user, and drop the environment.
    if on_path and Path(on_path).parent.resolve() not in (Path("/usr/sbin"), Path("/usr/bin")):
        return Path(on_path)
    return server_in(Path("/usr/lib/rabbitmq"))


def server_in(place: Path) -> Path | None:
    candidates = [place, *(place / folder / "rabbitmq-server" for folder in ("lib/rabbitmq/sbin", "sbin", "bin", "."))]
    return next((candidate.absolute() for candidate in candidates if candidate.is_file()), None)


def free_ports(count: int) -> list[int]:
    """They lie below the range that outgoing connections use, so they stay free while a listener restarts."""
    ports: list[int] = []
    with ExitStack() as held:
        while len(ports) < count:
            probe = held.enter_context(socket.socket())
            with suppress(OSError):
                probe.bind(("127.0.0.1", 12000 + secrets.randbelow(18000)))
                ports.append(probe.getsockname()[1])
    return ports


def listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class LocalBroker:
    """`files` is a coordinator's broker folder. Queues are kept in `folder`, and survive a restart."""

    def __init__(self, server: Path, files: Path, folder: Path, port: int) -> None:
        self.files, self.folder, self.port = files.absolute(), folder.absolute(), port
        self.log_path = self.folder / "broker.log"
        self._server = server
        self._broker: subprocess.Popen[bytes] | None = None
        self._epmd: subprocess.Popen[bytes] | None = None
        self._epmd_port, distribution_port = free_ports(2)
        self._settings = {
            "HOME": str(self.folder),
            "LANG": "C.UTF-8",
            "ERL_EPMD_ADDRESS": "127.0.0.1",
            "ERL_EPMD_PORT": str(self._epmd_port),
            "RABBITMQ_NODENAME": "coxveil@localhost",
            "RABBITMQ_DIST_PORT": str(distribution_port),
            "RABBITMQ_CONF_ENV_FILE": os.devnull,
            "RABBITMQ_CONFIG_FILE": str(self.folder / "rabbitmq.conf"),
            "RABBITMQ_ADVANCED_CONFIG_FILE": str(self.folder / "advanced.config"),
            "RABBITMQ_ENABLED_PLUGINS_FILE": str(self.folder / "enabled_plugins"),
            "RABBITMQ_MNESIA_BASE": str(self.folder / "data"),
            "RABBITMQ_LOG_BASE": str(self.folder),
            "RABBITMQ_LOGS": "-",
            # Erlang's schedulers would otherwise spin while idle, on cores that the parties need.
            "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "+sbwt none +sbwtdcpu none +sbwtdio none",
            "RABBITMQ_CTL_ERL_ARGS": "+sbwt none -kernel inet_dist_use_interface {127,0,0,1}",
        }

    @property
    def running(self) -> bool:
        return self._broker is not None and self._broker.poll() is None

    def start(self) -> None:
        if listening(self.port):
            raise BrokerError(
                f"Port {self.port} is in use. Stop what holds it, or give the federation another --broker."
            )
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_public(self.folder / "rabbitmq.conf", self._configuration())
        write_public(self.folder / "enabled_plugins", "[rabbitmq_auth_mechanism_ssl].\n")
        if self._epmd is None:
            # Erlang would start its name server as a daemon, which nothing would ever stop.
            self._epmd = self._spawn("epmd")
            self._await_port(self._epmd, self._epmd_port)
        self._broker = self._spawn(str(self._server))
        self._await_port(self._broker, self.port)

    def stop(self) -> None:
        """Shut down in good order."""
        if self._broker is not None and self.running:
            self._broker.terminate()
            with suppress(subprocess.TimeoutExpired):
                self._broker.wait(_STOP_SECONDS)
        self.kill()

    def kill(self) -> None:
        _kill_group(self._broker)
        self._broker = None
        deadline = time.monotonic() + _STOP_SECONDS
        # The script dies before the Erlang machine that it started.
        while self._epmd is not None and listening(self.port) and time.monotonic() < deadline:
            time.sleep(0.02)

    def close(self) -> None:
        self.kill()
        self._end_epmd()

    def run(self, *command: str) -> str:
        """Run a command that finds this broker's rabbitmqctl on its PATH."""
        done = subprocess.run(
            self._command(*command), env=self._environment(), cwd=self.folder, capture_output=True, text=True
        )
        if done.returncode:
            raise BrokerError(f"`{' '.join(command)}` failed: {done.stderr.strip() or done.stdout.strip()}")
        return done.stdout

    @property
    def apply_command(self) -> str:
        """What `apply` does, for a coordinator's --apply-with."""
        settings = (f"{name}={value}" for name, value in self._environment().items())
        return shlex.join(["env", *settings, *self._command("sh", str(self.files / "apply.sh"))])

    def apply(self) -> None:
        self.run("sh", str(self.files / "apply.sh"))

    def _configuration(self) -> str:
        return configuration(self.files, f"127.0.0.1:{self.port}") + "distribution.listener.interface = 127.0.0.1\n"

    def _command(self, *command: str) -> list[str]:
        return list(command)

    def _environment(self) -> dict[str, str]:
        # A conda environment keeps Erlang in its own bin, above the scripts.
        prefixes = [parent / "bin" for parent in self._server.resolve().parents if (parent / "conda-meta").is_dir()]
        folders = [*map(str, [self._server.parent, *prefixes]), os.environ.get("PATH", os.defpath)]
        return self._settings | {"PATH": os.pathsep.join(folders)}

    def _end_epmd(self) -> None:
        _kill_group(self._epmd)
        self._epmd = None

    def _spawn(self, program: str) -> "subprocess.Popen[bytes]":
        with self.log_path.open("ab") as log:
            return subprocess.Popen(
                self._command(program),
                env=self._environment(),
                cwd=self.folder,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _await_port(self, process: "subprocess.Popen[bytes]", port: int) -> None:
        deadline = time.monotonic() + _START_SECONDS
        while not listening(port):
            if process.poll() is not None or time.monotonic() > deadline:
                self.close()
                raise BrokerError(f"RabbitMQ did not start. See {self.log_path}.")
            time.sleep(0.05)


def _kill_group(process: "subprocess.Popen[bytes] | None") -> None:
    if process is not None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
