"""A real broker confirms too quickly to show the order of confirms and acknowledgements, so a mock plays its part."""

import asyncio
import ssl
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from pika.spec import Basic

from coxveil_core.crypto.identity import Identity
from coxveil_core.wire.amqp_session import Endpoint, Session


@pytest.fixture
def wired(monkeypatch):
    async def connect():
        endpoint = Endpoint(
            "localhost", 1, ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), MagicMock(), Identity("a", "site").card
        )
        return Session(endpoint, lambda _: "queue", print)

    adapter, connection, channel = MagicMock(), MagicMock(), MagicMock()
    monkeypatch.setattr("coxveil_core.wire.amqp_session.AsyncioConnection", adapter)
    session = asyncio.run(connect())
    adapter.call_args.args[1](connection)
    connection.channel.call_args.kwargs["on_open_callback"](channel)
    return SimpleNamespace(
        session=session,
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
