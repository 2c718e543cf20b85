"""A key holder's file for one study: its keys, the sites' receipts, its decryption log and its stored answers."""

import time
from collections.abc import Iterator
from pathlib import Path

from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import RefusalError
from coxveil_core.storage import Database
from coxveil_core.study.study import Card
from coxveil_core.wire.messages import Terms
from coxveil_core.wire.records import Decryption, Entry, Release, read_record, sign_record

_SCHEMA = """
CREATE TABLE keys (seed BLOB PRIMARY KEY, state BLOB NOT NULL);
CREATE TABLE receipts (site TEXT, sequence INTEGER, analyst TEXT NOT NULL, line TEXT NOT NULL,
                       PRIMARY KEY (site, sequence));
CREATE INDEX receipts_by_analyst ON receipts (site, analyst, sequence);
CREATE TABLE decryptions (sequence INTEGER PRIMARY KEY, job TEXT NOT NULL, round INTEGER NOT NULL,
                          request BLOB NOT NULL, line TEXT NOT NULL, UNIQUE (job, round));
CREATE TABLE answers (job TEXT PRIMARY KEY, round INTEGER NOT NULL, recipient TEXT NOT NULL, expires REAL NOT NULL,
                      partial BLOB NOT NULL);
CREATE TABLE draws (job TEXT, round INTEGER, winner BLOB NOT NULL, PRIMARY KEY (job, round));
CREATE TABLE closed (job TEXT PRIMARY KEY, expires REAL NOT NULL)
"""


class KeyStore:
    def __init__(self, path: Path | None) -> None:
        self._db = Database(path, "key store", _SCHEMA)

    def close(self) -> None:
        self._db.close()

    def key_state(self, seed: bytes) -> bytes | None:
        state: bytes | None = self._db.value("SELECT state FROM keys WHERE seed = ?", seed)
        return state

    def save_key_state(self, seed: bytes, state: bytes) -> None:
        self._db.erase("INSERT OR REPLACE INTO keys VALUES (?, ?)", seed, state)

    def destroy_keys(self, keep: tuple[bytes, ...] = ()) -> None:
        """Erase keys, and leave receipts and the log for audits."""
        self._db.erase(f"DELETE FROM keys WHERE seed NOT IN ({', '.join('?' * len(keep))})", *keep)

    def keep_receipt(self, site: Card, line: str, entry: Entry, digest: str) -> None:
        """Store a verified receipt, unless it cannot be of one history with those that the site signed before."""
        assert isinstance(entry.event, Release)
        with self._db.transaction():
            neighbour = "SELECT line FROM receipts WHERE site = ? AND sequence {} ? ORDER BY sequence {} LIMIT 1"
            earlier, later = (
                self._db.value(neighbour.format(*way), site.signing_key, entry.sequence)
                for way in (("<", "DESC"), (">=", "ASC"))
            )
            if later is not None and read_record(later, Entry, None)[1] == digest:
                return
            if (earlier is not None and not _follows(*read_record(earlier, Entry, None), entry)) or (
                later is not None and not _follows(entry, digest, read_record(later, Entry, None)[0])
            ):
                raise RefusalError(
                    "rollback",
                    f"The ledger of {site.name} contradicts its earlier receipts, as after a restore from a backup. "
                    "Its operator must run `coxveil ledger recover`.",
                )
            row = site.signing_key, entry.sequence, entry.event.analyst, line
            self._db.run("INSERT INTO receipts VALUES (?, ?, ?, ?)", *row)

    def latest_receipts(self, site: Card) -> tuple[str, ...]:
        """The last for each analyst, newest first."""
        query = "SELECT line, max(sequence) FROM receipts WHERE site = ? GROUP BY analyst ORDER BY 2 DESC LIMIT 4096"
        return tuple(line for line, _ in self._db.rows(query, site.signing_key))

    def answered(self, job: str, round_: int) -> bytes | None:
        """The digest of the request that was answered in this round."""
        request: bytes | None = self._db.value(
            "SELECT request FROM decryptions WHERE job = ? AND round = ?", job, round_
        )
        return request

    def log_decryption(
        self,
        identity: Identity,
        study: str,
        terms: Terms,
        receipts: dict[str, tuple[int, str]],
        partial: bytes,
        expires: float,
    ) -> None:
        with self._db.transaction():
            last = self._db.value("SELECT line FROM decryptions ORDER BY sequence DESC LIMIT 1")
            record = Decryption(
                holder=identity.name,
                sequence=self.decryptions(),
                previous="" if last is None else read_record(last, Decryption, None)[1],
                time=time.time(),
                study=study,
                job=terms.job_id,
                round=terms.round,
                request=terms.digest.hex(),
                recipient=terms.recipient,
                receipts=receipts,
            )
            row = record.sequence, terms.job_id, terms.round, terms.digest, sign_record(identity, record)
            self._db.run("INSERT INTO decryptions VALUES (?, ?, ?, ?, ?)", *row)
            # Only a job's latest round can still be wanted.
            self._db.run("DELETE FROM answers WHERE job = ? AND round < ?", terms.job_id, terms.round)
            answer = terms.job_id, terms.round, terms.recipient, expires, partial
            self._db.run("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?, ?)", *answer)

    def decryptions(self) -> int:
        return int(self._db.value("SELECT coalesce(max(sequence) + 1, 0) FROM decryptions"))

    def log(self) -> Iterator[str]:
        return self._db.scan("decryptions", "line")

    def receipts(self) -> Iterator[str]:
        return self._db.scan("receipts", "line")

    def answer(self, job: str, round_: int) -> tuple[str, bytes] | None:
        """The recipient and the signed partial decryption."""
        rows = self._db.rows("SELECT recipient, partial FROM answers WHERE job = ? AND round = ?", job, round_)
        return rows[0] if rows else None

    def draw(self, job: str, round_: int) -> bytes | None:
        winner: bytes | None = self._db.value("SELECT winner FROM draws WHERE job = ? AND round = ?", job, round_)
        return winner

    def save_draw(self, job: str, round_: int, winner: bytes) -> None:
        self._db.run("INSERT INTO draws VALUES (?, ?, ?)", job, round_, winner)

    def is_closed(self, job: str) -> bool:
        return bool(self._db.rows("SELECT 1 FROM closed WHERE job = ?", job))

    def close_job(self, job: str, expires: float) -> None:
        with self._db.transaction():
            self._db.run("INSERT OR IGNORE INTO closed VALUES (?, ?)", job, expires)
            self._db.run("DELETE FROM answers WHERE job = ?", job)

    def prune(self) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM answers WHERE expires < ?", time.time())
            self._db.run("DELETE FROM closed WHERE expires < ?", time.time())


def _follows(earlier: Entry, earlier_digest: str, later: Entry) -> bool:
    """A data set's other studies leave gaps between the receipts that one key holder sees."""
    assert isinstance(later.event, Release)
    return (
        later.sequence > earlier.sequence
        and (later.sequence > earlier.sequence + 1 or later.previous == earlier_digest)
        and later.time >= earlier.time
        and later.totals.covers(earlier.totals.plus(later.event.charge))
    )
