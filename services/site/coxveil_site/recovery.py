"""Rebuilding a ledger's spending from the receipts that key holders kept."""

from collections.abc import Iterable

from coxveil_core.kernel import zcdp
from coxveil_core.wire.records import (
    SCREENING_CHARGE,
    Entry,
    Recovery,
    Release,
    Repricing,
    Screening,
    Totals,
    Trust,
    Voiding,
    read_record,
)
from coxveil_core.wire.repricing import at_later_trust, study_rho_of, trust_of
from coxveil_site.bookings import Bookings
from coxveil_site.ledger import Ledger
from coxveil_site.party_keys import PartyKeys
from coxveil_site.policy import Policy
from coxveil_site.repricing import reprice


def recover(ledger: Ledger, policy: Policy, receipts: Iterable[str]) -> bool:
    """Raise the ledger to cover these receipts, and say whether it was behind. No total ever falls."""
    with ledger.db.transaction():
        for receipt in receipts:
            ledger.compare(receipt)
        if strays := ledger.strays():
            _take_on(ledger, policy, strays)
            ledger.db.run("DELETE FROM strays")
            # An open job may have had rounds that this ledger has forgotten.
            Bookings(ledger, policy).close_all()
        reprice(ledger, policy)
        return bool(strays)


def _take_on(ledger: Ledger, policy: Policy, strays: list[str]) -> None:
    records = [read_record(line, Entry, None) for line in strays]
    lost = sorted((entry for entry, _ in records), key=lambda entry: (entry.time, entry.sequence))
    # What the restored ledger released before it was caught comes on top of what it had forgotten.
    own = (read_record(line, Entry, None)[0] for line in ledger.lines())
    since = [entry.event for entry in own if entry.time >= lost[0].time]
    totals = Totals()
    for entry in lost:
        totals = totals.at_least(entry.totals)
        if isinstance(entry.event, Release):
            PartyKeys(ledger, policy).recover(entry.event)
            for unit in entry.event.units:
                ledger.note_unit(unit, entry.event.study)
    for event in since:
        if isinstance(event, Release | Screening | Voiding):
            totals = totals.plus(event.charge if isinstance(event, Release) else SCREENING_CHARGE)
    trust = _trust(ledger, lost, forked=any(isinstance(event, Release | Repricing) for event in since))
    head, releases = ledger.head(), [event for event in since if isinstance(event, Release)]
    totals = totals.at_least(head[0].totals)
    _raise_analysts(ledger, lost, releases, trust, totals.rho)
    furthest = max([head, *records], key=lambda record: record[0].sequence)
    recovery = Recovery(tuple(strays), tuple(sorted(trust)), _studies(ledger, lost, releases, trust))
    ledger.append(recovery, totals, policy.budget, after=furthest)


def _trust(ledger: Ledger, lost: list[Entry], *, forked: bool) -> set[Trust]:
    """The latest receipt speaks for the whole past, if it lists its assumptions and holds all of the spending."""
    own, released = ledger.prices().trust, [entry for entry in lost if isinstance(entry.event, Release)]
    if not released:
        return own
    latest = released[-1]
    whole = all(latest.totals.covers(entry.totals) for entry in (ledger.head()[0], *released))
    if whole and not forked and isinstance(latest.event, Release) and latest.event.trust:
        return trust_of(latest)
    return own.union(*map(trust_of, released))


def _raise_analysts(ledger: Ledger, lost: list[Entry], since: list[Release], trust: set[Trust], most: float) -> None:
    """An analyst's last receipt may be older than a repricing that was lost too."""
    for analyst in ledger.analysts():
        rho = at_later_trust(ledger.analyst_rho(analyst), ledger.prices().trust, trust)
        ledger.raise_analyst_rho(analyst, min(rho, most))
    for entry in lost:
        if isinstance(release := entry.event, Release):
            rho = at_later_trust(release.analyst_rho, trust_of(entry), trust)
            for later in since:
                if later.analyst == release.analyst:
                    rho = zcdp.add(rho, later.charge.rho)
            ledger.raise_analyst_rho(release.analyst, min(rho, most))


def _studies(ledger: Ledger, lost: list[Entry], since: list[Release], trust: set[Trust]) -> dict[str, float]:
    """What each study has spent, found as each analyst's is."""
    own = ledger.study_spending().totals()
    spent = {study: at_later_trust(rho, ledger.prices().trust, trust) for study, rho in own.items()}
    for entry in lost:
        if isinstance(release := entry.event, Release):
            rho = at_later_trust(study_rho_of(entry), trust_of(entry), trust)
            for later in since:
                if later.study == release.study:
                    rho = zcdp.add(rho, later.charge.rho)
            spent[release.study] = max(rho, spent.get(release.study, 0.0))
    return spent
