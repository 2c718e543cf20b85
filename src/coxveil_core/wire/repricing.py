"""What a ledger's past costs once its site trusts fewer others. The site and its auditor compute it alike."""

import math
from collections import defaultdict
from collections.abc import Iterable
from fractions import Fraction

from msgspec import structs

from coxveil_core import limits
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.mechanisms import Composition, Gaussian, Laplace
from coxveil_core.wire.records import Creation, Entry, Recovery, Release, Repricing, Totals, Trust, read_record

Lowered = dict[Trust, int]
"""The smaller count of honest sites that replaces each assumption."""
UNSTATED = Trust(0, limits.SITES)
"""That of spending which version 0.1.0 handed on: any count of honest sites, in a study of any size."""


class Prices:
    """A ledger's spending, by the trust at which it is priced. Give it every entry in order.

    Spending from before a recovery or a carry is one lump, whose releases are not known. It is repriced by a bound,
    which is exact if they were all Gaussian at one count of honest sites.
    """

    def __init__(self) -> None:
        self._gaussian: dict[tuple[Trust, str], float] = defaultdict(float)
        self._laplace_shares: dict[Trust, int] = defaultdict(int)
        self._itemised: dict[str, float] = defaultdict(float)
        self._lump = Totals()
        self._lump_trust: set[Trust] = set()

    @property
    def trust(self) -> set[Trust]:
        """Every assumption on which the total rests."""
        return {trust for trust, _ in self._gaussian} | set(self._laplace_shares) | self._lump_trust

    def read(self, entry: Entry) -> None:
        event = entry.event
        if isinstance(event, Release):
            self._add(event)
        elif isinstance(event, Repricing):
            self._lower(dict(event.lowered))
        elif isinstance(event, Creation | Recovery):
            self._lump_trust = set(event.trust) or self._unstated_trust(entry)
            self._lump = entry.totals
            for itemised in (self._gaussian, self._laplace_shares, self._itemised):
                itemised.clear()

    def repriced(self, totals: Totals, lowered: Lowered) -> Totals:
        rho = zcdp.add(totals.rho, self._lump_rise(lowered))
        for (trust, _), spent in self._gaussian.items():
            rho = zcdp.add(rho, _rise(spent, _factor([trust], lowered)))
        # Too few shares of Laplace noise prove nothing, and a lump with no `rho_alone` holds such noise.
        unbounded = any(honest < self._laplace_shares.get(trust, 0) for trust, honest in lowered.items()) or (
            self._lump.rho_alone is None and not self._lump_trust.isdisjoint(lowered)
        )
        return structs.replace(totals, rho=rho, unprotected=totals.unprotected + unbounded)

    def repriced_for(self, analyst: str, rho: float, lowered: Lowered) -> float:
        """`rho` is what the analyst has spent at the present prices."""
        in_lump = max(0.0, rho - self._itemised.get(analyst, 0.0))
        rho = zcdp.add(rho, min(_rise(in_lump, _factor(self._lump_trust, lowered)), self._lump_rise(lowered)))
        for trust in lowered:
            rho = zcdp.add(rho, _rise(self._gaussian.get((trust, analyst), 0.0), _factor([trust], lowered)))
        return rho

    def _add(self, release: Release) -> None:
        trust, mechanism, analyst = release.priced_at, release.mechanism, release.analyst
        if self._lump.rho and not self._lump_trust:
            self._lump_trust = {trust}  # the nearest evidence of the policy under which it was spent
        self._itemised[analyst] = zcdp.add(self._itemised[analyst], release.charge.rho)
        if isinstance(mechanism, Gaussian | Composition):
            self._gaussian[trust, analyst] = zcdp.add(self._gaussian[trust, analyst], release.charge.rho)
        elif isinstance(mechanism, Laplace):
            self._laplace_shares[trust] = max(self._laplace_shares[trust], mechanism.shares)

    def _lower(self, lowered: Lowered) -> None:
        self._lump = structs.replace(self._lump, rho=zcdp.add(self._lump.rho, self._lump_rise(lowered)))
        self._lump_trust = {_after(trust, lowered) for trust in self._lump_trust}
        gaussian, self._gaussian = self._gaussian, defaultdict(float)
        for (trust, analyst), spent in gaussian.items():
            rise, key = _rise(spent, _factor([trust], lowered)), (_after(trust, lowered), analyst)
            self._gaussian[key] = zcdp.add(self._gaussian[key], zcdp.add(spent, rise))
            self._itemised[analyst] = zcdp.add(self._itemised[analyst], rise)
        laplace, self._laplace_shares = self._laplace_shares, defaultdict(int)
        for trust, shares in laplace.items():
            now = _after(trust, lowered)
            self._laplace_shares[now] = max(self._laplace_shares[now], min(shares, now.honest_sites))

    def _lump_rise(self, lowered: Lowered) -> float:
        rise, alone = _rise(self._lump.rho, _factor(self._lump_trust, lowered)), self._lump.rho_alone
        if alone is None or not rise:
            return rise
        # A release that cost ρ now costs at most max(ρ, ρ_alone / h), which is at most ρ + (ρ_alone − ρ) / h.
        fewest = min(lowered[trust] for trust in self._lump_trust if trust in lowered)
        return min(rise, _rise(max(0.0, zcdp.add(alone, -self._lump.rho)), 1 + Fraction(1, fewest)))

    def _unstated_trust(self, entry: Entry) -> set[Trust]:
        receipts = entry.event.receipts if isinstance(entry.event, Recovery) else ()
        return self.trust.union(*map(trust_of, [_entry(line) for line in receipts] or [entry]))


class StudySpending:
    """What each study has spent, by its id. Give it every entry in order, after `prices` has read that entry."""

    def __init__(self) -> None:
        self._parts: dict[tuple[str, frozenset[Trust]], float] = defaultdict(float)
        """By the assumptions on which each part rests. One with none never rises."""
        self._total = 0.0

    def read(self, entry: Entry, prices: Prices) -> None:
        event, self._total = entry.event, entry.totals.rho
        if isinstance(event, Release):
            shared = isinstance(event.mechanism, Gaussian | Composition)
            self._add(event.study, [event.priced_at] if shared else [], event.charge.rho)
        elif isinstance(event, Repricing):
            lowered, parts, self._parts = dict(event.lowered), self._parts, defaultdict(float)
            for (study, trust), rho in parts.items():
                self._add(study, (_after(one, lowered) for one in trust), _raised(rho, trust, lowered))
        elif isinstance(event, Creation | Recovery):
            spent = dict(event.studies) or self.totals()
            for receipt in map(_entry, event.receipts if isinstance(event, Recovery) and not event.studies else ()):
                if isinstance(release := receipt.event, Release):
                    spent[release.study] = max(spent.get(release.study, 0.0), study_rho_of(receipt))
            self._parts.clear()
            for study, rho in spent.items():
                self._add(study, prices.trust, rho)

    def totals(self, lowered: Lowered | None = None) -> dict[str, float]:
        spent: dict[str, float] = {}
        for (study, trust), rho in self._parts.items():
            spent[study] = zcdp.add(spent.get(study, 0.0), _raised(rho, trust, lowered or {}))
        return spent if lowered else {study: min(rho, self._total) for study, rho in spent.items()}

    def _add(self, study: str, trust: Iterable[Trust], rho: float) -> None:
        key = study, frozenset(trust)
        self._parts[key] = zcdp.add(self._parts[key], rho)


def study_rho_of(receipt: Entry) -> float:
    """Version 0.1.0 did not state it, and then only the data set's total bounds it."""
    assert isinstance(receipt.event, Release)
    return receipt.totals.rho if receipt.event.study_rho is None else receipt.event.study_rho


def trust_of(receipt: Entry) -> set[Trust]:
    """The assumptions behind a receipt's totals. The first release of Coxveil did not list them."""
    event, totals = receipt.event, receipt.totals
    if isinstance(event, Release) and event.trust:
        return set(event.trust)
    found = {event.priced_at} if isinstance(event, Release) and event.charge.rho else set()
    if totals.rho and totals.rho_alone:
        # The ratio is the mean count of honest sites. A receipt whose own count is that mean speaks for its past.
        counts = [1, *(trust.honest_sites for trust in found)]
        if not any(math.isclose(totals.rho_alone / totals.rho, count, rel_tol=1e-9) for count in counts):
            found.add(UNSTATED)
    elif totals.rho and not found:  # it holds Laplace noise, and nothing says among how many sites that was shared
        found.add(UNSTATED)
    return found


def at_later_trust(rho: float, trust: set[Trust], later: set[Trust]) -> float:
    """A bound on what `rho` became through the repricings, now lost, that turned `trust` into `later`."""
    lowered = {
        gone: min([gone.honest_sites, *(one.honest_sites for one in later if one.is_peer_of(gone))])
        for gone in trust - later
    }
    return _raised(rho, trust, lowered)


def _raised(rho: float, trust: Iterable[Trust], lowered: Lowered) -> float:
    return zcdp.add(rho, _rise(rho, _factor(trust, lowered)))


def _entry(line: str) -> Entry:
    return read_record(line, Entry, None)[0]


def _after(trust: Trust, lowered: Lowered) -> Trust:
    return structs.replace(trust, honest_sites=lowered.get(trust, trust.honest_sites))


def _factor(trust: Iterable[Trust], lowered: Lowered) -> Fraction:
    """A Gaussian release's ρ is inversely proportional to the count of honest sites."""
    return max([Fraction(1), *(Fraction(one.honest_sites, lowered[one]) for one in trust if one in lowered)])


def _rise(rho: float, factor: Fraction) -> float:
    exact = Fraction(rho) * (factor - 1)
    return math.nextafter(float(exact), math.inf) if exact else 0.0
