"""Reaching the broker through an HTTP proxy. TLS runs inside the tunnel, so the proxy cannot read or alter it."""

import http.client
import socket
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit
from urllib.request import getproxies_environment, proxy_bypass_environment  # type: ignore[attr-defined]

from coxveil_core.errors import InputError

_PATIENCE_SECONDS = 10.0
# It never quotes the variable, which may hold a password.
_MALFORMED = (
    "HTTPS_PROXY must read http://HOST:PORT or http://USER:PASSWORD@HOST:PORT, with any of / ? # @ in the password "
    "percent-encoded. To reach the broker directly, add its host to NO_PROXY."
)


class ProxyError(ConnectionError):
    """Its text is for an operator, and holds neither the credentials nor the proxy's own words."""


@dataclass(frozen=True)
class Proxy:
    host: str
    port: int
    credentials: str = field(default="", repr=False)

    def __str__(self) -> str:
        return _authority(self.host, self.port)

    def tunnel(self, host: str, port: int) -> socket.socket:
        """The proxy resolves `host`, since a hospital's own DNS may know no outside names."""
        target = _authority(host, port)
        headers = {"Host": target}
        if self.credentials:
            headers["Proxy-Authorization"] = f"Basic {b64encode(self.credentials.encode()).decode()}"
        connection = http.client.HTTPConnection(self.host, self.port, timeout=_PATIENCE_SECONDS)
        try:
            connection.request("CONNECT", target, headers=headers)
            # `getresponse` would close the socket after an answer that gives no length.
            with http.client.HTTPResponse(connection.sock, method="CONNECT") as response:
                response.begin()
            if response.status // 100 == 2:
                tunnel: socket.socket = connection.sock
                connection.sock = None
                return tunnel
            fault = self._refusal(response.status, target)
        except http.client.HTTPException:
            fault = "does not answer as an HTTP proxy. Check the port in HTTPS_PROXY"
        except OSError as error:
            fault = f"is out of reach ({error.strerror or error}). Check HTTPS_PROXY"
        finally:
            connection.close()
        raise ProxyError(f"The proxy at {self} {fault}. To reach the broker directly, add {host} to NO_PROXY.")

    def _refusal(self, status: int, target: str) -> str:
        if status in (401, 407) and self.credentials:
            return f"refused the user and password in HTTPS_PROXY ({status}). It must accept Basic authentication"
        if status in (401, 407):
            return f"wants a login ({status}). Set HTTPS_PROXY to http://USER:PASSWORD@{self}"
        if status >= 500:
            return f"could not reach the broker at {target} ({status}). Check that the broker runs"
        return f"forbids a tunnel to {target} ({status}). Ask its administrator to allow CONNECT to that host and port"


def proxy_for(host: str, port: int) -> Proxy | None:
    """The one that HTTPS_PROXY names, unless NO_PROXY lists the broker."""
    proxies = getproxies_environment()
    if "https" not in proxies or proxy_bypass_environment(f"{host}:{port}", proxies):
        return None
    text = proxies["https"].strip()
    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        proxy_port = url.port or http.client.HTTP_PORT
        name = (url.hostname or "").encode("idna").decode()
    except ValueError:
        raise InputError(_MALFORMED) from None
    if url.scheme != "http" or not name or " " in name or url.path.strip("/") or url.query or url.fragment:
        raise InputError(_MALFORMED)
    credentials = "" if url.username is None else f"{unquote(url.username)}:{unquote(url.password or '')}"
    return Proxy(name, proxy_port, credentials)


def _authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
