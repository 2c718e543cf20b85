"""What a verifier keeps of each open job, so that it can run the driver again after a restart."""

import time
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats, pack, unpack
from coxveil_core.engine.outcome import Checks
from coxveil_core.kernel.query import Query
from coxveil_core.storage import Database
from coxveil_core.wire.messages import Engage

SCHEMA = """
CREATE TABLE IF NOT EXISTS engagements (job TEXT PRIMARY KEY, expires REAL NOT NULL, engage BLOB NOT NULL);
CREATE TABLE IF NOT EXISTS transcripts (job TEXT, round INTEGER, query BLOB NOT NULL, total BLOB, checks BLOB,
                                        PRIMARY KEY (job, round))
"""


@dataclass(frozen=True)
class Countersigned:
    """A round's query as the sites receive it. It has a `total` once the verifier has opened that."""

    query: Query
    total: Floats | None = None
    checks: Checks = Checks()  # noqa: RUF009


class Transcripts:
    def __init__(self, db: Database) -> None:
        self._db = db

    def engage(self, job: str, expires: float, engage: Engage) -> None:
        """The first engagement for a job stands."""
        self._db.run("INSERT OR IGNORE INTO engagements VALUES (?, ?, ?)", job, expires, pack(engage))

    def engagement(self, job: str) -> Engage | None:
        data = self._db.value("SELECT engage FROM engagements WHERE job = ? AND expires > ?", job, time.time())
        return None if data is None else unpack(data, Engage)

    def round(self, job: str, round_: int) -> Countersigned | None:
        select = "SELECT query, total, checks FROM transcripts WHERE job = ? AND round = ?"
        for query, total, checks in self._db.rows(select, job, round_):
            if total is None:
                return Countersigned(unpack(query, Query))
            return Countersigned(unpack(query, Query), np.frombuffer(total, "<f8").copy(), unpack(checks, Checks))
        return None

    def begin_round(self, job: str, round_: int, query: Query) -> None:
        self._db.run("INSERT INTO transcripts (job, round, query) VALUES (?, ?, ?)", job, round_, pack(query))

    def save_round(self, job: str, round_: int, total: Floats, checks: Checks) -> None:
        row = total.astype("<f8").tobytes(), pack(checks), job, round_
        self._db.run("UPDATE transcripts SET total = ?, checks = ? WHERE job = ? AND round = ?", *row)

    def forget(self, job: str) -> None:
        self._db.run("DELETE FROM engagements WHERE job = ?", job)
        self._db.run("DELETE FROM transcripts WHERE job = ?", job)

    def prune(self) -> None:
        self._db.run("DELETE FROM engagements WHERE expires < ?", time.time())
        self._db.run("DELETE FROM transcripts WHERE job NOT IN (SELECT job FROM engagements)")
