"""A key holder's file for one study: its keys, the sites' receipts, its decryption log and its stored answers."""

import time
from collections.abc import Iterator
from pathlib import Path

from coxveil_core.arrays import pack, unpack
from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import RefusalError
from coxveil_core.storage import Database
from coxveil_core.study.study import Card
from coxveil_core.wire.messages import Claim, Terms
from coxveil_core.wire.records import SCREENING_CHARGE, Decryption, Entry, Release, read_record, sign_record
from coxveil_keyholder import transcripts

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
_ADDITIONS = """
CREATE TABLE IF NOT EXISTS claims (job TEXT, round INTEGER, claim BLOB NOT NULL, winner BLOB NOT NULL,
                                   PRIMARY KEY (job, round));
CREATE TABLE IF NOT EXISTS copies (job TEXT, round INTEGER, recipient TEXT NOT NULL, partial BLOB NOT NULL,
                                   PRIMARY KEY (job, round));
"""


class KeyStore:
    def __init__(self, path: Path | None) -> None:
        self._db = Database(path, "key store", _SCHEMA, _ADDITIONS + transcripts.SCHEMA)
        self.transcripts = transcripts.Transcripts(self._db)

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
            row = (
                site.signing_key,
                entry.sequence,
                entry.event.analyst if isinstance(entry.event, Release) else "",
                line,
            )
            self._db.run("INSERT INTO receipts VALUES (?, ?, ?, ?)", *row)

    def latest_receipts(self, site: Card) -> tuple[str, ...]:
        """The last for each analyst, and the last that voided the guarantee with no release, newest first."""
        query = "SELECT line, max(sequence) FROM receipts WHERE site = ? GROUP BY analyst ORDER BY 2 DESC LIMIT 4096"
        return tuple(line for line, _ in self._db.rows(query, site.signing_key))

    def is_from_first_release(self, site: Card, request: bytes) -> bool:
        """Whether the site's own receipt for this round shows that it runs version 0.1.0."""
        query = "SELECT line FROM receipts WHERE site = ? AND instr(line, ?) ORDER BY sequence DESC LIMIT 1"
        line = self._db.value(query, site.signing_key, request.hex())
        release = None if line is None else read_record(line, Entry, None)[0].event
        return isinstance(release, Release) and release.request == request.hex() and not release.units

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
        partials: dict[str, bytes],
        expires: float,
    ) -> None:
        """`partials` has the signed message for the round's recipient, and any copy for the verifier."""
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
            answer = terms.job_id, terms.round, terms.recipient, expires, partials[terms.recipient]
            self._db.run("INSERT OR IGNORE INTO answers VALUES (?, ?, ?, ?, ?)", *answer)
            for verifier in partials.keys() - {terms.recipient}:
                self._db.run("DELETE FROM copies WHERE job = ? AND round < ?", terms.job_id, terms.round)
                copy = terms.job_id, terms.round, verifier, partials[verifier]
                self._db.run("INSERT INTO copies VALUES (?, ?, ?, ?)", *copy)

    def decryptions(self) -> int:
        return int(self._db.value("SELECT coalesce(max(sequence) + 1, 0) FROM decryptions"))

    def log(self) -> Iterator[str]:
        return self._db.scan("decryptions", "line")

    def receipts(self) -> Iterator[str]:
        return self._db.scan("receipts", "line")

    def answers(self, job: str, round_: int) -> dict[str, bytes]:
        """The signed partial decryptions, by recipient."""
        select = "SELECT recipient, partial FROM {} WHERE job = ? AND round = ?"
        return dict(row for table in ("answers", "copies") for row in self._db.rows(select.format(table), job, round_))

    def draw(self, job: str, round_: int) -> bytes | None:
        winner: bytes | None = self._db.value("SELECT winner FROM draws WHERE job = ? AND round = ?", job, round_)
        return winner

    def claim(self, job: str, round_: int) -> Claim | None:
        """That of a draw which may not be published yet."""
        data = self._db.value("SELECT claim FROM claims WHERE job = ? AND round = ?", job, round_)
        return None if data is None else unpack(data, Claim)

    def save_claim(self, claim: Claim, winner: bytes) -> None:
        row = claim.terms.job_id, claim.terms.round, pack(claim), winner
        self._db.run("INSERT INTO claims VALUES (?, ?, ?, ?)", *row)

    def publish_draw(self, job: str, round_: int) -> None:
        with self._db.transaction():
            where = "WHERE job = ? AND round = ?"
            self._db.run(f"INSERT INTO draws SELECT job, round, winner FROM claims {where}", job, round_)
            self._db.run(f"DELETE FROM claims {where}", job, round_)

    def is_closed(self, job: str) -> bool:
        return bool(self._db.rows("SELECT 1 FROM closed WHERE job = ?", job))

    def close_job(self, job: str, expires: float) -> None:
        with self._db.transaction():
            self._db.run("INSERT OR IGNORE INTO closed VALUES (?, ?)", job, expires)
            self._db.run("DELETE FROM answers WHERE job = ?", job)
            self._db.run("DELETE FROM copies WHERE job = ?", job)
            self.transcripts.forget(job)

    def prune(self) -> None:
        with self._db.transaction():
            self._db.run("DELETE FROM answers WHERE expires < ?", time.time())
            self._db.run("DELETE FROM copies WHERE job NOT IN (SELECT job FROM answers)")
            self.transcripts.prune()
            self._db.run("DELETE FROM closed WHERE expires < ?", time.time())


def _follows(earlier: Entry, earlier_digest: str, later: Entry) -> bool:
    """A data set's other studies leave gaps between the receipts that one key holder sees."""
    charge = later.event.charge if isinstance(later.event, Release) else SCREENING_CHARGE
    return (
        later.sequence > earlier.sequence
        and (later.sequence > earlier.sequence + 1 or later.previous == earlier_digest)
        and later.time >= earlier.time
        and later.totals.covers(earlier.totals.plus(charge))
    )
