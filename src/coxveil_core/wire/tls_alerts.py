"""Hearing why the broker hung up, when a write is the first to notice."""

import ssl
from contextlib import suppress
from typing import Any


class AlertReadingSocket(ssl.SSLSocket):
    """In TLS 1.3 a client may write before its certificate is judged, and then fails with the refusal still unread."""

    def send(self, data: Any, flags: int = 0) -> int:
        try:
            return super().send(data, flags)
        except (ssl.SSLEOFError, ConnectionError):
            with suppress(ssl.SSLWantReadError):
                self.recv(1)  # raises the alert, if one came
            raise
