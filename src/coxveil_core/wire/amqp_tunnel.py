"""Letting pika speak over a proxy's tunnel. It takes no open socket, but does take other I/O services."""

import asyncio
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from pika.adapters.asyncio_connection import _AsyncioIOServicesAdapter

from coxveil_core.wire.proxy import Proxy, ProxyError


async def dig(proxy: Proxy, host: str, port: int) -> socket.socket:
    """On a daemon thread, so that a silent proxy delays neither other connections nor the process's exit."""
    dug: Future[socket.socket] = Future()
    dug.set_running_or_notify_cancel()

    def work() -> None:
        try:
            dug.set_result(proxy.tunnel(host, port))
        except ProxyError as error:
            dug.set_exception(error)

    threading.Thread(target=work, name="proxy", daemon=True).start()
    return await asyncio.wrap_future(dug)


class TunnelServices(_AsyncioIOServicesAdapter):
    """Skips pika's look-up and dialling, and starts its TLS handshake on the tunnel."""

    def __init__(self, loop: asyncio.AbstractEventLoop, tunnel: socket.socket) -> None:
        super().__init__(loop)
        tunnel.setblocking(False)
        self._tunnel = tunnel

    def getaddrinfo(self, host: str, port: int, on_done: Callable[[Any], None], *_: Any, **__: Any) -> Any:
        record = self._tunnel.family, socket.SOCK_STREAM, socket.IPPROTO_TCP, "", (host, port)
        return self.call_later(0, lambda: on_done([record]))

    def connect_socket(self, sock: socket.socket, resolved_addr: Any, on_done: Callable[[Any], None]) -> Any:
        return self.call_later(0, lambda: on_done(None))

    def create_streaming_connection(self, protocol_factory: Any, sock: socket.socket, *more: Any, **named: Any) -> Any:
        sock.close()
        return super().create_streaming_connection(protocol_factory, self._tunnel, *more, **named)
