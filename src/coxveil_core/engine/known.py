"""What the private steps of a plan have released about the same patients. Reading it again costs no privacy."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.numerics.denoising import Count, NoisyCovariance
from coxveil_core.numerics.location import Centre
from coxveil_core.numerics.whole_counts import apportioned

_CLEAR_OF_NOISE = 3.0


@dataclass(frozen=True)
class _Reported:
    count: int
    sd: float

    def matches(self, count: float, sd: float) -> bool:
        return abs(count - self.count) <= _CLEAR_OF_NOISE * math.hypot(sd, self.sd)


@dataclass
class Known:
    """A driver finds it in `Sums.known`, takes what helps, and adds what it learns. A job run alone has none.

    The first step to report a count settles it. Later ones report the same, unless theirs clearly differs.
    """

    centres: dict[str, Centre] = field(default_factory=dict)
    """By the name of a model's term."""
    event_times: dict[str, tuple[Floats, Floats]] = field(default_factory=dict)
    """By outcome: rising times, and the share of events up to each."""
    missing: dict[str, float] = field(default_factory=dict)
    """By column, the patients who lack it."""
    _spreads: list[tuple[tuple[str, ...], NoisyCovariance]] = field(default_factory=list)
    _cohort: _Reported | None = None
    _complete_cases: list[_Reported] = field(default_factory=list)
    _groups: dict[tuple[str, int], float] = field(default_factory=dict)
    _events: dict[tuple[str, int], _Reported] = field(default_factory=dict)

    def learn(self, centres: Mapping[str, Centre]) -> None:
        for term, centre in centres.items():
            self.centres[term] = min(self.centres.get(term, centre), centre, key=lambda each: each.error)

    def learn_spread(self, terms: Sequence[str], scales: Floats, spread: NoisyCovariance) -> None:
        """The terms' covariance over the patients, in units of `scales`."""
        self._spreads.append((tuple(terms), spread.turned(np.diag(scales))))

    def spread(self, terms: Sequence[str], scales: Floats) -> NoisyCovariance | None:
        """The most precise covariance that holds all these terms, in units of `scales`."""
        found = [
            spread.turned(np.eye(len(held))[:, [held.index(term) for term in terms]] / scales)
            for held, spread in self._spreads
            if terms and set(terms) <= set(held)
        ]
        return min(found, key=lambda each: each.relative_error, default=None)

    def cohort(self, count: float, sd: float) -> int:
        """The number to report for a noisy count of every patient."""
        if self._cohort is None:
            alike = [each.count for each in self._complete_cases if each.matches(count, sd) or each.count > count]
            self._cohort = _Reported(max(alike, default=max(0, round(count))), sd)
        return self._cohort.count

    def complete_cases(self, count: float, sd: float, columns: Collection[str]) -> int:
        """The number to report for a noisy count of the patients who have all of `columns`."""
        most = math.inf
        if self._cohort is not None:
            lacking = [self.missing.get(column, 0.0) for column in columns]
            most, least = self._cohort.count - max(lacking, default=0), self._cohort.count - sum(lacking)
            expected = _Reported(round(min(max(count, least), most)), self._cohort.sd)
            if count > most or expected.matches(count, sd):
                return max(0, expected.count)
        for earlier in self._complete_cases:
            if earlier.count <= most and earlier.matches(count, sd):
                return earlier.count
        self._complete_cases.append(_Reported(max(0, round(count)), sd))
        return self._complete_cases[-1].count

    def groups(self, labels: Sequence[str], counts: Floats, patients: int) -> Floats:
        """Whole sizes to report for groups that add up to `patients`, which is a number reported here."""
        earlier = [self._groups.get((label, patients)) for label in labels]
        if None not in earlier and sum(size or 0 for size in earlier) == patients:
            return np.array(earlier, dtype=np.float64)
        sizes = apportioned(counts, patients)
        self._groups = {
            (label, patients): float(size) for label, size in zip(labels, sizes, strict=True)
        } | self._groups
        return sizes

    def events(self, outcome: str, count: float, sd: float, patients: int) -> int:
        """The number to report for a noisy count of events among `patients`, which is a number reported here."""
        own = _Reported(max(0, round(count)), sd)
        earlier = self._events.setdefault((outcome, patients), own)
        return (earlier if earlier.matches(count, sd) else own).count

    def sharpened(self, count: Count, outcome: str | None = None) -> Count:
        """A count of patients, or of their events, together with what was reported, unless they clearly differ."""
        events = [each for (name, _), each in self._events.items() if name == outcome]
        for each in events if outcome is not None else [self._cohort, *self._complete_cases]:
            if each is not None and each.matches(count.mean, count.sd):
                return count.seen(each.count, each.sd)
        return count


def outcome_of(formula: str) -> str:
    """The name under which a survival model's events are known."""
    return "".join(formula.partition("~")[0].split())
