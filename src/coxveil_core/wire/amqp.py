"""The RabbitMQ transport: a `Link` drives a service, and an `AmqpMailbox` is a command's short-lived line."""

import logging
import queue
import secrets
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing, suppress
from datetime import timezone

from pika.channel import Channel

from coxveil_core.errors import CoxveilError, RefusalError
from coxveil_core.wire import topology
from coxveil_core.wire.amqp_connection import Connection
from coxveil_core.wire.amqp_session import Delivery, Endpoint, NoticeDelivery, Session, Subscribe
from coxveil_core.wire.transport import Service, TransportError
from coxveil_core.wire.turns import tick_pace, turn

_log = logging.getLogger(__name__)
_TICK_SECONDS = 1.0
_RETRY_SECONDS = 0.2
_ANSWER_SECONDS = 30.0
_NOTICE_SECONDS = 1.0


class BrokerError(CoxveilError):
    """A command could not reach the broker."""


class Link:
    """Carries one service's messages. Give `send` to the service, and then the service to `start`."""

    def __init__(self, endpoint: Endpoint, on_notice: Callable[[bytes], None] | None = None) -> None:
        """`on_notice` is given the coordinator's notices, on the thread that calls the service."""
        # None only wakes the worker. The broker's prefetch limit bounds this queue.
        self._work: queue.Queue[Delivery | NoticeDelivery | None] = queue.Queue()
        self._on_notice = on_notice
        inbox = topology.inbox(endpoint.card)
        self._connection = Connection(endpoint, lambda _: inbox, self._work.put, self._on_open, expects_traffic=True)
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

    def move(self, endpoint: Endpoint) -> None:
        """Take another roster's routes and, by a new connection, another certificate or broker."""
        old, self._connection.endpoint = self._connection.endpoint, endpoint
        if endpoint.tls is not old.tls:
            self._connection.redial()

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

    def _on_open(self, session: Session) -> None:
        if self._on_notice is not None:
            session.follow_notices(topology.notices(self._connection.endpoint.card), self._work.put)
        self._next_tick = 0.0
        self._work.put(None)

    def _serve(self, service: Service) -> None:
        while not self._stopping.is_set():
            try:
                delivery = self._work.get(timeout=max(0.0, self._next_tick - time.monotonic()))
            except queue.Empty:
                delivery = None
            if time.monotonic() >= self._next_tick:
                endpoint = self._connection.endpoint
                self._next_tick = time.monotonic() + _TICK_SECONDS * tick_pace(endpoint.card, endpoint.roster)
                self._tick(service)
            if isinstance(delivery, NoticeDelivery):
                self._take_notice(delivery)
            # The broker has already taken back what came over a connection that is now lost.
            elif delivery is not None and delivery.session.alive:
                self._handle(service, delivery)

    def _take_notice(self, notice: NoticeDelivery) -> None:
        assert self._on_notice is not None
        try:
            self._on_notice(notice.body)
        except Exception:
            _log.exception("The coordinator's notice could not be kept, and stays at the broker.", extra=self._labels)
        else:
            notice.settle()

    def _tick(self, service: Service) -> None:
        try:
            if self.connected:
                with turn(self._connection.endpoint.card):
                    service.tick()
        except TransportError:
            pass
        except Exception:
            _log.exception("A periodic task failed.", extra=self._labels)

    def _handle(self, service: Service, delivery: Delivery) -> None:
        try:
            with turn(self._connection.endpoint.card):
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
            channel.queue_bind(line, topology.inbox(endpoint.card))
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


def post_notices(endpoint: Endpoint, notices: Mapping[str, bytes]) -> None:
    """As the coordinator, leave each named party its notice."""
    with closing(_connect(endpoint, lambda _: None, queue.Queue())) as connection:
        try:
            for name, notice in notices.items():
                connection.send(topology.notices(endpoint.roster.cards[name]), notice)
                if not connection.confirmed(_ANSWER_SECONDS):
                    raise BrokerError(f"The broker did not take the notice for {name}.")
        except TransportError as error:
            raise BrokerError(str(error)) from None


def collect_notices(endpoint: Endpoint, keep: Callable[[bytes], None]) -> None:
    """For a party with no running service. The broker lets go of a notice once `keep` has returned."""
    received: queue.Queue[NoticeDelivery] = queue.Queue()
    waiting = topology.notices(endpoint.card)
    connection = Connection(
        endpoint, lambda _: None, lambda _: None, lambda session: session.follow_notices(waiting, received.put)
    )
    with closing(_opened(connection)), suppress(queue.Empty):
        while True:
            notice = received.get(timeout=_NOTICE_SECONDS)
            keep(notice.body)
            notice.settle()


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
    name = topology.line_prefix(endpoint.card) + secrets.token_hex(8)
    channel.queue_declare(name, exclusive=True, arguments=arguments)
    return name


def _connect(endpoint: Endpoint, subscribe: Subscribe, received: "queue.Queue[Delivery]") -> Connection:
    return _opened(Connection(endpoint, subscribe, received.put))


def _opened(connection: Connection) -> Connection:
    connection.start()
    connection.attempted.wait(_ANSWER_SECONDS * len(connection.endpoint.nodes))
    if not connection.connected:
        connection.close()
        raise BrokerError(connection.fault)
    return connection
