"""Sharing the machine's cores among the sites of one process."""

import os
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import Any

CORES = max(2, os.cpu_count() or 1)
"""At least two, so that one long computation never holds up every other party."""
_turns = threading.Semaphore(CORES)
_lock = threading.Lock()
_limit = ExitStack()
_computing = 0


@cache
def _pools() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def computing(*, small_products: bool) -> Iterator[None]:
    """Take a core. BLAS keeps its own threads only for a lone site with large products: otherwise they just spin."""
    global _computing
    with _turns:
        with _lock:
            _computing += 1
            if _computing == 2 or small_products:
                _limit.enter_context(_pools().limit(limits=1, user_api="blas"))
        try:
            yield
        finally:
            with _lock:
                _computing -= 1
                if not _computing:
                    _limit.close()
