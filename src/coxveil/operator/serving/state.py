"""Whether a party can still record what it does."""

import os
import tempfile
import time
from pathlib import Path

_PROBE_BYTES = 2**16
_PROBE_SECONDS = 1.0


def write_fault(store: Path) -> str:
    """Why a ledger or store could not be written, or nothing. Only a real write finds a full or failing disk."""
    try:
        with tempfile.TemporaryFile(dir=store.parent) as probe:
            probe.write(bytes(_PROBE_BYTES))
            probe.flush()
            os.fsync(probe.fileno())
    except OSError as error:
        return error.strerror or "Input/output error"
    # These are never opened: closing any descriptor of a file drops the locks that SQLite holds on it.
    files = (Path(f"{store}{suffix}") for suffix in ("", "-wal", "-shm"))
    return "A file in it is read-only" if any(file.exists() and not os.access(file, os.W_OK) for file in files) else ""


class StateWatch:
    """For `Party.watches`, once the store is open. Other parties read its words, so they name no path."""

    def __init__(self, store: Path) -> None:
        self._store, self._opened = store, store.stat()
        self._probed_at, self._fault = -_PROBE_SECONDS, ""

    def __call__(self) -> str:
        if time.monotonic() - self._probed_at >= _PROBE_SECONDS:
            self._fault, self._probed_at = self._probe(), time.monotonic()
        return self._fault

    def _probe(self) -> str:
        if fault := write_fault(self._store):
            return f"Its state folder cannot be written: {fault}. Its operator must check that folder and its disk."
        if not (self._store.exists() and os.path.samestat(self._opened, self._store.stat())):
            return "Its state was deleted or replaced while it ran. Its operator must stop it and run `coxveil doctor`."
        return ""
