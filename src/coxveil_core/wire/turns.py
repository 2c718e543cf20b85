"""The sites of one process take turns. Dozens of busy threads would spend most of their time passing Python's lock."""

import ctypes
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from coxveil_core.kernel.cores import CORES
from coxveil_core.study.study import Card, Roster

_M_ARENA_MAX = -8


def share_heaps() -> None:
    """Call it before the parties' threads start. glibc would give each its own heap, which keeps what is freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, CORES)


def tick_pace(party: Card, roster: Roster) -> float:
    """Only sites are many, and only the other roles end a round's waits on a tick."""
    return roster.pace if party.role == "site" else 1.0


class Turns:
    """Once no turn has come free for `patience` seconds, sites go ahead without one, or they would fall silent."""

    def __init__(self, at_once: int, patience: float) -> None:
        self._free, self._patience = threading.Semaphore(at_once), patience
        self._line, self._last_taken = threading.Lock(), 0.0

    @contextmanager
    def take(self, party: Card) -> Iterator[None]:
        """Other roles never wait, since each must keep up with all the sites."""
        taken = party.role == "site" and self._wait()
        try:
            yield
        finally:
            if taken:
                self._free.release()

    def _wait(self) -> bool:
        with self._line:
            if taken := self._free.acquire(timeout=max(0.0, self._last_taken + self._patience - time.monotonic())):
                self._last_taken = time.monotonic()
            return taken


turn = Turns(CORES, patience=2.0).take
