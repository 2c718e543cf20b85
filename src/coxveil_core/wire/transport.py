"""The seam between a service and whatever carries its bytes."""

from collections.abc import Callable
from typing import Protocol

from coxveil_core.study.study import Role

SITES = "*sites"
HOLDERS = "*keyholders"
"""An address is a party's name or one of these two groups, which the transport fans out. A key holder that writes
to `HOLDERS` gets a copy too."""

ROUTES: dict[Role, frozenset[Role]] = {
    "analyst": frozenset({"aggregator"}),
    "aggregator": frozenset({"analyst", "site", "keyholder"}),
    "site": frozenset({"aggregator", "keyholder"}),
    "keyholder": frozenset({"aggregator", "keyholder", "site"}),
}
"""Who may write to whom."""

Send = Callable[[str, bytes], None]
"""Sends bytes to an address, from any thread. Raises `TransportError` unless the transport has taken them over."""


class TransportError(Exception):
    """The broker is out of reach, or would not take a message. Senders try again later."""


class Service(Protocol):
    """One party in one study. Its transport makes these calls from one worker thread, never from its I/O loop."""

    def handle(self, data: bytes) -> None:
        """Returning acknowledges the message. `TransportError` asks for it again; any other exception dead-letters it.

        Delivery is at least once, in any order, so this must be idempotent.
        """

    def tick(self) -> None:
        """Called about once a second while connected, between messages, and first on connecting."""


class Mailbox(Protocol):
    """An analyst's short-lived line. Replies sent while it is shut are lost, so the analyst asks again."""

    def send(self, address: str, data: bytes) -> None: ...

    def receive(self, timeout: float) -> bytes | None: ...

    def close(self) -> None: ...
