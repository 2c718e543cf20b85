"""Rebuilding a ledger's spending from the receipts that key holders kept."""

from collections.abc import Iterable

from coxveil_core.privacy import zcdp
from coxveil_core.wire.records import SCREENING_CHARGE, Entry, Recovery, Release, Screening, Totals, read_record
from coxveil_site.bookings import Bookings
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Policy


def recover(ledger: Ledger, policy: Policy, receipts: Iterable[str]) -> bool:
    """Raise the ledger to cover these receipts, and say whether it was behind. No total ever falls."""
    with ledger.db.transaction():
        for receipt in receipts:
            ledger.compare(receipt)
        strays = ledger.strays()
        if not strays:
            return False
        lost = [read_record(line, Entry, None) for line in strays]
        totals, analysts = Totals(), dict[str, float]()
        for entry, _ in lost:
            totals = totals.at_least(entry.totals)
            if isinstance(entry.event, Release):
                analysts[entry.event.analyst] = max(entry.event.analyst_rho, analysts.get(entry.event.analyst, 0.0))
        # What the restored ledger released before it was caught comes on top of what it had forgotten.
        forgotten_from = min(entry.time for entry, _ in lost)
        for line in ledger.lines():
            entry = read_record(line, Entry, None)[0]
            if isinstance(release := entry.event, Release) and entry.time >= forgotten_from:
                totals = totals.plus(release.charge)
                if release.analyst in analysts:
                    analysts[release.analyst] = zcdp.add(analysts[release.analyst], release.charge.rho)
            elif isinstance(entry.event, Screening) and entry.time >= forgotten_from:
                totals = totals.plus(SCREENING_CHARGE)
        for analyst, rho in analysts.items():
            ledger.raise_analyst_rho(analyst, rho)
        head = ledger.head()
        furthest = max([head, *lost], key=lambda record: record[0].sequence)
        ledger.append(Recovery(tuple(strays)), totals.at_least(head[0].totals), policy.budget, after=furthest)
        ledger.db.run("DELETE FROM strays")
        # An open job may have had rounds that this ledger has forgotten.
        Bookings(ledger, policy).close_all()
        return True
