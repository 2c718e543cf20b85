"""The transport and the broker's rules, with plain bytes in place of the services."""

import json
import queue
import select
import ssl
import time
from contextlib import ExitStack, closing
from dataclasses import replace

import pika
import pytest
from msgspec import structs
from pika.exceptions import AMQPConnectionError, ChannelClosedByBroker

from coxveil.operator.enrolment.development import DevelopmentFederation, Settings
from coxveil.operator.serving.checks import examine
from coxveil.party.certificates import Authority, client_context, read_key
from coxveil.party.home import Home
from coxveil_core import limits
from coxveil_core.errors import RefusalError
from coxveil_core.wire import envelope, topology
from coxveil_core.wire.amqp import AmqpMailbox, BrokerError, Link, clock_offset
from coxveil_core.wire.messages import Ping
from coxveil_core.wire.transport import HOLDERS, SITES, TransportError
from tests.support.broker_federation import PATIENCE_SECONDS, wait_until

pytestmark = [pytest.mark.broker, pytest.mark.filterwarnings("ignore:BlockingConnection is deprecated")]


class Recorder:
    def __init__(self, react):
        self.received, self.ticks, self._react = queue.Queue(), 0, react

    def handle(self, data):
        self.received.put(data)
        self._react(data)

    def tick(self):
        self.ticks += 1

    def until(self, last):
        """All that arrives before `last`."""
        return list(iter(lambda: self.received.get(timeout=PATIENCE_SECONDS), last))


class Parties(ExitStack):
    def __init__(self, federation):
        super().__init__()
        self.federation = federation

    def endpoint(self, name):
        home = self.federation.home(name)
        return home.endpoint(home.membership())

    def mailbox(self, name):
        return self.enter_context(closing(self.federation.home(name).mailbox()))

    def serve(self, name, react=lambda data: None, **settings):
        link, service = self.enter_context(closing(Link(replace(self.endpoint(name), **settings)))), Recorder(react)
        link.start(service)
        wait_until(lambda: link.connected, lambda: link.fault)
        return link, service

    def channel(self, name, **changes):
        """A plain client with the party's certificate, free of the transport's own checks."""
        endpoint = self.endpoint(name)
        parameters = {
            "virtual_host": topology.virtual_host(endpoint.roster),
            "credentials": pika.credentials.ExternalCredentials(),
            "ssl_options": pika.SSLOptions(endpoint.tls, endpoint.host),
        }
        connection = pika.BlockingConnection(
            pika.ConnectionParameters(endpoint.host, endpoint.port, **parameters | changes)
        )
        channel = self.enter_context(connection).channel()
        channel.confirm_delivery()
        return channel

    def next_dead_letter(self):
        letters = self.channel("keyholder-3").consume(
            "dead-letters", auto_ack=True, inactivity_timeout=PATIENCE_SECONDS
        )
        return next(letters)[2]


@pytest.fixture(scope="module")
def federation(federation_factory):
    made = federation_factory()
    # No party may read the dead letters, so one is given an operator's view.
    path = made.coordinator.broker_folder / "definitions.json"
    definitions = json.loads(path.read_text())
    (operator,) = (rights for rights in definitions["permissions"] if rights["user"].startswith("keyholder-3."))
    operator["read"] = ".*"
    path.write_text(json.dumps(definitions))
    made.broker.start()
    return made


@pytest.fixture
def parties(federation):
    with Parties(federation) as opened:
        yield opened
    with Parties(federation) as operator:
        channel = operator.channel("keyholder-3")
        for card in federation.study.roster.parties:
            if card.role != "analyst":
                channel.queue_purge(topology.inbox(card))


def test_messages_reach_their_address_and_nobody_else(parties):
    served = {name: parties.serve(name) for name in ("aggregator", "abc", "gcb", "keyholder-1", "keyholder-2")}
    aggregator = served["aggregator"][0]
    aggregator.send(SITES, b"to sites")
    aggregator.send("gcb", b"to gcb")
    aggregator.send(HOLDERS, b"to holders")
    for group in (SITES, HOLDERS):
        aggregator.send(group, b"end")
    assert served["abc"][1].until(b"end") == [b"to sites"]
    assert served["gcb"][1].until(b"end") == [b"to sites", b"to gcb"]
    assert served["keyholder-1"][1].until(b"end") == [b"to holders"]
    served["keyholder-1"][0].send(HOLDERS, b"own copy")
    assert served["keyholder-1"][1].until(b"own copy") == []
    assert served["abc"][1].ticks > 0


def test_each_of_an_analysts_commands_gets_the_replies(parties):
    first, second, (aggregator, _) = parties.mailbox("analyst"), parties.mailbox("analyst"), parties.serve("aggregator")
    aggregator.send("analyst", b"reply")
    assert first.receive(PATIENCE_SECONDS) == second.receive(PATIENCE_SECONDS) == b"reply"
    assert first.receive(0) is None


def _bind_a_line(channel, exchange):
    channel.queue_declare("line.abc.test", exclusive=True)
    channel.queue_bind("line.abc.test", exchange, "aggregator")


FORBIDDEN = {
    "read another site's queue": lambda channel: channel.basic_get("to.site.gcb"),
    "consume a key holder's queue": lambda channel: channel.basic_consume("to.keyholder.keyholder-1", print),
    "read the dead letters": lambda channel: channel.basic_get("dead-letters"),
    "purge the aggregator's queue": lambda channel: channel.queue_purge("to.aggregator.aggregator"),
    "copy another party's inbox": lambda channel: _bind_a_line(channel, "to.site.gcb"),
    "copy another party's outbox": lambda channel: _bind_a_line(channel, "from.site.gcb"),
    "write as the aggregator": lambda channel: channel.basic_publish("from.aggregator.aggregator", "gcb", b"x"),
    "write to an inbox": lambda channel: channel.basic_publish("to.site.gcb", "", b"x"),
    "write through the default exchange": lambda channel: channel.basic_publish("", "to.site.gcb", b"x"),
    "add a route": lambda channel: channel.exchange_bind("to.site.gcb", "from.site.abc", "gcb"),
    "open another party's line": lambda channel: channel.queue_declare("line.gcb.test", exclusive=True),
    "delete its own queue": lambda channel: channel.queue_delete("to.site.abc"),
}


@pytest.mark.parametrize("attempt", FORBIDDEN)
def test_the_broker_keeps_a_site_to_its_own_business(parties, attempt):
    channel = parties.channel("abc")
    assert channel.basic_get("to.site.abc") == (None, None, None)
    with pytest.raises(ChannelClosedByBroker, match="ACCESS_REFUSED"):
        FORBIDDEN[attempt](channel)


def test_a_site_has_no_route_to_another_site(parties):
    with pytest.raises(ValueError, match="no route to gcb"):
        parties.mailbox("abc").send("gcb", b"x")
    with pytest.raises(pika.exceptions.UnroutableError):
        parties.channel("abc").basic_publish("from.site.abc", "gcb", b"x", mandatory=True)


def test_only_a_certificate_of_the_authority_logs_in(parties, tmp_path):
    endpoint = parties.endpoint("abc")
    authority = parties.federation.home("abc").membership().invitation.authority
    with pytest.raises(BrokerError, match="refused the certificate"):
        AmqpMailbox(replace(endpoint, tls=ssl.create_default_context(cadata=authority)))
    with pytest.raises(AMQPConnectionError):
        parties.channel("abc", credentials=pika.PlainCredentials("guest", "guest"))

    other = DevelopmentFederation(tmp_path)
    other.create(Settings(broker=f"{endpoint.host}:{endpoint.port}"))
    with pytest.raises(BrokerError, match="is not trusted"):
        other.home("abc").mailbox()
    foreign = Parties(other).endpoint("abc").tls
    foreign.load_verify_locations(cadata=authority)
    with pytest.raises(BrokerError, match="refused the certificate"):
        AmqpMailbox(replace(endpoint, tls=foreign))


@pytest.fixture(params=["as it comes", "after the first write has failed"])
def refusal_arrives(request, monkeypatch):
    """In TLS 1.3 a client's handshake ends before the broker has judged its certificate."""
    if request.param == "as it comes":
        return
    send, recv, written = ssl.SSLSocket.send, ssl.SSLSocket.recv, set()

    def late_send(sock, *arguments):
        if sock not in written:
            written.add(sock)
            hang_up = select.poll()
            hang_up.register(sock, select.POLLHUP)
            hang_up.poll(1000)
        return send(sock, *arguments)

    def late_recv(sock, *arguments):
        if sock not in written:
            raise ssl.SSLWantReadError(ssl.SSL_ERROR_WANT_READ, "nothing has arrived")
        return recv(sock, *arguments)

    monkeypatch.setattr(ssl.SSLSocket, "send", late_send)
    monkeypatch.setattr(ssl.SSLSocket, "recv", late_recv)


@pytest.mark.usefixtures("refusal_arrives")
def test_an_expired_certificate_is_refused(parties):
    home, coordinator = parties.federation.home("abc"), parties.federation.coordinator
    authority = Authority(read_key(coordinator.path / "ca.key"), home.membership().invitation.authority)

    def connect(days):
        issued = authority.certify_party(coordinator.record().logins["abc"], read_key(home.key_path).public_key(), days)
        tls = client_context(issued, authority.certificate, home.key_path)
        AmqpMailbox(replace(parties.endpoint("abc"), tls=tls)).close()

    connect(days=1)
    with pytest.raises(BrokerError, match="may have expired"):
        connect(days=-0.01)


def test_the_brokers_host_name_is_checked(parties, monkeypatch):
    # The same socket, by a name that the certificate lacks.
    monkeypatch.setenv("COXVEIL_BROKER", f"127.1:{parties.federation.broker.port}")
    with pytest.raises(BrokerError, match=r"not trusted .*mismatch"):
        parties.mailbox("analyst")


def test_a_site_that_computes_for_many_heartbeats_stays_connected(parties, caplog):
    def compute(data):
        if data == b"slow":
            time.sleep(5)
            site.send("aggregator", b"answer")

    (site, service), (aggregator, answers) = parties.serve("abc", compute, heartbeat=1), parties.serve("aggregator")
    aggregator.send("abc", b"slow")
    assert answers.until(b"answer") == []
    aggregator.send("abc", b"end")
    assert service.until(b"end") == [b"slow"]
    assert not [record for record in caplog.records if record.levelname == "WARNING"]


@pytest.mark.parametrize(
    ("failure", "deliveries"),
    [(ZeroDivisionError(), 1), (RefusalError("malformed", "No."), 1), (TransportError(), topology.DELIVERY_LIMIT + 1)],
)
def test_a_poison_message_is_dead_lettered_and_the_service_carries_on(parties, monkeypatch, failure, deliveries):
    def choke(data):
        if data == b"poison":
            raise failure

    monkeypatch.setattr("coxveil_core.wire.amqp._RETRY_SECONDS", 0)
    (_, service), aggregator = parties.serve("abc", choke), parties.mailbox("aggregator")
    aggregator.send("abc", b"poison")
    assert parties.next_dead_letter() == b"poison"
    aggregator.send("abc", b"sound")
    assert service.until(b"sound") == [b"poison"] * deliveries


def test_the_broker_tells_the_time(parties, monkeypatch):
    now = time.time
    monkeypatch.setattr(time, "time", lambda: now() + 3600)
    assert clock_offset(parties.endpoint("abc")) == pytest.approx(3600, abs=PATIENCE_SECONDS)


@pytest.mark.parametrize(("name", "status"), [("dlbcl", "ok"), ("another", "failed"), (None, "warning")])
def test_doctor_compares_a_sites_fingerprint_with_the_aggregators(parties, monkeypatch, name, status):
    federation, open_mailbox = parties.federation, Home.mailbox
    aggregator = parties.mailbox("aggregator")

    def open_and_ping(home, study):
        mailbox = open_mailbox(home, study)
        if name is not None:
            theirs = structs.replace(federation.study, name=name)
            aggregator.send(SITES, envelope.sign(federation.home("aggregator").identity, theirs, Ping("0" * 32)))
        return mailbox

    monkeypatch.setattr(Home, "mailbox", open_and_ping)
    *others, peers = examine(federation.home("abc"), None, wait=0 if name is None else PATIENCE_SECONDS)
    assert {finding.status for finding in others} == {"ok"}
    assert (peers.check, peers.status) == ("peers", status)


def test_links_and_queued_messages_outlive_a_killed_broker(parties, monkeypatch):
    monkeypatch.setattr("coxveil_core.wire.amqp_connection._LONGEST_PAUSE", 0.25)
    broker, (aggregator, service) = parties.federation.broker, parties.serve("aggregator")
    sender = parties.mailbox("aggregator")
    sender.send("abc", b"kept")
    sender.close()
    broker.kill()
    wait_until(lambda: "out of reach" in aggregator.fault)
    with pytest.raises(TransportError):
        aggregator.send("abc", b"refused")
    with pytest.raises(BrokerError, match="out of reach"):
        parties.mailbox("analyst")
    broker.start()
    wait_until(lambda: aggregator.connected)
    aggregator.send("abc", b"end")
    site, received = parties.serve("abc")
    assert received.until(b"end") == [b"kept"]
    site.send("aggregator", b"reply")
    assert service.until(b"reply") == []


def test_an_offline_party_keeps_only_its_latest_messages(parties):
    aggregator, count = parties.channel("aggregator"), topology.BACKLOG_BYTES // limits.MESSAGE_BYTES + 2
    for number in range(count):
        aggregator.basic_publish("from.aggregator.aggregator", "gcb", bytes([number]) * limits.MESSAGE_BYTES)
    aggregator.basic_publish("from.aggregator.aggregator", "gcb", b"end")
    assert [data[0] for data in parties.serve("gcb")[1].until(b"end")] == list(range(2, count))
    assert parties.channel("keyholder-3").basic_get("dead-letters") == (None, None, None)
    with pytest.raises(ValueError, match="over the limit"):
        parties.mailbox("aggregator").send("gcb", bytes(limits.MESSAGE_BYTES + 1))


def test_a_service_whose_queue_falls_silent_dials_again(parties):
    link, service = parties.serve("abc", patience=1.0)
    first = link._connection._session
    # The connection lives on and its heartbeats with it, but the broker no longer delivers.
    link._connection._loop.call_soon_threadsafe(first._channel.basic_cancel, *first._channel.consumer_tags)
    wait_until(lambda: not first._channel.consumer_tags)
    parties.serve("aggregator")[0].send("abc", b"after the silence")
    assert service.until(b"after the silence") == []
    assert not first.alive


def test_steady_traffic_restores_the_patience_that_silences_have_doubled(parties):
    sender, (link, _) = parties.serve("aggregator")[0], parties.serve("abc", patience=0.5)
    wait_until(lambda: link._connection._silences)

    def restored():
        sender.send("abc", b"traffic")
        return not link._connection._silences

    wait_until(restored)


def test_a_service_that_works_long_on_one_message_keeps_its_connection(parties):
    sender, alive = parties.serve("aggregator")[0], queue.Queue()

    def work(_):
        session = link._connection._session
        time.sleep(2.5)
        alive.put(session.alive)

    link, _ = parties.serve("abc", work, patience=1.0)
    sender.send("abc", b"long")
    assert alive.get(timeout=PATIENCE_SECONDS)
