"""The SQLite files in which services keep what must survive a crash."""

import os
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

from coxveil_core.errors import CoxveilError

FORMAT = 1


class StorageError(CoxveilError):
    """A file cannot be read or written, perhaps only for now, as on a full disk."""


class Database:
    """One file, shared by threads. A transaction is on disk when its block ends. With no path it lives in memory."""

    def __init__(self, path: Path | None, kind: str, schema: str, additions: str = "") -> None:
        """`additions` creates, if they do not exist, the tables that older files of this format lack."""
        self._label = f"The {kind} {path or '(in memory)'}"
        self._lock = threading.RLock()
        if path is not None and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        with self._errors():
            self._connection = sqlite3.connect(path or ":memory:", 30, isolation_level=None, check_same_thread=False)
            self._connection.executescript(
                "PRAGMA page_size = 16384; PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL;"
                "PRAGMA secure_delete = OFF; PRAGMA wal_autocheckpoint = 500; PRAGMA journal_size_limit = 16777216"
            )
            if not self.rows("SELECT 1 FROM sqlite_master"):
                self._connection.executescript(f"BEGIN IMMEDIATE; {schema}; PRAGMA user_version = {FORMAT}; COMMIT")
        if (version := self.value("PRAGMA user_version")) != FORMAT:
            self.close()
            raise StorageError(f"{self._label} has format {version}, and this version reads {FORMAT}. Upgrade Coxveil.")
        with self._errors():
            self._connection.executescript(additions)

    def rows(self, statement: str, *arguments: object) -> list[Any]:
        with self._lock, self._errors():
            return self._connection.execute(statement, arguments).fetchall()

    def value(self, statement: str, *arguments: object) -> Any:
        """The first column of the first row, or None."""
        rows = self.rows(statement, *arguments)
        return rows[0][0] if rows else None

    run = rows

    def scan(self, table: str, column: str) -> Iterator[Any]:
        """A column in the order of insertion, without holding it all in memory."""
        last = -1
        while page := self.rows(f"SELECT rowid, {column} FROM {table} WHERE rowid > ? ORDER BY rowid LIMIT 1000", last):
            last = page[-1][0]
            yield from (value for _, value in page)

    def transaction(self) -> AbstractContextManager[None]:
        return self._begun("BEGIN IMMEDIATE")

    def snapshot(self) -> AbstractContextManager[None]:
        """For several reads that must agree. It keeps no other process from writing."""
        return self._begun("BEGIN")

    @contextmanager
    def _begun(self, begin: str) -> Iterator[None]:
        with self._lock:
            if self._connection.in_transaction:
                yield
                return
            self.run(begin)
            try:
                yield
                self.run("COMMIT")
            finally:
                if self._connection.in_transaction:
                    self.run("ROLLBACK")

    def erase(self, statement: str, *arguments: object) -> None:
        """Delete rows so that neither the file nor its write-ahead log keeps a copy."""
        with self._lock:
            self.run("PRAGMA secure_delete = ON")
            self.run(statement, *arguments)
            self.run("PRAGMA secure_delete = OFF")
            self.run("PRAGMA wal_checkpoint(TRUNCATE)")

    def close(self) -> None:
        with self._lock:
            self._connection.close()

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise StorageError(f"{self._label} cannot be used: {error}. Check the file and its disk.") from error
