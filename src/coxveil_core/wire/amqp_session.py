"""One connection to the broker, from its opening to its loss. All of this runs on the I/O loop."""

import asyncio
import ssl
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import pika
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel
from pika.spec import Basic, BasicProperties

from coxveil_core.study.study import Card, Roster
from coxveil_core.wire import topology

_PERSISTENT = BasicProperties(delivery_mode=2)
_PREFETCH = 16


@dataclass(frozen=True)
class Endpoint:
    """Where one party meets one study. `tls` holds the party's certificate and checks the broker's."""

    host: str
    port: int
    tls: ssl.SSLContext
    roster: Roster
    party: Card
    heartbeat: int = 30


@dataclass(frozen=True)
class Delivery:
    session: "Session"
    tag: int
    body: bytes
    headers: dict[str, Any]


Subscribe = Callable[[Channel], str]
"""Declares whatever it needs on a fresh channel, and returns the queue to consume."""


class Session:
    def __init__(self, endpoint: Endpoint, subscribe: Subscribe, deliver: Callable[[Delivery], None]) -> None:
        loop = asyncio.get_running_loop()
        self.opened: asyncio.Future[None] = loop.create_future()
        self.lost: asyncio.Future[BaseException] = loop.create_future()
        self.alive = True
        self.unconfirmed_bytes = 0
        self._outbox = topology.outbox(endpoint.party)
        self._subscribe, self._deliver = subscribe, deliver
        self._cause: BaseException | None = None
        self._published = 0
        self._unconfirmed: dict[int, int] = {}
        self._waiting: deque[tuple[int, Callable[[], None]]] = deque()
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
        self._connection = AsyncioConnection(parameters, self._on_open, self._on_lost, self._on_lost, loop)

    def publish(self, address: str, data: bytes) -> None:
        if self.alive:
            self._channel.basic_publish(self._outbox, address, data, _PERSISTENT)
            self._published += 1
            self._unconfirmed[self._published] = len(data)
            self.unconfirmed_bytes += len(data)

    def acknowledge(self, tag: int) -> None:
        """Wait for the confirms of all that was sent so far, so that no message goes before its answer is safe."""
        self.when_confirmed(lambda: self._channel.basic_ack(tag))

    def reject(self, tag: int, requeue: bool) -> None:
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

    def _on_open(self, connection: pika.connection.Connection) -> None:
        connection.channel(on_open_callback=self._on_channel)

    def _on_channel(self, channel: Channel) -> None:
        # pika queues these requests, so the consumer starts only after all the others have succeeded.
        self._channel = channel
        channel.add_on_close_callback(lambda _, cause: self.end(cause))
        channel.add_on_cancel_callback(lambda _: self.end(ConnectionError("the broker deleted this party's queue")))
        channel.confirm_delivery(self._on_confirm, callback=lambda _: None)
        channel.basic_qos(prefetch_count=_PREFETCH)
        channel.basic_consume(
            self._subscribe(channel), self._on_message, callback=lambda _: self.opened.set_result(None)
        )

    def _on_message(self, _: Channel, method: Basic.Deliver, properties: BasicProperties, body: bytes) -> None:
        assert method.delivery_tag is not None
        self._deliver(Delivery(self, method.delivery_tag, body, properties.headers or {}))

    def _on_confirm(self, frame: Any) -> None:
        if isinstance(frame.method, Basic.Nack):
            self.end(ConnectionError("the broker would not store a message"))
            return
        last = frame.method.delivery_tag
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
