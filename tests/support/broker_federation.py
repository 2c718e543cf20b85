"""A federation of real processes on a real broker, for tests, the chaos run and benchmarks.

    with Deployment(folder, epsilon=4) as deployment:
        deployment.start()
        deployment.services["abc"].kill()     # also .start(), .stop(), .get("/metrics"), .log_path
        deployment.broker.kill()              # also .start(), .stop(), .apply(), .run("rabbitmqctl", ...)

To put several parties in one process, replace entries of `services` before starting.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coxveil.operator.enrolment.development import ANALYST, DevelopmentFederation, Settings
from coxveil.operator.serving.local_broker import free_ports
from coxveil.operator.serving.local_service import LocalService
from tests.support.broker import MISSING, find_broker
from tests.support.broker_cluster import Cluster

if TYPE_CHECKING:
    from coxveil.analyst.client import Analyst

PATIENCE_SECONDS = 120.0


def wait_until(condition: Callable[[], object], failure: Callable[[], str] = lambda: "It never happened.") -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(failure())
        time.sleep(0.05)


class Deployment(DevelopmentFederation):
    """`settings` holds fields of `Settings`, and `nodes` counts the broker's. Nothing runs until it is started."""

    def __init__(self, path: Path, service: type[LocalService] = LocalService, nodes: int = 1, **settings: Any) -> None:
        super().__init__(path)
        self.make_service = service
        if (make_broker := find_broker()) is None:
            raise RuntimeError(MISSING)
        self.ports = ports = free_ports(nodes)
        self.settings = Settings(**{"broker": ",".join(f"127.0.0.1:{port}" for port in ports)} | settings)
        self.create(self.settings)
        self.analyst_home = self.home(ANALYST).path
        folders = self.coordinator.broker_folder, self.path / "run" / "broker"
        self.broker = make_broker(*folders, ports[0]) if nodes == 1 else Cluster(*folders, ports)
        self.services: dict[str, LocalService] = {}
        self._list_services()

    def __enter__(self) -> "Deployment":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def start(self) -> None:
        """Start whatever is not running, and wait until all is ready."""
        for service in self.services.values():
            service.start()
        if not self.broker.running:
            self.broker.start()
        for service in self.services.values():
            wait_until(lambda service=service: self._ready(service), self.logs)

    def close(self) -> None:
        for service in self.services.values():
            service.kill()
        self.broker.close()

    def share_processes(self) -> None:
        """Run all of a role's parties in one process, which starts sooner. `services` is then by role."""
        roster = self.study.roster
        groups = {"site": roster.sites, "keyholder": roster.holders, "aggregator": [roster.aggregator]}
        self.services = {
            role: self.make_service(
                [role, *(f"--home={self.home(name).path}" for name in names)], self.path / "run" / f"{role}.log"
            )
            for role, names in groups.items()
        }

    def adopt_amendment(self) -> None:
        """What the operators do once the coordinator has changed the study."""
        self.approve_all()
        for service in self.services.values():
            service.kill()
        self.broker.apply()
        self._list_services()
        self.start()

    @contextmanager
    def without(self, *names: str) -> Iterator[None]:
        try:
            for name in names:
                assert self.services[name].stop() == 0, self.logs()
            yield
        finally:
            self.start()

    def analyst(self, name: str = ANALYST) -> "closing[Analyst]":
        return closing(self.home(name).analyst())

    def logs(self) -> str:
        """The end of each service's log."""
        paths = [service.log_path for service in self.services.values() if service.log_path.exists()]
        return "\n".join(f"{path.stem}: {line}" for path in paths for line in path.read_text().splitlines()[-8:])

    def _list_services(self) -> None:
        self.services = {
            name: self.make_service(arguments, self.path / "run" / f"{name}.log")
            for name, arguments in self.processes().items()
        }

    def _ready(self, service: LocalService) -> bool:
        if not all(each.running for each in self.services.values()):
            raise RuntimeError(f"A service has exited.\n{self.logs()}")
        return service.ready
