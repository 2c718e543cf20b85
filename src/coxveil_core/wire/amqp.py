"""The RabbitMQ transport: a `Link` drives a service, and an `AmqpMailbox` is a command's short-lived line."""

import logging
import queue
import secrets
import threading
import time
from datetime import timezone

from pika.channel import Channel

from coxveil_core.errors import CoxveilError, RefusalError
from coxveil_core.wire import topology
from coxveil_core.wire.amqp_connection import Connection
from coxveil_core.wire.amqp_session import Delivery, Endpoint, Subscribe
from coxveil_core.wire.transport import Service, TransportError

_log = logging.getLogger(__name__)
_TICK_SECONDS = 1.0
_RETRY_SECONDS = 0.2
_ANSWER_SECONDS = 30.0


class BrokerError(CoxveilError):
    """A command could not reach the broker."""


class Link:
    """Carries one service's messages. Give `send` to the service, and then the service to `start`."""

    def __init__(self, endpoint: Endpoint) -> None:
        # None only wakes the worker. The broker's prefetch limit bounds this queue.
        self._work: queue.Queue[Delivery | None] = queue.Queue()
        inbox = topology.inbox(endpoint.party)
        self._connection = Connection(endpoint, lambda _: inbox, self._work.put, self._on_open)
        self._labels = {"party": endpoint.party.name, "study_id": endpoint.roster.id}
        self._stopping = threading.Event()
        self._worker: threading.Thread | None = None
        self._next_tick = 0.0
        self.send = self._connection.send

    @property
    def connected(self) -> bool:
        return self._connection.connected

    @property
    def fault(self) -> str:
        """Why the link is not connected."""
        return self._connection.fault

    @property
    def alive(self) -> bool:
        return self._worker is not None and self._worker.is_alive() and self._connection.running

    def start(self, service: Service) -> None:
        self._worker = threading.Thread(target=self._serve, args=[service], name=self._labels["party"], daemon=True)
        self._worker.start()
        self._connection.start()

    def stop(self, timeout: float) -> bool:
        """Stop calling the service. False if it is still busy after `timeout` seconds."""
        self._stopping.set()
        self._work.put(None)
        if self._worker is None:
            return True
        self._worker.join(timeout)
        return not self._worker.is_alive()

    def close(self) -> None:
        self.stop(0)
        self._connection.close()

    def _on_open(self) -> None:
        self._next_tick = 0.0
        self._work.put(None)

    def _serve(self, service: Service) -> None:
        while not self._stopping.is_set():
            try:
                delivery = self._work.get(timeout=max(0.0, self._next_tick - time.monotonic()))
            except queue.Empty:
                delivery = None
            if time.monotonic() >= self._next_tick:
                self._next_tick = time.monotonic() + _TICK_SECONDS
                self._tick(service)
            # The broker has already taken back what came over a connection that is now lost.
            if delivery is not None and delivery.session.alive:
                self._handle(service, delivery)

    def _tick(self, service: Service) -> None:
        try:
            if self.connected:
                service.tick()
        except TransportError:
            pass
        except Exception:
            _log.exception("A periodic task failed.", extra=self._labels)

    def _handle(self, service: Service, delivery: Delivery) -> None:
        try:
            service.handle(delivery.body)
        except TransportError:
            self._stopping.wait(_RETRY_SECONDS)
            self._connection.reject(delivery, requeue=True)
        except RefusalError:
            # The service has counted and logged it.
            self._connection.reject(delivery, requeue=False)
        except Exception:
            _log.exception("A message went to the dead-letter queue.", extra=self._labels)
            self._connection.reject(delivery, requeue=False)
        else:
            self._connection.acknowledge(delivery)


class AmqpMailbox:
    """Gets a copy of all that reaches its party while it is open, whatever other lines the party has."""

    def __init__(self, endpoint: Endpoint) -> None:
        def subscribe(channel: Channel) -> str:
            line = _declare_line(channel, endpoint)
            channel.queue_bind(line, topology.inbox(endpoint.party))
            return line

        self._received: queue.Queue[Delivery] = queue.Queue()
        self._connection = _connect(endpoint, subscribe, self._received)

    def send(self, address: str, data: bytes) -> None:
        self._connection.send(address, data)

    def receive(self, timeout: float) -> bytes | None:
        try:
            delivery = self._received.get(timeout=max(0.0, timeout))
        except queue.Empty:
            return None
        self._connection.acknowledge(delivery)
        return delivery.body

    def close(self) -> None:
        self._connection.close()


def clock_offset(endpoint: Endpoint) -> float:
    """This machine's clock minus the broker's, to about a second. Raises `BrokerError` unless the party is admitted.

    AMQP has no request for the time, but the broker dates a message that it lets expire.
    """

    def subscribe(channel: Channel) -> str:
        line = _declare_line(channel, endpoint)
        channel.exchange_declare(line, "direct", auto_delete=True)
        expiring = {"x-message-ttl": 0, "x-dead-letter-exchange": line, "x-dead-letter-routing-key": "expired"}
        doomed = _declare_line(channel, endpoint, expiring)
        channel.queue_bind(line, line, "expired")
        channel.queue_bind(doomed, line, "fresh", callback=lambda _: channel.basic_publish(line, "fresh", b""))
        return line

    received: queue.Queue[Delivery] = queue.Queue()
    connection = _connect(endpoint, subscribe, received)
    try:
        stamp = received.get(timeout=_ANSWER_SECONDS).headers["x-death"][0]["time"]
        return time.time() - float(stamp.replace(tzinfo=timezone.utc).timestamp())
    except queue.Empty:
        raise BrokerError("The broker is not taking messages. It may be short of disk or memory.") from None
    finally:
        connection.close()


def _declare_line(channel: Channel, endpoint: Endpoint, arguments: dict[str, object] | None = None) -> str:
    name = topology.line_prefix(endpoint.party) + secrets.token_hex(8)
    channel.queue_declare(name, exclusive=True, arguments=arguments)
    return name


def _connect(endpoint: Endpoint, subscribe: Subscribe, received: "queue.Queue[Delivery]") -> Connection:
    connection = Connection(endpoint, subscribe, received.put)
    connection.start()
    connection.attempted.wait(_ANSWER_SECONDS)
    if not connection.connected:
        connection.close()
        raise BrokerError(connection.fault)
    return connection
