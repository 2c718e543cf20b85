"""A real broker confirms too quickly to show the order of confirms and acknowledgements, so a mock plays its part."""

import asyncio
import ssl
import time
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from pika.spec import Basic

from coxveil_core.crypto.identity import Identity
from coxveil_core.wire.amqp_session import Endpoint, Session


@pytest.fixture
def wired(monkeypatch, request):
    async def connect():
        endpoint = Endpoint(
            "localhost", 1, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), MagicMock(), Identity("a", "site").card
        )
        return Session(endpoint, lambda _: "queue", print, after_refusal=getattr(request, "param", False))

    adapter, connection, channel, loop = MagicMock(), MagicMock(), MagicMock(), asyncio.new_event_loop()
    request.addfinalizer(loop.close)
    monkeypatch.setattr("coxveil_core.wire.amqp_session.AsyncioConnection", adapter)
    session = loop.run_until_complete(connect())
    adapter.call_args.args[1](connection)
    connection.channel.call_args.kwargs["on_open_callback"](channel)
    return SimpleNamespace(
        session=session,
        loop=loop,
        confirm=lambda method: channel.confirm_delivery.call_args.args[0](SimpleNamespace(method=method)),
        acknowledged=lambda: [call.args[0] for call in channel.basic_ack.call_args_list],
    )


def test_a_message_is_acknowledged_once_all_its_answers_are_confirmed(wired):
    for tag, answers in ((7, 2), (8, 2)):
        for _ in range(answers):
            wired.session.publish("aggregator", b"answer")
        wired.session.acknowledge(tag)
    wired.confirm(Basic.Ack(2))
    assert wired.acknowledged() == []
    wired.confirm(Basic.Ack(1))
    assert wired.acknowledged() == [7]
    wired.confirm(Basic.Ack(4, multiple=True))
    assert wired.acknowledged() == [7, 8]
    assert wired.session.unconfirmed_bytes == 0


def test_a_message_whose_answer_the_broker_refuses_is_left_to_be_redelivered(wired):
    wired.session.publish("aggregator", b"answer")
    wired.session.acknowledge(7)
    wired.confirm(Basic.Nack(1))
    wired.session.acknowledge(8)
    assert wired.acknowledged() == []
    assert not wired.session.alive


@pytest.mark.parametrize("wired", [True], indirect=True)
def test_a_refusal_that_a_new_connection_did_not_cure_holds_nothing_up(wired):
    wired.session.publish("analyst", b"answer")
    wired.session.acknowledge(7)
    wired.confirm(Basic.Nack(1))
    assert (wired.acknowledged(), wired.session.alive, wired.session.unconfirmed_bytes) == ([7], True, 0)


@pytest.mark.parametrize("wired", [True], indirect=True)
def test_refusals_that_last_end_the_new_connection_too(wired, monkeypatch):
    later = time.monotonic() + 11
    monkeypatch.setattr("coxveil_core.wire.amqp_session.time", SimpleNamespace(monotonic=lambda: later))
    wired.session.publish("aggregator", b"answer")
    wired.confirm(Basic.Nack(1))
    assert (wired.session.alive, wired.session.refused) == (False, True)


def test_a_confirm_that_never_comes_counts_as_silence_whatever_else_is_confirmed(wired, monkeypatch):
    clock = SimpleNamespace(monotonic=lambda: 0.0)
    monkeypatch.setattr("coxveil_core.wire.amqp_session.time", clock)
    for _ in range(3):
        wired.session.publish("aggregator", b"answer")
    clock.monotonic = lambda: 40.0
    wired.confirm(Basic.Ack(2))
    assert wired.session.idle_seconds == pytest.approx(40, abs=0.01)
    wired.confirm(Basic.Ack(1))
    assert wired.session.idle_seconds == pytest.approx(0, abs=0.01)


def test_a_session_ends_although_the_broker_never_confirms_its_closing(wired, monkeypatch):
    monkeypatch.setattr("coxveil_core.wire.amqp_session._CLOSING_SECONDS", 0.01)
    wired.session.end(cause := ConnectionError("why"))
    assert wired.loop.run_until_complete(asyncio.wait_for(wired.session.lost, 10)) is cause
