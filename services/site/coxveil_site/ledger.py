"""One data set's ledger: a signed hash chain of every release, across all studies and extracts."""

import secrets
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TypeVar

from coxveil_core.crypto.identity import Identity
from coxveil_core.errors import CoxveilError, RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.storage import Database
from coxveil_core.study.study import Card, Role, Study
from coxveil_core.wire.records import (
    Creation,
    Decision,
    Entry,
    Event,
    Note,
    PolicyChange,
    Question,
    Recovery,
    Release,
    Retirement,
    Screening,
    Totals,
    Voiding,
    read_record,
    sign_record,
)
from coxveil_core.wire.repricing import Prices, StudySpending
from coxveil_site.policy import Allowance, Policy

_SCHEMA = """
CREATE TABLE entries (sequence INTEGER PRIMARY KEY, study TEXT NOT NULL, line TEXT NOT NULL);
CREATE INDEX entries_by_study ON entries (study);
CREATE TABLE analysts (name TEXT PRIMARY KEY, rho REAL NOT NULL);
CREATE TABLE strays (line TEXT PRIMARY KEY);
CREATE TABLE jobs (id TEXT PRIMARY KEY, digest BLOB NOT NULL, study TEXT NOT NULL, fingerprint TEXT NOT NULL,
                   analyst TEXT NOT NULL, state TEXT NOT NULL, rho REAL NOT NULL, expires REAL NOT NULL,
                   spent BLOB NOT NULL, extract BLOB NOT NULL, signed BLOB NOT NULL);
CREATE INDEX jobs_by_state ON jobs (state);
CREATE TABLE job_keys (job TEXT PRIMARY KEY, key BLOB NOT NULL);
CREATE TABLE answers (job TEXT PRIMARY KEY, request BLOB NOT NULL, receipt TEXT NOT NULL, contribution BLOB NOT NULL)
"""
_ADDITIONS = """
CREATE TABLE IF NOT EXISTS party_keys (role TEXT, name TEXT, key TEXT NOT NULL, PRIMARY KEY (role, name));
CREATE TABLE IF NOT EXISTS id_columns (title TEXT PRIMARY KEY);
CREATE TABLE IF NOT EXISTS units (unit TEXT, study TEXT, PRIMARY KEY (unit, study));
CREATE TABLE IF NOT EXISTS step_accounts (job TEXT, step TEXT, rounds INTEGER NOT NULL, rho REAL NOT NULL,
                                          declined INTEGER NOT NULL, PRIMARY KEY (job, step));
CREATE TABLE IF NOT EXISTS draws (job TEXT, round INTEGER, draw TEXT NOT NULL, PRIMARY KEY (job, round))
"""
_CARRIED = ("analysts", "party_keys", "id_columns", "units")
_RECOVERIES, _RETIREMENTS = "recovery", "retirement"
_FILED_UNDER: dict[type[Event], str] = {
    Recovery: _RECOVERIES,
    Retirement: _RETIREMENTS,
    Question: "question",
    Decision: "decision",
    PolicyChange: "policy",
    Voiding: "voiding",
    Screening: "voiding",
}
"""What stands in the study column of an entry that is no release, but must be found again."""
_OfJob = TypeVar("_OfJob", Question, Decision)


class LedgerError(CoxveilError):
    """The ledger is missing, damaged or someone else's."""


class LedgerInUseError(LedgerError):
    """A second replica would double the budget, so only one process may serve a ledger."""


class Ledger:
    def __init__(self, path: Path | None, identity: Identity, dataset: str, *, exclusive: bool) -> None:
        """Use `create` or `open`."""
        self.identity, self.dataset = identity, dataset
        self._lock_file = _lock(path) if path is not None and exclusive else None
        self.db = Database(path, "ledger", _SCHEMA, _ADDITIONS)
        self.unconfirmed: dict[str, str] = {}
        """The names, by id, of studies whose key holders have yet to confirm that this ledger is the latest."""
        self.served: dict[str, Study] = {}
        """By fingerprint, the studies that this process knows the site to serve."""
        self.former: dict[str, Study] = {}
        """Likewise, those that have closed or that the site has left."""
        self._prices, self._study_spending = Prices(), StudySpending()
        self._priced: tuple[int, str] = (-1, "")

    @classmethod
    def create(cls, path: Path | None, identity: Identity, dataset: str, previous: "Ledger | None" = None) -> "Ledger":
        """With `previous`, the site's ledger under an earlier identity, the new one starts from its spending."""
        if previous is not None and previous.strays():
            raise LedgerError("The previous ledger is behind its receipts. Run `coxveil ledger recover` on it first.")
        if path is not None and path.exists():
            raise LedgerError(f"A ledger already exists at {path}, and is never replaced.")
        # Built under another name, so that a crash leaves no half-made ledger.
        draft = None if path is None else path.with_name(f"{path.name}.{secrets.token_hex(4)}.new")
        ledger = cls(draft, identity, dataset, exclusive=False)
        event, totals, budget, delta = Creation(), Totals(), 0.0, zcdp.DEFAULT_DELTA
        if previous is not None:
            last, _ = previous.head()
            event = Creation(
                previous._last_line(), tuple(sorted(previous.prices().trust)), previous.study_spending().totals()
            )
            totals, budget, delta = last.totals, last.epsilon_budget, last.delta
            for table in _CARRIED:
                for row in previous.db.rows(f"SELECT * FROM {table}"):
                    ledger.db.run(f"INSERT INTO {table} VALUES ({', '.join('?' * len(row))})", *row)
        creation = ledger._entry(0, "", 0.0, event, totals, budget, delta)
        ledger.db.run("INSERT INTO entries VALUES (0, '', ?)", creation)
        if path is None or draft is None:
            return ledger
        ledger.close()
        with _lock(path):
            if not path.exists():
                for leftover in ("-wal", "-shm"):  # of a lost ledger: SQLite would apply them to this one
                    path.with_name(path.name + leftover).unlink(missing_ok=True)
                draft.rename(path)
        draft.unlink(missing_ok=True)
        return cls.open(path, identity, dataset)

    @classmethod
    def open(cls, path: Path, identity: Identity, dataset: str, *, exclusive: bool = True) -> "Ledger":
        """The service holds the ledger exclusively. An operator's commands can work beside it."""
        if not path.exists() or not path.stat().st_size:
            raise LedgerError(
                f"There is no ledger at {path}. For a new data set, run `coxveil ledger init`. "
                "If the ledger was lost, run `coxveil ledger recover`."
            )
        ledger = cls(path, identity, dataset, exclusive=exclusive)
        try:
            ledger._require_own(path, whole_chain=exclusive)
        except CoxveilError:
            ledger.close()
            raise
        return ledger

    def close(self) -> None:
        self.db.close()
        if self._lock_file is not None:
            self._lock_file.close()

    def lines(self) -> Iterator[str]:
        return self.db.scan("entries", "line")

    def head(self) -> tuple[Entry, str]:
        return read_record(self._last_line(), Entry, None)

    def prices(self) -> Prices:
        """As of the head. Use it inside a transaction or a snapshot."""
        with self.db.snapshot():
            sequence, line = self._priced
            if line and self.db.value("SELECT line FROM entries WHERE sequence = ?", sequence) != line:
                self._forget_prices()  # that entry's transaction was rolled back
            query = "SELECT sequence, line FROM entries WHERE sequence > ? ORDER BY sequence LIMIT 1000"
            while page := self.db.rows(query, self._priced[0]):
                for row in page:
                    entry, _ = read_record(row[1], Entry, None)
                    self._prices.read(entry)
                    self._study_spending.read(entry, self._prices)
                    self._priced = row
            return self._prices

    def study_spending(self) -> StudySpending:
        """Like `prices`."""
        self.prices()
        return self._study_spending

    def resume(self, earlier: "Ledger") -> None:
        """Take over what a closed `Ledger` had priced. `prices` checks that it still belongs to this file."""
        self._prices, self._study_spending, self._priced = earlier._prices, earlier._study_spending, earlier._priced

    def _forget_prices(self) -> None:
        self._prices, self._study_spending, self._priced = Prices(), StudySpending(), (-1, "")

    def approved(self) -> list[Study]:
        return list((self.former | self.served).values())

    def units(self) -> list[tuple[str, str]]:
        """Each unit of privacy that it has released in, with the id of a study whose receipts say so."""
        return self.db.rows("SELECT unit, study FROM units")

    def note_unit(self, unit: str, study: str) -> None:
        self.db.run("INSERT OR IGNORE INTO units VALUES (?, ?)", unit, study)

    def id_columns(self) -> set[str]:
        return {title for (title,) in self.db.rows("SELECT title FROM id_columns")}

    def set_id_columns(self, titles: set[str]) -> None:
        with self.db.transaction():
            self.db.run("DELETE FROM id_columns")
            for title in titles:
                self.db.run("INSERT INTO id_columns VALUES (?)", title)

    def analysts(self) -> list[str]:
        """Those who have had a release."""
        return [name for (name,) in self.db.rows("SELECT name FROM analysts")]

    def bound_key(self, role: Role, name: str) -> str | None:
        key: str | None = self.db.value("SELECT key FROM party_keys WHERE role = ? AND name = ?", role, name)
        return key

    def bind_key(self, role: Role, name: str, key: str | None) -> None:
        if key is None:
            self.db.run("DELETE FROM party_keys WHERE role = ? AND name = ?", role, name)
        else:
            self.db.run("INSERT OR REPLACE INTO party_keys VALUES (?, ?, ?)", role, name, key)

    def analyst_rho(self, analyst: str) -> float:
        return float(self.db.value("SELECT rho FROM analysts WHERE name = ?", analyst) or 0.0)

    def raise_analyst_rho(self, analyst: str, rho: float) -> None:
        self.db.run("INSERT OR REPLACE INTO analysts VALUES (?, ?)", analyst, max(rho, self.analyst_rho(analyst)))

    def releases(self, study: str) -> int:
        return int(self.db.value("SELECT count(*) FROM entries WHERE study = ?", study))

    def append(self, event: Event, totals: Totals, budget: Allowance, after: tuple[Entry, str] | None = None) -> str:
        """Sign and store the entry that follows the head, or `after`, and return it."""
        with self.db.transaction():
            head = self.head()
            last, previous = after or head
            not_before = max(last.time, head[0].time)
            line = self._entry(last.sequence + 1, previous, not_before, event, totals, budget.epsilon, budget.delta)
            study = event.study if isinstance(event, Release) else _FILED_UNDER.get(type(event), "")
            self.db.run("INSERT INTO entries VALUES (?, ?, ?)", last.sequence + 1, study, line)
            for unit in event.units if isinstance(event, Release) else ():
                self.note_unit(unit, study)
            return line

    def note(self, event: Note, policy: Policy) -> None:
        with self.db.transaction():
            self.append(event, self.head()[0].totals, policy.budget)

    def note_policy(self, policy: Policy) -> None:
        with self.db.transaction():
            change, line = PolicyChange(policy.public()), self._last_filed(PolicyChange)
            if not line or read_record(line, Entry, None)[0].event != change:
                self.note(change, policy)

    def noted(self, kind: type[_OfJob], job_id: str) -> _OfJob | None:
        rows = self.db.rows("SELECT line FROM entries WHERE study = ? AND instr(line, ?)", _FILED_UNDER[kind], job_id)
        events = (read_record(line, Entry, None)[0].event for (line,) in rows)
        return next((event for event in events if isinstance(event, kind) and event.job == job_id), None)

    def last_voiding(self) -> str:
        """The latest entry that ended the guarantee without a release, and so went to no key holder as a receipt."""
        return self._last_filed(Voiding)

    def _last_filed(self, kind: type[Event]) -> str:
        query = "SELECT line FROM entries WHERE study = ? ORDER BY sequence DESC LIMIT 1"
        return str(self.db.value(query, _FILED_UNDER[kind]) or "")

    def known_releases(self) -> Iterator[Release]:
        """Its own, and those of the receipts that it recovered from, oldest first."""
        for line in self.lines():
            entry = read_record(line, Entry, None)[0]
            yield from _releases([entry, *_recovered(entry)])

    def studies(self) -> set[str]:
        """The ids of those for which it holds a release, or a recovered receipt of one."""
        found = {study for (study,) in self.db.rows("SELECT DISTINCT study FROM entries")}
        return found - {"", *_FILED_UNDER.values()} | self.recovered_studies()

    def recovered_studies(self) -> set[str]:
        return {release.study for entry in self._filed(_RECOVERIES) for release in _releases(_recovered(entry))}

    def retire(self, heir: Card, budget: Allowance) -> None:
        self.append(Retirement(heir.signing_key), self.head()[0].totals, budget)

    def retirements(self) -> list[Entry]:
        return self._filed(_RETIREMENTS)

    def _filed(self, under: str) -> list[Entry]:
        rows = self.db.rows("SELECT line FROM entries WHERE study = ? ORDER BY sequence", under)
        return [read_record(line, Entry, None)[0] for (line,) in rows]

    @property
    def retired(self) -> bool:
        """For good, whatever a recovery adds later."""
        return bool(self.retirements())

    def last_recovery(self) -> Entry | None:
        line = self._last_filed(Recovery)
        return read_record(line, Entry, None)[0] if line else None

    def compare(self, receipt: str) -> None:
        """Note a receipt that bears this site's signature, but whose spending the ledger does not hold."""
        entry, digest = read_record(receipt, Entry, self.identity.card)
        own = self.db.value("SELECT line FROM entries WHERE sequence = ?", entry.sequence)
        if own is not None and read_record(own, Entry, None)[1] == digest:
            return
        for (line,) in self.db.rows("SELECT line FROM entries WHERE study = ?", _RECOVERIES):
            recovery = read_record(line, Entry, None)[0].event
            assert isinstance(recovery, Recovery)
            for base, _ in (read_record(kept, Entry, None) for kept in recovery.receipts):
                if entry.sequence <= base.sequence and entry.time <= base.time and base.totals.covers(entry.totals):
                    return
        self.db.run("INSERT OR IGNORE INTO strays VALUES (?)", receipt)

    def strays(self) -> list[str]:
        """While there is one, the ledger is behind and nothing is released."""
        return [line for (line,) in self.db.rows("SELECT line FROM strays")]

    def _last_line(self) -> str:
        return str(self.db.value("SELECT line FROM entries ORDER BY sequence DESC LIMIT 1") or "")

    def _entry(
        self,
        sequence: int,
        previous: str,
        not_before: float,
        event: Event,
        totals: Totals,
        epsilon_budget: float,
        delta: float,
    ) -> str:
        entry = Entry(
            site=self.identity.name,
            dataset=self.dataset,
            sequence=sequence,
            previous=previous,
            # Key holders take time that runs backwards for a restored ledger, so a clock correction must not show.
            time=max(time.time(), not_before),
            event=event,
            totals=totals,
            epsilon=totals.epsilon(delta),
            epsilon_alone=totals.epsilon_alone(delta),
            epsilon_budget=epsilon_budget,
            delta=delta,
        )
        return sign_record(self.identity, entry)

    def _require_own(self, path: Path, *, whole_chain: bool) -> None:
        """The signature on the head vouches for every entry that is chained to it."""
        advice = "Move it aside, restore a backup if you have one, and run `coxveil ledger recover`."
        try:
            head, _ = read_record(self._last_line(), Entry, self.identity.card)
            previous = ""
            for line in self.lines() if whole_chain else ():
                entry, digest = read_record(line, Entry, None)
                if entry.previous != previous and not isinstance(entry.event, Recovery):
                    raise LedgerError(f"The ledger {path} is damaged at entry {entry.sequence}. {advice}")
                previous = digest
        except RefusalError as error:
            raise LedgerError(f"The ledger {path} is damaged, or is another site's. {error} {advice}") from error
        if head.dataset != self.dataset:
            raise LedgerError(
                f"The ledger {path} is for the data set {head.dataset!r}, and the policy names {self.dataset!r}. "
                "Renaming a data set does not renew its budget: restore the name."
            )


def _recovered(entry: Entry) -> list[Entry]:
    lines = entry.event.receipts if isinstance(entry.event, Recovery) else ()
    return sorted((read_record(line, Entry, None)[0] for line in lines), key=lambda receipt: receipt.time)


def _releases(entries: list[Entry]) -> list[Release]:
    return [entry.event for entry in entries if isinstance(entry.event, Release)]


def _lock(path: Path) -> IO[bytes]:
    import fcntl  # only a serving site locks its ledger, and audits also run where there is no fcntl

    path.parent.mkdir(parents=True, exist_ok=True, mode=0o700)
    file = path.with_name(f"{path.name}.lock").open("ab")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError as error:
        file.close()
        raise LedgerInUseError(f"Another process is serving the ledger {path}. Stop it first.") from error
    return file
