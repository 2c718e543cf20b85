"""The aggregator's file for one study: jobs, the rounds of unfinished ones, and each site's latest standing."""

import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from coxveil_aggregator.spending import spending
from coxveil_core.arrays import Floats, pack, unpack
from coxveil_core.crypto.identity import digest
from coxveil_core.engine.outcome import Checks
from coxveil_core.kernel.query import Query
from coxveil_core.storage import Database
from coxveil_core.wire import envelope
from coxveil_core.wire.driving import Agreement, seed_of
from coxveil_core.wire.envelope import Signed
from coxveil_core.wire.messages import Job
from coxveil_core.wire.records import Standing
from coxveil_core.wire.reports import Assurance, JobNews, JobSummary, State

_SCHEMA = """
CREATE TABLE jobs (id TEXT PRIMARY KEY, analyst TEXT NOT NULL, analysis TEXT NOT NULL, state TEXT NOT NULL,
                   issued REAL NOT NULL, expires REAL NOT NULL, rounds INTEGER NOT NULL DEFAULT 0,
                   signed BLOB NOT NULL, seed BLOB NOT NULL, honest_sites INTEGER, has_selector INTEGER,
                   note TEXT NOT NULL DEFAULT '', result BLOB NOT NULL DEFAULT x'', finished REAL NOT NULL DEFAULT 0);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE TABLE receipts (job TEXT PRIMARY KEY, lines BLOB NOT NULL);
CREATE TABLE sums (job TEXT, round INTEGER, request BLOB NOT NULL, total BLOB NOT NULL, PRIMARY KEY (job, round));
CREATE TABLE standings (site TEXT PRIMARY KEY, queries INTEGER NOT NULL, standing BLOB NOT NULL)
"""
_ADDITIONS = "CREATE TABLE IF NOT EXISTS assurances (job TEXT PRIMARY KEY, assurance BLOB NOT NULL)"
_SUMMARY = "id, analysis, state, issued, expires, rounds"
_UNFINISHED = "state IN ('waiting', 'running')"
_LISTED_JOBS = 200
_DIGEST_BYTES = 32


@dataclass(frozen=True)
class Sent:
    """A round's request, and its sum once that is open. `query` is None if only another query's digest was kept."""

    query: Query | None
    total: Floats | None


class JobStore:
    def __init__(self, path: Path | None) -> None:
        self._db = Database(path, "job store", _SCHEMA, _ADDITIONS)

    def close(self) -> None:
        self._db.close()

    def add(self, job: Signed[Job]) -> None:
        message = job.message
        self._db.run(
            "INSERT INTO jobs (id, analyst, analysis, state, issued, expires, signed, seed) "
            "VALUES (?, ?, ?, 'waiting', ?, ?, ?, ?)",
            *(message.id, job.sender.name, message.analysis, message.issued, message.expires, job.data),
            seed_of(job),
        )

    def analyst(self, job_id: str) -> str | None:
        name: str | None = self._db.value("SELECT analyst FROM jobs WHERE id = ?", job_id)
        return name

    def signed(self, job_id: str) -> bytes:
        return bytes(self._db.value("SELECT signed FROM jobs WHERE id = ?", job_id))

    def seed(self, job_id: str) -> bytes:
        """Stored, because earlier versions drew it at random."""
        return bytes(self._db.value("SELECT seed FROM jobs WHERE id = ?", job_id))

    def unfinished(self) -> list[str]:
        return [job_id for (job_id,) in self._db.rows(f"SELECT id FROM jobs WHERE {_UNFINISHED} ORDER BY issued")]

    def news(self, job_id: str) -> JobNews:
        [row] = self._db.rows(f"SELECT {_SUMMARY}, note, signed, result, finished FROM jobs WHERE id = ?", job_id)
        summary, (note, signed, result, finished) = JobSummary(*row[:6]), row[6:]
        if summary.state != "done":
            return JobNews(summary, note)
        lines = self._db.value("SELECT lines FROM receipts WHERE job = ?", job_id)
        receipts = unpack(lines, tuple[str, ...]) if lines else ()
        return JobNews(summary, note, signed, result, receipts, finished, self._assurance(job_id))

    def _assurance(self, job_id: str) -> Assurance:
        data = self._db.value("SELECT assurance FROM assurances WHERE job = ?", job_id)
        return Assurance() if data is None else unpack(data, Assurance)

    def _assure(self, job_id: str, assurance: Assurance) -> None:
        self._db.run("INSERT OR REPLACE INTO assurances VALUES (?, ?)", job_id, pack(assurance))

    def save_endorsement(self, job_id: str, endorsement: bytes, salt: bytes) -> None:
        self._assure(job_id, Assurance(self._assurance(job_id).checks, endorsement, salt))

    def summaries(self, analyst: str) -> tuple[JobSummary, ...]:
        query = f"SELECT {_SUMMARY} FROM jobs WHERE analyst = ? ORDER BY issued DESC LIMIT {_LISTED_JOBS}"
        return tuple(JobSummary(*row) for row in self._db.rows(query, analyst))

    def counts(self) -> dict[str, int]:
        return dict(self._db.rows("SELECT state, count(*) FROM jobs GROUP BY state"))

    def rounds_opened(self) -> int:
        return int(self._db.value("SELECT total(rounds) FROM jobs"))

    def agreement(self, job_id: str) -> Agreement | None:
        [(honest_sites, has_selector)] = self._db.rows(
            "SELECT honest_sites, has_selector FROM jobs WHERE id = ?", job_id
        )
        return None if honest_sites is None else Agreement(honest_sites, bool(has_selector))

    def start(self, job_id: str, agreement: Agreement) -> None:
        self._db.run(
            f"UPDATE jobs SET state = 'running', honest_sites = ?, has_selector = ? WHERE id = ? AND {_UNFINISHED}",
            *(agreement.honest_sites, agreement.has_selector, job_id),
        )

    def sent(self, job_id: str, round_: int, asked: Query) -> Sent | None:
        """What went out in this round before a restart, if anything did."""
        for request, total in self._db.rows(
            "SELECT request, total FROM sums WHERE job = ? AND round = ?", job_id, round_
        ):
            query = asked if request == digest("query", pack(asked)) else _query(request)
            return Sent(query, np.frombuffer(total, "<f8").copy() if total else None)
        return None

    def begin_round(self, job_id: str, round_: int, query: Query) -> bool:
        """Record a request before it is sent. False if the job has ended, as its note would not count it."""
        with self._db.transaction():
            if not self._is_unfinished(job_id):
                return False
            self._db.run("INSERT OR IGNORE INTO sums VALUES (?, ?, ?, x'')", job_id, round_, pack(query))
            return True

    def save_round(
        self,
        job_id: str,
        round_: int,
        total: Floats,
        receipts: tuple[str, ...],
        standings: list[Standing],
        checks: Checks,
    ) -> None:
        with self._db.transaction():
            self._assure(job_id, Assurance(self._assurance(job_id).checks.plus(checks)))
            self.raise_standings(standings)
            row = total.astype("<f8").tobytes(), job_id, round_
            self._db.run("UPDATE sums SET total = ? WHERE job = ? AND round = ?", *row)
            self._db.run("INSERT OR REPLACE INTO receipts VALUES (?, ?)", job_id, pack(receipts))
            self._db.run("UPDATE jobs SET rounds = ? WHERE id = ?", round_, job_id)

    def finish(self, job_id: str, state: State, note: str, result: bytes = b"") -> None:
        """The first ending stands. The note of a job that has no result ends with what it spent."""
        with self._db.transaction():
            if state != "done" and self._is_unfinished(job_id):
                note = f"{note} {self._spending(job_id)}"
            self._db.run(
                f"UPDATE jobs SET state = ?, note = ?, result = ?, finished = ? WHERE id = ? AND {_UNFINISHED}",
                *(state, note, result, time.time(), job_id),
            )
            self._db.run("DELETE FROM sums WHERE job = ?", job_id)

    def _is_unfinished(self, job_id: str) -> bool:
        return bool(self._db.rows(f"SELECT 1 FROM jobs WHERE id = ? AND {_UNFINISHED}", job_id))

    def _spending(self, job_id: str) -> str:
        agreement = self.agreement(job_id)
        rows = self._db.rows("SELECT request, length(total) FROM sums WHERE job = ?", job_id)
        sent = [None if (query := _query(request)) is None else query.mechanism for request, _ in rows]
        job, settled = envelope.reopen(self.signed(job_id), Job), all(length for _, length in rows)
        return spending(job, sent, agreement.honest_sites if agreement else 1, settled=settled)

    def standings(self) -> dict[str, Standing]:
        return {site: unpack(data, Standing) for site, data in self._db.rows("SELECT site, standing FROM standings")}

    def raise_standings(self, standings: list[Standing]) -> None:
        """An older statement, replayed or from a restored ledger, never lowers a figure."""
        with self._db.transaction():
            for standing in standings:
                self._db.run(
                    "INSERT INTO standings VALUES (?1, ?2, ?3) ON CONFLICT (site) "
                    "DO UPDATE SET queries = ?2, standing = ?3 WHERE queries <= ?2 AND standing != ?3",
                    *(standing.site, standing.queries, pack(standing)),
                )


def _query(request: bytes) -> Query | None:
    """None for a round that an earlier version stored, which kept only its query's digest."""
    return None if len(request) == _DIGEST_BYTES else unpack(request, Query)
