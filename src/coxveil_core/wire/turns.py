"""The sites of one process take turns. Dozens of busy threads would spend most of their time passing Python's lock."""

import ctypes
import platform
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from coxveil_core.kernel.cores import CORES
from coxveil_core.study.study import Card, Roster

_LONGEST_WAIT_SECONDS = 2.0
_M_ARENA_MAX = -8
_turns = threading.Semaphore(CORES)
_line = threading.Lock()
_last_taken = 0.0


def share_heaps() -> None:
    """Call it before the parties' threads start. glibc would give each its own heap, which keeps what is freed."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, CORES)


def tick_pace(party: Card, roster: Roster) -> float:
    """Only sites are many, and only the other roles end a round's waits on a tick."""
    return roster.pace if party.role == "site" else 1.0


def turn(party: Card) -> AbstractContextManager[None]:
    """Other roles never wait, since each must keep up with all the sites."""
    return _site_turn() if party.role == "site" else nullcontext()


@contextmanager
def _site_turn() -> Iterator[None]:
    """While long computations hold every turn, the other sites go ahead without one, or they would fall silent."""
    global _last_taken
    with _line:
        if taken := _turns.acquire(timeout=max(0.0, _last_taken + _LONGEST_WAIT_SECONDS - time.monotonic())):
            _last_taken = time.monotonic()
    try:
        yield
    finally:
        if taken:
            _turns.release()
