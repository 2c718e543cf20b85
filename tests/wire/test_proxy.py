"""Which proxy the environment names, and what an operator is told when it will not open a tunnel."""

import socket

import pytest

from coxveil.operator.serving.local_broker import free_ports
from coxveil_core.errors import InputError
from coxveil_core.wire.proxy import Proxy, ProxyError, proxy_for
from tests.support.proxy import PASSWORD, USER, Tinyproxy, use_proxy


@pytest.mark.parametrize(
    ("url", "exempt", "expected"),
    [
        ("http://proxy.test:3128", "", Proxy("proxy.test", 3128)),
        ("proxy.test:3128/", "other.test", Proxy("proxy.test", 3128)),
        ("http://ward%5Cann:p%40ss:word@[::1]", "", Proxy("::1", 80, "ward\\ann:p@ss:word")),
        ("", "", None),
        *(("proxy.test:3128", exempt, None) for exempt in ("*", "a.test, .study.test", "MQ.study.test:5671")),
        ("socks5://proxy.test", "study.test", None),
    ],
)
def test_the_environment_names_the_proxy(monkeypatch, url, exempt, expected):
    use_proxy(monkeypatch, url, exempt)
    assert proxy_for("mq.study.test", 5671) == expected
    assert "p@ss" not in f"{expected} {expected!r}"


@pytest.mark.parametrize("url", ["socks5://a:secret@p.test", "http://a:secret/x@p.test", "http://a:1#secret@p.test"])
def test_a_malformed_proxy_is_refused_without_being_quoted(monkeypatch, url):
    use_proxy(monkeypatch, url)
    with pytest.raises(InputError, match="HTTPS_PROXY must read") as refusal:
        proxy_for("mq.study.test", 5671)
    assert "secret" not in str(refusal.value)


def test_each_fault_of_a_real_proxy_is_named(tmp_path):
    allowed, other = free_ports(2)

    def fault(credentials, port):
        with pytest.raises(ProxyError) as error:
            Proxy("127.0.0.1", tiny.port, credentials).tunnel("127.0.0.1", port)
        assert PASSWORD not in str(error.value)
        return str(error.value)

    login = f"{USER}:{PASSWORD}"
    with Tinyproxy(tmp_path, allowed) as tiny:
        assert "wants a login" in fault("", allowed)
        assert "refused the user and password" in fault(f"{login}x", allowed)
        assert "allow CONNECT" in fault(login, other)
        assert "could not reach the broker" in fault(login, allowed)
        with (
            socket.create_server(("127.0.0.1", allowed)) as server,
            Proxy("127.0.0.1", tiny.port, login).tunnel("127.0.0.1", allowed) as tunnel,
            server.accept()[0] as far_end,
        ):
            tunnel.sendall(b"hello")
            assert far_end.recv(5) == b"hello"
    assert "out of reach" in fault(login, allowed)
