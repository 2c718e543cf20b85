"""One `coxveil serve` process: a service and a link for every study of every home."""

import logging
import os
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from importlib import import_module
from typing import NoReturn

from prometheus_client import CollectorRegistry
from prometheus_client.metrics_core import Metric

from coxveil.operator.serving.host import Host
from coxveil.operator.serving.probes import Probes
from coxveil.operator.serving.served import Served
from coxveil.party.address import Address
from coxveil.party.home import Home
from coxveil_core.monitoring import Merged, Scraped, gauge, labels_of
from coxveil_core.wire.party import Party
from coxveil_core.wire.turns import share_heaps

_log = logging.getLogger(__name__)
_STOP_SECONDS = 5.0  # inside Docker's ten
_POLLS_A_SECOND = 25


class Process:
    def __init__(self, homes: Sequence[Home]) -> None:
        self._homes = homes
        self._hosts: list[Host] = []
        self._started = False
        self._measured: list[Party] = []
        self._collector = Merged([self])

    @property
    def _running(self) -> list[Served]:
        return [served for host in self._hosts for served in host.served]

    def run(self, listen: Address) -> NoReturn:
        """Serve until SIGTERM or SIGINT."""
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, _exit_once)
        # The I/O thread gives up the interpreter at every TLS record, and must not wait 5 ms to get it back.
        sys.setswitchinterval(0.0005)
        share_heaps()
        registry = CollectorRegistry()
        with ExitStack() as resources:
            # Listening first keeps the process healthy while it reads a large file.
            probes = Probes(listen, registry, self._unhealthy, self._unready)
            resources.callback(probes.close)
            shared = resources.enter_context(ExitStack())
            resources.callback(self._stop)
            for home in self._homes:
                self._hosts.append(host := shared.enter_context(closing(Host(home))))
                host.open()
            self._measure()
            registry.register(Scraped(self._scrape))
            for running in self._running:
                running.start()
            self._started = True
            _log.info("Started.", extra={"listen": str(probes.address)})
            while True:
                # Not signal.pause(): another thread may be the one that the signal wakes.
                time.sleep(max(0.2, len(self._hosts) / _POLLS_A_SECOND))
                for host in self._hosts:
                    host.poll()
                self._measure()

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
        yield gauge(
            "coxveil_ready",
            "1 unless something at the party stops it from serving a job. /readyz says what.",
            ((labels, running.service.ready) for labels, running in labelled),
        )

    def _scrape(self) -> Iterator[Metric]:
        self._measure()
        yield from self._collector.collect()

    def _measure(self) -> None:
        """A role's collector is tied to its services, which are replaced as the study and the policy change."""
        services = [running.service for running in self._running]
        if services != self._measured:
            by_role: dict[str, list[Party]] = {}
            for service in services:
                by_role.setdefault(service.identity.role, []).append(service)
            made = [import_module(f"coxveil_{role}.metrics").collector(group) for role, group in by_role.items()]
            self._measured, self._collector = services, Merged([self, *made])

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
