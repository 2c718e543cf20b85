"""One connection to the broker, from its opening to its loss. All of this runs on the I/O loop."""

import asyncio
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import pika
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel
from pika.spec import Basic, BasicProperties

from coxveil_core.study.study import Card, Roster
from coxveil_core.wire import topology
from coxveil_core.wire.amqp_tunnel import TunnelServices
from coxveil_core.wire.proxy import Proxy, proxy_for
from coxveil_core.wire.revisions import SILENCE_SECONDS
from coxveil_core.wire.tls_alerts import AlertReadingSocket

_PERSISTENT = BasicProperties(delivery_mode=2)
_PREFETCH = 16
_NOTICES_RETRY_SECONDS = 30.0
_CLOSING_SECONDS = 2.0
_REFUSED_SECONDS = 10.0
_SLOW_LINE_BYTES = 50_000
"""In a second."""


@dataclass(frozen=True)
class Endpoint:
    """Where one party meets one study. `tls` holds the party's certificate and checks the broker's."""

    host: str
    port: int
    tls: ssl.SSLContext
    roster: Roster
    party: Card | topology.Coordinator
    heartbeat: int = 30
    proxy: Proxy | None = None
    fallbacks: tuple["Endpoint", ...] = ()
    """The other nodes of the same broker."""
    patience: float = SILENCE_SECONDS
    """A connection is given up if it leaves a service without messages or confirms for this long."""

    @classmethod
    def among(
        cls, nodes: Sequence[tuple[str, int]], tls: ssl.SSLContext, roster: Roster, party: Card | topology.Coordinator
    ) -> "Endpoint":
        first, *rest = (cls(host, port, tls, roster, party, proxy=proxy_for(host, port)) for host, port in nodes)
        return replace(first, fallbacks=tuple(rest))

    @property
    def nodes(self) -> tuple["Endpoint", ...]:
        return replace(self, fallbacks=()), *self.fallbacks

    @property
    def card(self) -> Card:
        assert isinstance(self.party, Card), "the coordinator reads nothing"
        return self.party

    @property
    def outbox(self) -> str:
        return topology.outbox(self.party) if isinstance(self.party, Card) else ""

    @cached_property
    def addresses(self) -> frozenset[str]:
        if isinstance(self.party, Card):
            return frozenset(topology.destinations(self.roster, self.party.role))
        return frozenset(map(topology.notices, self.roster.parties))

    @property
    def place(self) -> str:
        return f"{self.host}:{self.port}" + (f" (through the proxy at {self.proxy})" if self.proxy else "")


@dataclass(frozen=True)
class Delivery:
    session: "Session"
    tag: int
    body: bytes
    headers: dict[str, Any]


@dataclass(frozen=True)
class NoticeDelivery:
    """`settle` may be called from any thread. Until then the broker keeps the notice."""

    body: bytes
    settle: Callable[[], object]


Subscribe = Callable[[Channel], str | None]
"""Declares whatever it needs on a fresh channel, and returns the queue to consume, if any."""


class Session:
    def __init__(
        self,
        endpoint: Endpoint,
        subscribe: Subscribe,
        deliver: Callable[[Delivery], None],
        tunnel: socket.socket | None = None,
        after_refusal: bool = False,
    ) -> None:
        """A message that the broker refuses ends the session, but not at once if the one before was refused too.

        RabbitMQ 4.2 keeps the temporary queues of a dead node. Until the node is back, it refuses whatever is routed to
        one of them, although it stores that message in every other queue. To keep redialling would stall all jobs.
        So would never redialling: in 3.10, a channel that opens as a queue's leader dies may be refused for good.
        """
        self._loop = loop = asyncio.get_running_loop()
        self.opened: asyncio.Future[None] = loop.create_future()
        self.lost: asyncio.Future[BaseException] = loop.create_future()
        self.alive = True
        self.refused, self._bears_refusals_until = False, time.monotonic() + _REFUSED_SECONDS * after_refusal
        self.unconfirmed_bytes = 0
        self._outbox = endpoint.outbox
        self._subscribe, self._deliver = subscribe, deliver
        self._cause: BaseException | None = None
        self._published = self._in_hand = 0
        self._handled_at = self._oldest_since = time.monotonic()
        self._unconfirmed: dict[int, int] = {}
        self._waiting: deque[tuple[int, Callable[[], None]]] = deque()
        endpoint.tls.sslsocket_class = AlertReadingSocket
        parameters = pika.ConnectionParameters(
            host=endpoint.host,
            port=endpoint.port,
            virtual_host=topology.virtual_host(endpoint.roster),
            credentials=pika.credentials.ExternalCredentials(),
            ssl_options=pika.SSLOptions(endpoint.tls, server_hostname=endpoint.host),
            heartbeat=endpoint.heartbeat,
            socket_timeout=5,
            stack_timeout=20,
            blocked_connection_timeout=60,
            client_properties={"connection_name": endpoint.party.name},
        )
        # pika sets TCP_NODELAY itself.
        services = loop if tunnel is None else TunnelServices(loop, tunnel)
        self._connection = AsyncioConnection(parameters, self._on_open, self._on_lost, self._on_lost, services)

    @property
    def idle_seconds(self) -> float:
        """How long the broker has owed its next confirm, or else for how long the party has had no message."""
        if self._unconfirmed:
            return time.monotonic() - self._oldest_since - next(iter(self._unconfirmed.values())) / _SLOW_LINE_BYTES
        return 0.0 if self._in_hand else time.monotonic() - self._handled_at

    def follow_notices(self, queue: str, deliver: Callable[[NoticeDelivery], None]) -> None:
        """On a channel of their own, since a broker with an earlier release's definitions has no such queue."""

        def settle(channel: Channel, tag: int) -> None:
            if channel.is_open:
                channel.basic_ack(tag)

        def on_notice(channel: Channel, method: Any, _: BasicProperties, body: bytes) -> None:
            deliver(NoticeDelivery(body, lambda: self._loop.call_soon_threadsafe(settle, channel, method.delivery_tag)))

        def retry(*_: object) -> None:
            self._loop.call_later(_NOTICES_RETRY_SECONDS, self.follow_notices, queue, deliver)

        def on_channel(channel: Channel) -> None:
            channel.add_on_close_callback(retry)
            channel.basic_consume(queue, on_notice)

        if self.alive:
            self._connection.channel(on_open_callback=on_channel)

    def publish(self, address: str, data: bytes) -> None:
        if self.alive:
            self._channel.basic_publish(self._outbox, address, data, _PERSISTENT)
            self._published += 1
            if not self._unconfirmed:
                self._oldest_since = time.monotonic()
            self._unconfirmed[self._published] = len(data)
            self.unconfirmed_bytes += len(data)

    def acknowledge(self, tag: int) -> None:
        """Wait for the confirms of all that was sent so far, so that no message goes before its answer is safe."""
        self._handled()
        self.when_confirmed(lambda: self._channel.basic_ack(tag))

    def reject(self, tag: int, requeue: bool) -> None:
        self._handled()
        if self.alive:
            self._channel.basic_reject(tag, requeue=requeue)

    def when_confirmed(self, action: Callable[[], None]) -> None:
        self._waiting.append((self._published, action))
        self._release()

    def end(self, cause: BaseException | None = None) -> None:
        """The broker redelivers whatever was not acknowledged."""
        if self.alive:
            self.alive, self._cause = False, cause
            if not (self._connection.is_closing or self._connection.is_closed):
                self._connection.close()
            # A broker whose channel is stuck never confirms the closing, and still sends heartbeats.
            self._loop.call_later(_CLOSING_SECONDS, self._on_lost, None, ConnectionError("the connection was closed"))

    def _handled(self) -> None:
        self._in_hand, self._handled_at = self._in_hand - 1, time.monotonic()

    def _on_open(self, connection: pika.connection.Connection) -> None:
        connection.channel(on_open_callback=self._on_channel)

    def _on_channel(self, channel: Channel) -> None:
        # pika queues these requests, so the consumer starts only after all the others have succeeded.
        self._channel = channel
        channel.add_on_close_callback(lambda _, cause: self.end(cause))
        channel.add_on_cancel_callback(lambda _: self.end(ConnectionError("the broker deleted this party's queue")))
        channel.confirm_delivery(self._on_confirm, callback=lambda _: None)
        if (queue := self._subscribe(channel)) is None:
            channel.basic_qos(prefetch_count=_PREFETCH, callback=lambda _: self.opened.set_result(None))
        else:
            channel.basic_qos(prefetch_count=_PREFETCH)
            channel.basic_consume(queue, self._on_message, callback=lambda _: self.opened.set_result(None))

    def _on_message(self, _: Channel, method: Basic.Deliver, properties: BasicProperties, body: bytes) -> None:
        assert method.delivery_tag is not None
        self._in_hand += 1
        self._deliver(Delivery(self, method.delivery_tag, body, properties.headers or {}))

    def _on_confirm(self, frame: Any) -> None:
        if isinstance(frame.method, Basic.Nack):
            self.refused = True
            if time.monotonic() >= self._bears_refusals_until:
                self.end(ConnectionError("the broker would not store a message"))
                return
        last = frame.method.delivery_tag
        if frame.method.multiple or last == next(iter(self._unconfirmed), None):
            self._oldest_since = time.monotonic()
        for number in [number for number in self._unconfirmed if number <= last] if frame.method.multiple else [last]:
            self.unconfirmed_bytes -= self._unconfirmed.pop(number, 0)
        self._release()

    def _release(self) -> None:
        oldest = next(iter(self._unconfirmed), self._published + 1)
        while self.alive and self._waiting and self._waiting[0][0] < oldest:
            self._waiting.popleft()[1]()

    def _on_lost(self, _: object, error: BaseException) -> None:
        self.alive = False
        if not self.lost.done():
            self.lost.set_result(self._cause or error)
