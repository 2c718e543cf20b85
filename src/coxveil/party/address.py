"""HOST:PORT, as people type it."""

import ipaddress
import re
from typing import NamedTuple

from coxveil_core.errors import InputError

AMQPS_PORT = 5671
_ADDRESS = re.compile(r"(?:\[(?P<ipv6>[^\]]+)\]|(?P<host>[^:]+))(?::(?P<port>[0-9]{1,5}))?")
_HOST_NAME = re.compile(r"(?=.{1,253}\Z)[a-z0-9_][a-z0-9_-]{0,62}(\.[a-z0-9_][a-z0-9_-]{0,62})*")


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str, default_port: int = AMQPS_PORT) -> Address:
    match = _ADDRESS.fullmatch(text)
    if match is None or (port := int(match["port"] or default_port)) > 65535:
        raise InputError(f"{text[:80]!r} is not an address. Write HOST or HOST:PORT, as in example.org:{default_port}.")
    return Address(parse_host(match["ipv6"] or match["host"]), port)


def parse_nodes(text: str) -> list[Address]:
    """A broker's address, or those of its nodes with commas between them."""
    return [parse_address(node.strip()) for node in text.split(",")]


def parse_host(text: str) -> str:
    if ip_address(text) is None and not _HOST_NAME.fullmatch(text.lower()):
        raise InputError(f"{text[:80]!r} is neither a host name nor an IP address.")
    return text.lower()


def ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
