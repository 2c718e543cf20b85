"""One `coxveil serve` process: a service and a link for every study of every home."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from importlib import import_module
from typing import NoReturn

from prometheus_client import CollectorRegistry
from prometheus_client.metrics_core import Metric

from coxveil.enrolment import certificates
from coxveil.enrolment.address import Address
from coxveil.enrolment.approval import destroy_keys
from coxveil.enrolment.home import Home
from coxveil.serving.probes import Probes
from coxveil.serving.roles import builder
from coxveil_core.monitoring import Merged, gauge, labels_of
from coxveil_core.wire.amqp import Link
from coxveil_core.wire.party import Party

_log = logging.getLogger(__name__)
_STOP_SECONDS = 5.0  # inside Docker's ten


@dataclass(frozen=True)
class _Running:
    service: Party
    link: Link
    certificate_expiry: float

    @property
    def title(self) -> str:
        return f"{self.service.name} in {self.service.study.name}"


class Process:
    def __init__(self, homes: Sequence[Home]) -> None:
        self._homes = homes
        self._running: list[_Running] = []
        self._started = False

    def run(self, listen: Address) -> NoReturn:
        """Serve until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, _exit_once)
        # The I/O thread gives up the interpreter at every TLS record, and must not wait 5 ms to get it back.
        sys.setswitchinterval(0.0005)
        registry = CollectorRegistry()
        with ExitStack() as resources:
            # Listening first keeps the process healthy while it reads a large file.
            probes = Probes(listen, registry, self._unhealthy, self._unready)
            resources.callback(probes.close)
            shared = resources.enter_context(ExitStack())
            resources.callback(self._stop)
            for home in self._homes:
                self._open(home, shared)
            self._register(registry)
            for running in self._running:
                running.link.start(running.service)
            self._started = True
            _log.info("Started.", extra={"listen": str(probes.address)})
            while True:
                # Not signal.pause(): another thread may be the one that the signal wakes.
                time.sleep(0.2)

    def collect(self) -> Iterator[Metric]:
        labelled = [(labels_of(running.service), running) for running in self._running]
        yield gauge(
            "coxveil_certificate_expiry_timestamp_seconds",
            "When the party's TLS certificate expires.",
            ((labels, running.certificate_expiry) for labels, running in labelled),
        )
        yield gauge(
            "coxveil_broker_connected",
            "1 while connected to the broker.",
            ((labels, running.link.connected) for labels, running in labelled),
        )

    def _open(self, home: Home, shared: ExitStack) -> None:
        # With no study at all, `membership` raises the error that says how to join one.
        memberships = home.memberships() or [home.membership()]
        build = builder(home, shared)
        for membership in memberships:
            study = membership.study
            labels = {"party": home.identity.name, "study": study.name, "study_id": study.roster.id}
            if not membership.active:
                erased = destroy_keys(home, study)
                _log.info(
                    "Not serving this study.", extra=labels | {"status": membership.status, "keys_erased": erased}
                )
                continue
            link = Link(home.endpoint(membership))
            expiry = certificates.validity(membership.invitation.certificate)[1].timestamp()
            self._running.append(_Running(build(study, link.send), link, expiry))
            _log.info("Serving.", extra=labels | {"revision": study.roster.revision, "fingerprint": study.fingerprint})

    def _register(self, registry: CollectorRegistry) -> None:
        by_role: dict[str, list[Party]] = {}
        for running in self._running:
            by_role.setdefault(running.service.identity.role, []).append(running.service)
        collectors = [import_module(f"coxveil_{role}.metrics").collector(group) for role, group in by_role.items()]
        registry.register(Merged([self, *collectors]))

    def _unhealthy(self) -> list[str]:
        return [f"{running.title}: stopped." for running in self._running if self._started and not running.link.alive]

    def _unready(self) -> list[str]:
        if not self._started:
            return ["Starting."]
        return self._unhealthy() + [
            f"{running.title}: {running.service.trouble if running.link.connected else running.link.fault}"
            for running in self._running
            if not (running.link.connected and running.service.ready)
        ]

    def _stop(self) -> None:
        self._started = False
        deadline = time.monotonic() + _STOP_SECONDS
        for running in self._running:
            running.link.stop(0)
        if not all(running.link.stop(max(0.0, deadline - time.monotonic())) for running in self._running):
            # A store cannot be closed under a computation. All is as after a crash, which services survive.
            _log.info("Stopped in the middle of a round, which will be asked for again.")
            os._exit(0)
        for running in self._running:
            running.link.close()
            running.service.close()
        if self._running:
            _log.info("Stopped.")


def _exit_once(*_: object) -> NoReturn:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, signal.SIG_IGN)
    sys.exit(0)
