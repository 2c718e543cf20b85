"""Replaying one site's ledger: its chain, its signatures, and every figure recomputed from the mechanisms."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

from coxveil.operator.audit.conduct import Conduct
from coxveil_core.errors import RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.study.study import Card
from coxveil_core.wire.records import (
    SCREENING_CHARGE,
    Creation,
    Entry,
    Recovery,
    Release,
    Repricing,
    Retirement,
    Screening,
    Totals,
    Voiding,
    read_record,
)
from coxveil_core.wire.repricing import Prices


@dataclass
class Replay:
    """`totals` never comes from an entry's own sums, except across a recovery, where entries are missing."""

    card: Card
    faults: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    totals: Totals = field(default_factory=Totals)
    head: Entry | None = None
    entries: dict[int, tuple[Entry, str]] = field(default_factory=dict)
    recovered: list[Entry] = field(default_factory=list)
    """The receipts on which recoveries rest."""
    carried: str = ""
    """The last entry of the site's previous identity, from which this ledger starts."""
    retired: bool = False
    conduct: Conduct = field(default_factory=Conduct)
    _recoveries: list[Entry] = field(default_factory=list)
    _prices: Prices = field(default_factory=Prices)
    _jobs: dict[str, Totals] = field(default_factory=lambda: defaultdict(Totals))

    def read(self, lines: list[str]) -> None:
        previous = "" if self.head is None else self.entries[self.head.sequence][1]
        for number, line in enumerate(lines, start=len(self.entries) + 1):
            try:
                entry, digest = read_record(line, Entry, self.card)
                follows = {(0 if self.head is None else self.head.sequence + 1, previous)}
                if isinstance(entry.event, Recovery):
                    follows |= self._recover(entry, entry.event)
                if isinstance(entry.event, Creation) and entry.event.carried:
                    self.totals = self.totals.at_least(read_record(entry.event.carried, Entry, None)[0].totals)
                    self.carried = entry.event.carried
                    self.notes.append("it starts from the spending of the site's previous identity")
            except RefusalError as error:
                self.faults.append(f"record {number} was edited. {error}")
                continue
            if (entry.sequence, entry.previous) not in follows:
                self.faults.append(f"entry {entry.sequence} does not follow the one before it: removed or reordered")
            if isinstance(entry.event, Creation) != (entry.sequence == 0):
                self.faults.append(f"entry {entry.sequence}: only a ledger's first entry creates it")
            if self.retired and isinstance(entry.event, Release | Screening):
                self.faults.append(f"entry {entry.sequence} spends from a ledger that had been retired")
            if self.retired and self.head is not None and not self.head.totals.covers(entry.totals):
                self.faults.append(f"entry {entry.sequence} adds spending that was missing when it was carried over")
            self.retired |= isinstance(entry.event, Retirement)
            self.faults += self.conduct.read(entry)
            self._charge(entry)
            if entry.totals != self.totals and not self.faults:
                self.faults.append(f"entry {entry.sequence} states totals that its releases do not add up to")
            self.entries[entry.sequence] = entry, digest
            self.head, previous = entry, digest
        if self.head is None:
            self.faults.append("it has no entries")

    def inherits(self, earlier: Entry) -> bool:
        """Whether it started from at least the spending in this entry of a previous identity."""
        return bool(self.carried) and read_record(self.carried, Entry, None)[0].totals.covers(earlier.totals)

    def covers(self, sequence: int) -> bool:
        """Whether an entry that the ledger lacks lies in a stretch that a recovery made good."""
        return any(sequence <= receipt.sequence for receipt in self.recovered)

    def accounts_for(self, receipt: Entry) -> bool:
        """Whether a recovery after a lost entry took all of its spending on."""
        return any(one.sequence > receipt.sequence and one.totals.covers(receipt.totals) for one in self._recoveries)

    def _charge(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Release):
            self._release(entry, event)
            self._require_repriced(entry, event)
        elif isinstance(event, Screening | Voiding):
            self.totals = self.totals.plus(SCREENING_CHARGE)
        elif isinstance(event, Repricing):
            self.totals = self._prices.repriced(self.totals, dict(event.lowered))
            self.notes.append(f"entry {entry.sequence} reprices earlier releases for fewer honest sites")
        self._prices.read(entry)

    def _require_repriced(self, entry: Entry, release: Release) -> None:
        peers = (one for one in self._prices.trust if one.is_peer_of(release.priced_at))
        if not any(one.honest_sites > release.honest_sites for one in peers):
            return
        if release.units:
            self.faults.append(f"entry {entry.sequence} trusts fewer sites, and earlier releases were not repriced")
        else:
            self.notes.append("an earlier version of Coxveil lowered `honest_sites` without repricing the past")

    def _release(self, entry: Entry, release: Release) -> None:
        charge = Totals.of_release(release.mechanism, release.honest_sites)
        if charge != release.charge or release.honest_sites > release.sites or not math.isfinite(charge.rho):
            self.faults.append(f"entry {entry.sequence} charges other than its mechanism costs")
            return
        self.totals = self.totals.plus(charge)
        self._jobs[release.job] = self._jobs[release.job].plus(charge)
        if release.round != self._jobs[release.job].queries and not self.faults:
            self.faults.append(f"entry {entry.sequence} repeats or skips a round of job {release.job}")
        if charge.rho and self.totals.rho > zcdp.rho_of(entry.epsilon_budget, entry.delta):
            self.faults.append(f"entry {entry.sequence} overspends the budget of ε = {entry.epsilon_budget:g}")
        stated, epsilon = entry.epsilon, entry.totals.epsilon(entry.delta)
        if (stated is None) != (epsilon is None) or not math.isclose(stated or 0, epsilon or 0, rel_tol=1e-9):
            self.faults.append(f"entry {entry.sequence} states an ε that its ρ does not give")

    def _recover(self, entry: Entry, recovery: Recovery) -> set[tuple[int, str]]:
        receipts = [read_record(line, Entry, self.card) for line in recovery.receipts]
        if not all(entry.totals.covers(totals) for totals in (self.totals, *(one.totals for one, _ in receipts))):
            self.faults.append(f"the recovery in entry {entry.sequence} lowers the spending")
        self.totals = self.totals.at_least(entry.totals)
        self._recoveries.append(entry)
        self.recovered += [receipt for receipt, _ in receipts]
        self.notes.append(f"entry {entry.sequence} is a recovery: totals before it rest on the site's signed receipts")
        return {(receipt.sequence + 1, digest) for receipt, digest in receipts}
