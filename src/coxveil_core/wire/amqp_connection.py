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
from coxveil_core.wire.amqp_faults import explain
from coxveil_core.wire.amqp_session import Delivery, Endpoint, Session, Subscribe
from coxveil_core.wire.amqp_tunnel import dig
from coxveil_core.wire.proxy import ProxyError
from coxveil_core.wire.transport import TransportError

_log = logging.getLogger(__name__)
# A command reports a fault once, as its error. Only a process that sets up logging gets these lines.
_log.addHandler(logging.NullHandler())
# pika logs a traceback at every failed attempt. `explain` says the same in one line.
logging.getLogger("pika").setLevel(logging.CRITICAL)

_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0
_UNCONFIRMED_BYTES = 64 * 2**20
_PATIENCE_SECONDS = 10.0
_OPENING_SECONDS = 25.0
_GOODBYE_SECONDS = 2.0
_MOST_DOUBLINGS = 6
_loop_lock = threading.Lock()


@cache
def _io_loop() -> asyncio.AbstractEventLoop:
    """One thread serves all of a process's connections. Nothing slow runs on it, or heartbeats would lapse."""
    loop = asyncio.SelectorEventLoop()  # Windows' default has no `add_reader`, which pika needs
    threading.Thread(target=loop.run_forever, name="amqp", daemon=True).start()
    return loop


class Connection:
    """`deliver` and `on_open` are called on the I/O loop, and must only hand work over."""

    def __init__(
        self,
        endpoint: Endpoint,
        subscribe: Subscribe,
        deliver: Callable[[Delivery], None],
        on_open: Callable[[Session], None] = lambda _: None,
        *,
        expects_traffic: bool = False,
    ) -> None:
        """Heartbeats show that a node lives, but not that it still serves a queue whose leader has died.

        So with `expects_traffic`, a connection that falls silent is made anew, at the next node.
        """
        self.endpoint = endpoint
        self.fault = f"The broker at {endpoint.place} has not answered yet."
        self.attempted = threading.Event()
        self._subscribe, self._deliver, self._on_open = subscribe, deliver, on_open
        self._labels = {"party": endpoint.party.name, "study_id": endpoint.roster.id}
        self._session: Session | None = None
        self._closing = asyncio.Event()
        self._closed = threading.Event()
        self._started = False
        self._failures = self._silences = 0
        self._expects_traffic = expects_traffic
        with _loop_lock:
            self._loop = _io_loop()

    def start(self) -> None:
        self._started = True
        self._task = asyncio.run_coroutine_threadsafe(self._keep_open(), self._loop)

    @property
    def connected(self) -> bool:
        return self._session is not None and self._session.alive

    @property
    def _patience(self) -> float:
        return self.endpoint.patience * self.endpoint.roster.pace * 2.0 ** min(self._silences, _MOST_DOUBLINGS)

    @property
    def running(self) -> bool:
        return self._started and not self._closed.is_set()

    def send(self, address: str, data: bytes) -> None:
        """Returns before the broker's confirm. What was in flight when a connection broke is not sent again."""
        if address not in self.endpoint.addresses:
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

    def confirmed(self, timeout: float) -> bool:
        """Wait until the broker has stored all that was sent on the present connection."""
        done = threading.Event()
        if self._session is not None:
            self._loop.call_soon_threadsafe(self._session.when_confirmed, done.set)
        return done.wait(timeout)

    def redial(self) -> None:
        """For a new `endpoint` to count at once."""
        if (session := self._session) is not None:
            self._loop.call_soon_threadsafe(session.when_confirmed, session.end)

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
                started, session = time.monotonic(), self._session
                await self._dial_in_turn(closing)
                lasted = self._session is not session and time.monotonic() - started > _LONGEST_PAUSE
                pause = _FIRST_PAUSE if lasted else min(2 * pause, _LONGEST_PAUSE)
                # Jitter keeps a whole study from redialling a restarted broker at one instant.
                await asyncio.wait([closing], timeout=pause * self.endpoint.roster.pace * random.uniform(0.5, 1))
        finally:
            self._closed.set()
            self.attempted.set()

    async def _dial_in_turn(self, closing: "asyncio.Future[Any]") -> None:
        """Try each node until one admits the party, and stay there. A node that fails goes to the back of the line."""
        endpoint, session, faults = self.endpoint, self._session, []
        for _ in (nodes := endpoint.nodes):
            faults.append(await self._dial(nodes[self._failures % len(nodes)], closing))
            if closing.done() or endpoint.tls is not self.endpoint.tls:
                return
            self._failures += 1
            if self._session is not session:
                del faults[:-1]
                break
        self._report(" ".join(faults))

    async def _dial(self, endpoint: Endpoint, closing: "asyncio.Future[Any]") -> str:
        """Returns why the connection failed or ended, or nothing if it was closed."""
        tunnel = None
        if endpoint.proxy is not None:
            digging = asyncio.ensure_future(dig(endpoint.proxy, endpoint.host, endpoint.port))
            await asyncio.wait([digging, closing], return_when=asyncio.FIRST_COMPLETED)
            if digging.cancel():
                return ""
            try:
                tunnel = digging.result()
            except ProxyError as error:
                return str(error)
        refused = self._session is not None and self._session.refused
        return await self._hold(Session(endpoint, self._subscribe, self._deliver, tunnel, refused), endpoint, closing)

    async def _hold(self, session: Session, endpoint: Endpoint, closing: "asyncio.Future[Any]") -> str:
        outcomes: list[asyncio.Future[Any]] = [session.opened, session.lost, closing]
        await asyncio.wait(outcomes, timeout=_OPENING_SECONDS, return_when=asyncio.FIRST_COMPLETED)
        if not any(outcome.done() for outcome in outcomes):
            session.end(TimeoutError("it did not open this party's queue"))
            await session.lost
        elif session.opened.done():
            self._session = session
            self.fault = f"The connection to the broker at {endpoint.place} broke."
            _log.info("Connected to the broker at %s.", endpoint.place, extra=self._labels)
            self._on_open(session)
            self.attempted.set()
            if endpoint.tls is not self.endpoint.tls:  # it was replaced while this session opened
                session.end()
            if await self._falls_silent(session, closing):
                session.end()
                await session.lost
                return f"The broker at {endpoint.place} fell silent. Check that it and the other parties run."
        if closing.done():
            session.when_confirmed(session.end)
            await asyncio.wait([session.lost], timeout=_GOODBYE_SECONDS)
            session.end()
            return ""
        return explain(session.lost.result(), endpoint)

    async def _falls_silent(self, session: Session, closing: "asyncio.Future[Any]") -> bool:
        """False if it ends first. Each silence in a row doubles the patience, for a slow line or an absent peer."""
        opened = time.monotonic()
        while not (session.lost.done() or closing.done()):
            if time.monotonic() - session.idle_seconds - opened > self._patience:
                self._silences = 0  # traffic has flowed for a while
            left = self._patience - session.idle_seconds if self._expects_traffic else None
            if left is not None and left <= 0:
                self._silences += 1
                return True
            await asyncio.wait([session.lost, closing], timeout=left, return_when=asyncio.FIRST_COMPLETED)
        self._silences = 0
        return False

    def _report(self, fault: str) -> None:
        if fault != self.fault:
            _log.warning(fault, extra=self._labels)
        self.fault = fault
        self.attempted.set()
