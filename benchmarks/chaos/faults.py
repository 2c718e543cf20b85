"""The faults. Each strikes, lasts a moment and is mended, while others may be under way."""

import random
import resource
import shutil
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path

from benchmarks.relay import Relay
from tests.support.broker_cluster import Cluster
from tests.support.broker_federation import Deployment


class Faults:
    def __init__(self, deployment: Deployment, seed: int, cleanup: ExitStack) -> None:
        """Call this before the deployment starts."""
        self._deployment, self._rng, self.counts = deployment, random.Random(seed), Counter[str]()
        self._relays: dict[str, list[Relay]] = {}
        for name, service in deployment.services.items():
            ports = self._rng.sample(deployment.ports, len(deployment.ports))  # which spreads parties over the nodes
            self._relays[name] = [cleanup.enter_context(closing(Relay(port))) for port in ports]
            service.environment |= {
                "COXVEIL_BROKER": ",".join(relay.address for relay in self._relays[name]),
                "PYTHONPATH": str(Path(__file__).with_name("meddling")),
                "CHAOS_SEED": str(seed),
            }
        self._cramped = deployment.study.roster.sites[0]
        self._own_disk = cleanup.enter_context(_small_disk(deployment.home(self._cramped).state))

    def strike_until(self, done: threading.Event) -> None:
        """Every kind of fault comes once in each pass, in a shuffled order, and the first pass is always finished."""
        roster = self._deployment.study.roster
        while not done.is_set():
            kinds = {
                "site killed": self._killed(self._rng.choice(roster.sites)),
                "key holder killed": self._killed(self._rng.choice(roster.holders)),
                "two key holders killed": self._killed(*self._rng.sample(roster.holders, 2)),
                "aggregator killed": self._killed(roster.aggregator),
                "broker node killed": self._broker_killed(),
                "connections cut": self._cut(self._rng.sample(sorted(self._relays), 3)),
                "disk full": self._disk_full(),
            }
            for kind in self._rng.sample(sorted(kinds), len(kinds)):
                if done.is_set() and len(self.counts) == len(kinds):
                    return
                time.sleep(self._rng.uniform(3, 9))
                with kinds[kind]:
                    self.counts[kind] += 1
                    time.sleep(self._rng.uniform(0.5, 3))

    @contextmanager
    def _killed(self, *names: str) -> Iterator[None]:
        for name in names:
            self._deployment.services[name].kill()
        yield
        for name in names:
            self._deployment.services[name].start()

    @contextmanager
    def _broker_killed(self) -> Iterator[None]:
        broker = self._deployment.broker
        (self._rng.choice(broker.nodes) if isinstance(broker, Cluster) else broker).kill()
        yield
        broker.start()

    @contextmanager
    def _cut(self, names: list[str]) -> Iterator[None]:
        for name in names:
            for relay in self._relays[name]:
                relay.cut()
        yield

    @contextmanager
    def _disk_full(self) -> Iterator[None]:
        service, filler = (
            self._deployment.services[self._cramped],
            self._deployment.home(self._cramped).state / "filler",
        )
        while not service.ready:  # a site that cannot start at all is no fault of its own making
            time.sleep(0.2)
        assert service.process is not None
        if self._own_disk:
            with suppress(OSError), filler.open("wb", buffering=0) as file:
                while file.write(bytes(2**20)):
                    pass
        # SQLite reuses room that its files already have, which a limit on their size takes away too.
        _, ceiling = resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (2**19, ceiling))
        yield
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (ceiling, ceiling))
        filler.unlink(missing_ok=True)


@contextmanager
def _small_disk(folder: Path) -> Iterator[bool]:
    """Move a folder on to a file system of its own, where this user may mount one."""
    files = {path.name: path.read_bytes() for path in folder.iterdir()}
    mount = ["mount", "-t", "tmpfs", "-o", "size=64m", "chaos", str(folder)]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        yield False
        return
    try:
        for name, content in files.items():
            (folder / name).write_bytes(content)
        yield True
    finally:
        subprocess.run(["umount", "--lazy", str(folder)], check=True)
