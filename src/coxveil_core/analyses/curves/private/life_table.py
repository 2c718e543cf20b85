"""A life table on public intervals, in which each patient has a vector of small norm.

An event counts in its interval. A censoring is shared between the two ends of its interval, in proportion to its
distance from them, so that the numbers at risk are right on average however censoring is spread. An entry is a
negative censoring. Those at risk in an interval are the sum of everything after its start.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coxveil_core.analyses.curves.estimator import LifeTable
from coxveil_core.arrays import Floats, Ints

CLEAR_OF_NOISE = 2.5
"""A number at risk is used only if it is this many standard deviations of its noise above zero."""


@dataclass(frozen=True)
class Followed:
    """One spell for each patient, with times as steps of the grid."""

    curve: Ints
    start: Ints | None
    stop: Ints
    cause: Ints


def patient_vectors(patients: Followed, cuts: Floats, curves: int, causes: int) -> Floats:
    """Shape (patients, curves, intervals, 1 + causes). The norm is at most 1, or √2 with delayed entry."""
    intervals, everyone = len(cuts), np.arange(len(patients.stop))
    # The first interval's start has a slot for the moment, although no number at risk includes it.
    vectors = np.zeros((len(everyone), curves, 1 + intervals, 1 + causes))

    def leave(times: Ints, amount: Floats | float) -> None:
        position = np.interp(times, np.append(0, cuts), np.arange(intervals + 1))
        before = np.minimum(position.astype(np.int64), intervals - 1)
        vectors[everyone, patients.curve, before, 0] += amount * (before + 1 - position)
        vectors[everyone, patients.curve, before + 1, 0] += amount * (position - before)

    failed = (patients.cause > 0) & (patients.stop <= cuts[-1])
    leave(patients.stop, np.where(failed, 0.0, 1.0))
    if patients.start is not None:
        leave(patients.start, -1.0)
    vectors[
        failed, patients.curve[failed], 1 + np.searchsorted(cuts, patients.stop[failed]), patients.cause[failed]
    ] = 1
    return vectors[:, :, 1:]


@dataclass(frozen=True)
class NoisyTable:
    """One curve's sum of `patient_vectors`, with independent noise of standard deviation `sd` in each cell."""

    cells: Floats
    sd: float

    @property
    def at_risk(self) -> Floats:
        return np.cumsum(self.cells.sum(axis=1)[::-1])[::-1]

    @property
    def average_at_risk(self) -> Floats:
        """Half of an interval's events are counted, so that noise in them barely decides whether it is kept."""
        return np.asarray(self.at_risk - self.cells[:, 1:].sum(axis=1) / 2, dtype=np.float64)

    @property
    def at_risk_noise(self) -> Floats:
        return np.asarray(self.sd * np.sqrt(np.arange(len(self.cells), 0, -1) * self.cells.shape[1]), np.float64)

    @property
    def margin(self) -> Floats:
        """By how many patients each interval's risk set is clear of the noise."""
        return np.asarray(self.average_at_risk - np.maximum(CLEAR_OF_NOISE * self.at_risk_noise, 0.25), np.float64)

    @cached_property
    def clear(self) -> slice:
        """The stretch of intervals around the fullest one in which the patients can be told from the noise."""
        margin = self.margin
        fullest, lost = int(np.argmax(margin)), np.flatnonzero(margin <= 0)
        if margin[fullest] <= 0:
            return slice(0, 0)
        return slice(int(lost[lost < fullest].max(initial=-1)) + 1, int(lost[lost > fullest].min(initial=len(margin))))

    def selection_bias(self) -> Floats:
        """How far noise is expected to have raised each number at risk, given that the curve gets that far.

        A curve runs longer when noise adds to its risk set, and a larger risk set means a lower hazard. This is the
        mean of a truncated normal, with the true margin estimated in two steps.
        """
        from scipy.special import erfcx

        margins, bias = np.maximum(self.margin, 0) / self.at_risk_noise, np.zeros(len(self.cells))
        for _ in range(2):
            bias = math.sqrt(2 / math.pi) / erfcx(np.maximum(bias - margins, -20) / math.sqrt(2))
        falling = np.arange(len(bias)) > np.argmax(self.margin)
        return np.asarray(bias * self.at_risk_noise * falling, dtype=np.float64)

    def end_of_follow_up(self, ends: Floats) -> float:
        """Where to end the curve: within its last clear interval, if the risk set empties or fades before its end.

        Censoring everyone evenly over a share f of an interval leaves f/2 of them at risk on average.
        """
        last = self.clear.stop - 1
        average, lost = self.average_at_risk[last], max(self.cells[last - 1, 0], 0) if last else 0
        share = min(1.5 * average / (average + lost), 1)
        if last + 1 < len(self.cells):
            here, beyond = self.margin[last : last + 2]
            share = min(share, 0.5 + here / (here - beyond))
        return float(ends[last] + (ends[last + 1] - ends[last]) * share)

    def start_of_fading(self, ends: Floats) -> float:
        """The start of the first interval after the fullest whose risk set is under twice the least that is used."""
        fading = self.average_at_risk < 2 * CLEAR_OF_NOISE * self.at_risk_noise
        fading[: np.argmax(self.margin)] = False
        return float(ends[np.argmax(np.append(fading, True))])

    def numbers_at_risk(self, ends: Floats, steps: Floats) -> Floats:
        """Rough, since only each interval's average is known."""
        middles = (ends[:-1] + ends[1:]) / 2
        logs = np.log1p(np.maximum(np.append(self.at_risk[0], self.average_at_risk), 0))
        return np.asarray(np.expm1(np.interp(steps, np.append(0, middles), logs)), dtype=np.float64)

    def usable(self) -> LifeTable:
        """The table, with nobody at risk outside the clear stretch."""
        kept = np.zeros(len(self.cells))
        kept[self.clear] = 1
        return LifeTable(self.at_risk * kept, self.cells[:, 1:] * kept[:, None])

    def noise_gradient(self, by_at_risk: Floats, by_events: Floats) -> Floats:
        """How quantities move with each cell's noise, in standard deviations, one row for each quantity.

        The arguments are their derivatives, of shape (quantities, intervals) and (quantities, intervals, causes).
        A cell adds to the number at risk in its own interval and in every earlier one.
        """
        gradient = np.cumsum(by_at_risk, axis=1)[:, :, None] + np.pad(by_events, ((0, 0), (0, 0), (1, 0)))
        return np.asarray(self.sd * gradient.reshape(len(gradient), -1), dtype=np.float64)
