"""A party's connection to the broker, redialled whenever it breaks, and usable from any thread."""

import asyncio
import logging
import random
import threading
import time
from collections.abc import Callable
from functools import cache
from typing import Any

from coxveil_core import limits
from coxveil_core.wire import topology
from coxveil_core.wire.amqp_faults import explain
from coxveil_core.wire.amqp_session import Delivery, Endpoint, Session, Subscribe
from coxveil_core.wire.transport import TransportError

_log = logging.getLogger(__name__)
# A command reports a fault once, as its error. Only a process that sets up logging gets these lines.
_log.addHandler(logging.NullHandler())
# pika logs a traceback at every failed attempt. `explain` says the same in one line.
logging.getLogger("pika").setLevel(logging.CRITICAL)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_UNCONFIRMED_BYTES = 64 * 2**20
_PATIENCE_SECONDS = 10.0
_GOODBYE_SECONDS = 2.0
_loop_lock = threading.Lock()


@cache
def _io_loop() -> asyncio.AbstractEventLoop:
    """One thread serves all of a process's connections. Nothing slow runs on it, or heartbeats would lapse."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="amqp", daemon=True).start()
    return loop


class Connection:
    """`deliver` and `on_open` are called on the I/O loop, and must only hand work over."""

    def __init__(
        self,
        endpoint: Endpoint,
        subscribe: Subscribe,
        deliver: Callable[[Delivery], None],
        on_open: Callable[[], None] = lambda: None,
    ) -> None:
        self.endpoint = endpoint
        self.fault = f"The broker at {endpoint.host}:{endpoint.port} has not answered yet."
        self.attempted = threading.Event()
        self._subscribe, self._deliver, self._on_open = subscribe, deliver, on_open
        self._addresses = topology.destinations(endpoint.roster, endpoint.party.role).keys()
        self._labels = {"party": endpoint.party.name, "study_id": endpoint.roster.id}
        self._session: Session | None = None
        self._closing = asyncio.Event()
        self._closed = threading.Event()
        self._started = False
        with _loop_lock:
            self._loop = _io_loop()

    def start(self) -> None:
        self._started = True
        self._task = asyncio.run_coroutine_threadsafe(self._keep_open(), self._loop)

    @property
    def connected(self) -> bool:
        return self._session is not None and self._session.alive

    @property
    def running(self) -> bool:
        return self._started and not self._closed.is_set()

    def send(self, address: str, data: bytes) -> None:
        """Returns before the broker's confirm. What was in flight when a connection broke is not sent again."""
        if address not in self._addresses:
            raise ValueError(f"{self.endpoint.party.name} has no route to {address}")
        if len(data) > limits.MESSAGE_BYTES:
            raise ValueError(f"a message of {len(data)} bytes is over the limit of {limits.MESSAGE_BYTES}")
        session, deadline = self._session, time.monotonic() + _PATIENCE_SECONDS
        while session and session.alive and session.unconfirmed_bytes > _UNCONFIRMED_BYTES:
            if time.monotonic() > deadline:
                raise TransportError("The broker is not taking messages. It may be short of disk or memory.")
            time.sleep(0.01)
        if session is None or not session.alive:
            raise TransportError(self.fault)
        self._loop.call_soon_threadsafe(session.publish, address, data)

    def acknowledge(self, delivery: Delivery) -> None:
        self._loop.call_soon_threadsafe(delivery.session.acknowledge, delivery.tag)

    def reject(self, delivery: Delivery, *, requeue: bool) -> None:
        self._loop.call_soon_threadsafe(delivery.session.reject, delivery.tag, requeue)

    def close(self) -> None:
        """Waits briefly for the confirms of what was sent."""
        if self.running:
            self._loop.call_soon_threadsafe(self._closing.set)
            self._closed.wait(2 * _GOODBYE_SECONDS)

    async def _keep_open(self) -> None:
        closing = asyncio.ensure_future(self._closing.wait())
        pause = _FIRST_PAUSE
        try:
            while not closing.done():
                started = time.monotonic()
                await self._hold(Session(self.endpoint, self._subscribe, self._deliver), closing)
                pause = _FIRST_PAUSE if time.monotonic() - started > _LONGEST_PAUSE else min(2 * pause, _LONGEST_PAUSE)
                # Jitter keeps a whole study from redialling a restarted broker at one instant.
                await asyncio.wait([closing], timeout=pause * random.uniform(0.5, 1))
        finally:
            self._closed.set()
            self.attempted.set()

    async def _hold(self, session: Session, closing: "asyncio.Future[Any]") -> None:
        outcomes: list[asyncio.Future[Any]] = [session.opened, session.lost, closing]
        await asyncio.wait(outcomes, return_when=asyncio.FIRST_COMPLETED)
        if session.opened.done():
            self._session = session
            self.fault = f"The connection to the broker at {self.endpoint.host}:{self.endpoint.port} broke."
            _log.info("Connected to the broker.", extra=self._labels)
            self._on_open()
            self.attempted.set()
            await asyncio.wait([session.lost, closing], return_when=asyncio.FIRST_COMPLETED)
        if closing.done():
            session.when_confirmed(session.end)
            await asyncio.wait([session.lost], timeout=_GOODBYE_SECONDS)
            session.end()
            return
        fault = explain(session.lost.result(), self.endpoint)
        if fault != self.fault:
            _log.warning(fault, extra=self._labels)
        self.fault = fault
        self.attempted.set()
