"""Who is signed in. It is kept in the process, so that signing out or restarting really ends a session."""

import secrets
import threading
from collections.abc import Callable
from dataclasses import dataclass

Clock = Callable[[], float]
LINK_SECONDS = 15 * 60


@dataclass(frozen=True)
class Officer:
    """`person` is what the ledger records."""

    name: str
    person: str
    may_decide: bool


class Sessions:
    def __init__(self, seconds: float, clock: Clock) -> None:
        self._seconds, self._clock = seconds, clock
        self._open: dict[str, tuple[Officer, float]] = {}
        self._lock = threading.Lock()

    def begin(self, officer: Officer) -> str:
        token, now = secrets.token_urlsafe(32), self._clock()
        with self._lock:
            self._open = {key: session for key, session in self._open.items() if now < session[1]}
            self._open[token] = officer, now + self._seconds
        return token

    def officer(self, token: str) -> Officer | None:
        officer, end = self._open.get(token, (None, 0.0))
        return officer if self._clock() < end else None

    def end(self, token: str) -> None:
        with self._lock:
            self._open.pop(token, None)


class OneTimeLink:
    def __init__(self, announce: Callable[[str], None], clock: Clock) -> None:
        self._announce, self._clock = announce, clock
        self._token, self._end = "", 0.0
        self._lock = threading.Lock()

    def offer(self) -> None:
        """An unused link stays as it is, so that nobody can spoil it by asking for another."""
        with self._lock:
            if not self._valid():
                self._token, self._end = secrets.token_urlsafe(32), self._clock() + LINK_SECONDS
                self._announce(self._token)

    def redeem(self, token: str) -> bool:
        with self._lock:
            if not (self._valid() and secrets.compare_digest(token.encode(), self._token.encode())):
                return False
            self._token = ""
            return True

    def _valid(self) -> bool:
        return bool(self._token) and self._clock() < self._end
