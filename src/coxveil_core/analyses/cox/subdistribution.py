"""Fine and Gray's risk sets, in which a patient stays after a competing event.

One who failed at T counts at t with the weight G(t−)/G(T−), where G is the Kaplan–Meier curve of censoring in the
site's own stratum. R's `finegray` writes a row for each such patient and time. Here the weight is split into a factor
of the patient and a factor of the time, so the work grows only with the patients.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coxveil_core.analyses.cox.cohort import Stratum
from coxveil_core.analyses.cox.risk_sets import Rescaled, Risks, RiskSets
from coxveil_core.arrays import Bools, Floats, Ints


def risk_sets(stratum: Stratum, times: Floats, tied: Ints | None) -> RiskSets:
    """The usual ones, unless the stratum has competing events."""
    if stratum.competing is None or not stratum.competing.any():
        return RiskSets(stratum, times, tied)
    return _SubdistributionSets(stratum, times, tied, stratum.competing)


def _uncensored(stop: Floats, censored: Bools) -> Floats:
    """G just before each row's time, latest first. At a tied time, censoring comes after the events."""
    _, time, leaving = np.unique(stop, return_inverse=True, return_counts=True)
    lost, later = np.bincount(time, censored), len(stop) - np.cumsum(leaving)
    return np.asarray(np.append(1.0, np.cumprod(later[:-1] / (later + lost)[:-1]))[time])


class _SubdistributionSets(RiskSets):
    def __init__(self, stratum: Stratum, times: Floats, tied: Ints | None, competing: Bools) -> None:
        super().__init__(stratum, times, tied)
        uncensored = _uncensored(stratum.stop, ~(stratum.event | competing))
        self.staying = rows = np.flatnonzero(competing)
        # After the stratum's last time G is unknown, and nobody stays.
        self.log_uncensored = np.append(-np.inf, np.log(uncensored))[self.ends]
        afterwards = replace(
            stratum,
            x=stratum.x[rows],
            offset=None if stratum.offset is None else stratum.offset[rows],
            weights=(1.0 if stratum.weights is None else stratum.weights[rows]) / uncensored[rows],
            start=stratum.stop[rows],
            stop=np.full(len(rows), np.inf),
            event=np.zeros(len(rows), bool),
            cluster=None,
            competing=None,
        )
        self._afterwards = RiskSets(afterwards, times)

    def at(self, beta: Floats) -> Risks:
        return _Joined(self, super().at(beta), self._afterwards.at(beta))


class _Joined(Risks):
    """The risks of those still followed and of those who stay, on one scale."""

    def __init__(self, sets: _SubdistributionSets, followed: Risks, staying: Risks) -> None:
        self.sets, self.eta, self._rows = sets, followed.eta, sets.staying
        theirs = np.where(staying.sets.occupied() > 0, staying.shift + sets.log_uncensored, -np.inf)
        self.shift = np.maximum(followed.shift, theirs)
        self._followed = Rescaled(followed, self.shift)
        self._staying = Rescaled(staying, self.shift - sets.log_uncensored)
        self.total = self._followed.total + self._staying.total

    def sums(self) -> Iterator[tuple[slice, Floats]]:
        staying = self._staying.all_sums()
        return ((times, sums + staying[times]) for times, sums in self._followed.sums())

    def spread(self, values: Floats) -> Floats:
        faced = self._followed.spread(values)
        faced[self._rows] += self._staying.spread(values)
        return faced

    def dying_sums(self) -> Floats:
        return self._followed.dying_sums()

    def _tied_risks(self) -> Floats:
        return self._followed._tied_risks()
