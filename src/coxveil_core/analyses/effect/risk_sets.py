"""The two arms' weighted risk sets. With the treatment as the only term, they hold the whole partial likelihood."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.hazard import Baseline, Events
from coxveil_core.arrays import Bools, Floats, Ints, Thresholds
from coxveil_core.kernel.layout import Layout
from coxveil_core.numerics.derivatives import Derivatives


@dataclass(frozen=True)
class Spans:
    """Rows on one line of whole numbers, stratum after stratum. A row is at risk after `start`, up to `stop`."""

    start: Ints
    stop: Ints
    event: Bools
    arm: Ints


class Runs(Struct, frozen=True):
    """Runs of neighbouring times: the place of each run's first, and each time's share of its run's events."""

    firsts: Thresholds
    shares: Floats


def risk_sets_layout(times: int) -> Layout:
    return Layout(at_risk=(2, times), dying=(2, times), count=times)


@dataclass(frozen=True)
class ArmRiskSets:
    """Sums of weights, with a row for each arm and a column for each time. `count` is the number of events."""

    at_risk: Floats
    dying: Floats
    count: Floats

    @classmethod
    def of(cls, spans: Spans, weights: Floats, times: Ints) -> "ArmRiskSets":
        """At these rising `times`. A row of weight 0 is not there."""
        length = len(times) + 1
        first, end = (np.searchsorted(times, edge, "right") for edge in (spans.start, spans.stop))
        dies = spans.event & (weights > 0) & (np.append(-1, times)[end] == spans.stop)

        def by_arm(place: Ints, values: Floats) -> Floats:
            sums = np.bincount(spans.arm * length + place, values, 2 * length)
            return np.asarray(sums, dtype=np.float64).reshape(2, length)[:, 1:]

        at_risk = np.cumsum((by_arm(end, weights) - by_arm(first, weights))[:, ::-1], axis=1)[:, ::-1]
        return cls(at_risk, by_arm(end, weights * dies), np.bincount(end, dies, length)[1:].astype(np.float64))

    def tidied(self) -> "ArmRiskSets":
        """Rounding leaves dust where an arm has run out, and may leave fewer at risk than die."""
        dust = 1e-13 * self.at_risk.max(axis=1, keepdims=True, initial=0.0)
        at_risk = np.maximum(np.where(self.at_risk > dust, self.at_risk, 0.0), self.dying)
        return ArmRiskSets(at_risk, self.dying, self.count)

    def merged(self, runs: Runs) -> "ArmRiskSets":
        """Each run's events, with the mean risk set that they saw."""
        firsts = runs.firsts.astype(np.int64)
        blocks = self.at_risk * runs.shares, self.dying, self.count
        return ArmRiskSets(*(np.add.reduceat(block, firsts, axis=-1) for block in blocks))

    def take(self, times: Ints) -> "ArmRiskSets":
        return ArmRiskSets(self.at_risk[:, times], self.dying[:, times], self.count[times])

    @property
    def eventful(self) -> Ints:
        return np.flatnonzero(self.dying.sum(axis=0) > 0)


class TwoArmLikelihood:
    """Of risk sets that each have an event."""

    def __init__(self, sets: ArmRiskSets, efron: bool) -> None:
        self._sets = sets
        self._events = Events(np.rint(sets.count).astype(np.int64), sets.dying.sum(axis=0), efron)

    def baseline(self, beta: float) -> Baseline:
        ratio, sets = np.exp(beta), self._sets
        control, treated = sets.at_risk[0], ratio * sets.at_risk[1]
        dying = sets.dying[:, self._events.tied] * [[1.0], [ratio]]
        shift = np.zeros(len(control))
        return Baseline(self._events, shift, control + treated, dying.sum(axis=0), treated[:, None], dying[1][:, None])

    def derivatives(self, beta: float) -> Derivatives:
        if not len(self._sets.count):
            return Derivatives.zero(1)
        baseline, observed = self.baseline(beta), float(self._sets.dying[1].sum())
        hazard, sums, dying = baseline.hazard, baseline.sums, baseline.dying_sums
        expected = hazard.jump @ sums - hazard.spared @ dying
        return Derivatives(
            loglik=beta * observed - float(self._events.log_denominators(baseline.total, baseline.dying)),
            weight=float(self._events.weight.sum()),
            score=observed - expected,
            squares=expected,
            information=expected - hazard.outer_means(slice(0, len(sums)), sums, dying),
        )
