"""/healthz, /readyz and /metrics, on one port."""

import logging
import socket
import socketserver
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler

from prometheus_client import CollectorRegistry
from prometheus_client.exposition import choose_encoder

from coxveil.party.address import Address
from coxveil_core.errors import InputError

_log = logging.getLogger(__name__)
Faults = Callable[[], list[str]]


class Probes(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, address: Address, registry: CollectorRegistry, unhealthy: Faults, unready: Faults) -> None:
        self.registry, self.checks = registry, {"/healthz": unhealthy, "/readyz": unready}
        self.address_family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
        try:
            super().__init__(address, _Handler)
        except OSError as error:
            raise InputError(f"Cannot listen on {address}: {error.strerror}. Choose another with --listen.") from None
        self.address = Address(address.host, self.server_address[1])
        threading.Thread(target=self.serve_forever, args=[0.1], name="probes", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: object, client_address: object) -> None:
        _log.warning("A probe or scrape failed.", exc_info=True)


class _Handler(BaseHTTPRequestHandler):
    server: Probes
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            encode, kind = choose_encoder(self.headers.get("Accept", ""))
            self._reply(HTTPStatus.OK, encode(self.server.registry), kind)
        elif path in self.server.checks:
            faults = self.server.checks[path]()
            status = HTTPStatus.SERVICE_UNAVAILABLE if faults else HTTPStatus.OK
            self._reply(status, "".join(f"{line}\n" for line in faults or ["ok"]).encode())
        else:
            self._reply(HTTPStatus.NOT_FOUND, b"Try /healthz, /readyz or /metrics.\n")

    def log_message(self, format: str, *args: object) -> None:
        pass

    def _reply(self, status: HTTPStatus, body: bytes, kind: str = "text/plain; charset=utf-8") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)
