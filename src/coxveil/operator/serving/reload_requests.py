"""`coxveil party reload` and the running site talk through files in the state folder, so faults stay at the site."""

import logging
import secrets
import time
from collections.abc import Callable
from contextlib import suppress

from coxveil.party.files import write_secret
from coxveil.party.home import Home
from coxveil_core.errors import CoxveilError, DataError, InputError

_log = logging.getLogger(__name__)
_PATIENCE_SECONDS = 15.0


class ReloadRequests:
    """A request is a file that ends in `asked`, then in `taken`, and is answered by one that ends in `answer`."""

    def __init__(self, home: Home) -> None:
        self._folder, self._party = home.state, home.identity.name
        self._prefix = f"{self._party}.reload-"

    def ask(self) -> None:
        asked = self._folder / f"{self._prefix}{secrets.token_hex(8)}.asked"
        taken, answer = asked.with_suffix(".taken"), asked.with_suffix(".answer")
        write_secret(asked, "")
        try:
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while (asked.exists() and time.monotonic() < deadline) or taken.exists():
                time.sleep(0.05)
            if not answer.exists():
                raise InputError(
                    f"No site that runs on {self._folder} took the request. Check --state, or try again if the site "
                    "is busy reading. A site that is stopped reads its data when it starts."
                )
            if fault := answer.read_text(encoding="utf-8"):
                raise DataError(f"{fault}\nNothing was reloaded, and the old rows go on serving.")
        finally:
            for path in (asked, answer):
                path.unlink(missing_ok=True)

    def clear(self) -> None:
        for path in self._folder.glob(f"{self._prefix}*"):
            path.unlink(missing_ok=True)

    def answer(self, reload: Callable[[], None]) -> bool:
        """Whether a request was met."""
        met = False
        for asked in self._folder.glob(f"{self._prefix}*.asked"):
            with suppress(FileNotFoundError):  # it was withdrawn
                taken = asked.rename(asked.with_suffix(".taken"))
                try:
                    fault = self._attempt(reload)
                    write_secret(asked.with_suffix(".answer"), fault)
                    met = met or not fault
                finally:
                    taken.unlink()
        return met

    def _attempt(self, reload: Callable[[], None]) -> str:
        labels = {"party": self._party}
        try:
            reload()
        except (CoxveilError, OSError, MemoryError) as error:
            _log.warning("The data was not reloaded. `coxveil party reload` was told why.", extra=labels)
            return str(error) or "There is not enough memory to hold the old and the new rows."
        _log.info("The data was reloaded.", extra=labels)
        return ""
