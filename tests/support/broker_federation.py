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

from coxveil.enrolment.development import ANALYST, DevelopmentFederation, Plan
from coxveil.serving.local_broker import free_ports
from coxveil.serving.local_service import LocalService
from tests.support.broker import MISSING, find_broker

if TYPE_CHECKING:
    from coxveil.analyst import Analyst

PATIENCE_SECONDS = 120.0


def wait_until(condition: Callable[[], object], failure: Callable[[], str] = lambda: "It never happened.") -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(failure())
        time.sleep(0.05)


class Deployment(DevelopmentFederation):
    """`plan` holds fields of `Plan`. Nothing runs until it is started."""

    def __init__(self, path: Path, **plan: Any) -> None:
        super().__init__(path)
        if (make_broker := find_broker()) is None:
            raise RuntimeError(MISSING)
        (port,) = free_ports(1)
        self.plan = Plan(**{"broker": f"127.0.0.1:{port}"} | plan)
        self.create(self.plan)
        self.analyst_home = self.home(ANALYST).path
        self.broker = make_broker(self.coordinator.broker_folder, self.path / "run" / "broker", port)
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
            name: LocalService(arguments, self.path / "run" / f"{name}.log")
            for name, arguments in self.processes().items()
        }

    def _ready(self, service: LocalService) -> bool:
        if not all(each.running for each in self.services.values()):
            raise RuntimeError(f"A service has exited.\n{self.logs()}")
        return service.ready
