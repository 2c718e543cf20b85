"""What happens at each event time: Efron's and Breslow's treatment of ties.

Efron's j-th of d tied events sees the risk set's sum S less the fraction f = j/d of the tied rows' own sum D, and
carries their mean weight w. Breslow's rule is the same with f = 0. A sum of risks is S₀, and of risk × x is S₁.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from coxveil_core.arrays import Floats, Ints


class Events:
    """The number and total weight of the events at each time. `tied` lists the times that Efron's rule changes."""

    def __init__(self, count: Ints, weight: Floats, efron: bool) -> None:
        self.weight = weight
        self.tied = np.flatnonzero(count > 1) if efron else np.empty(0, np.int64)
        self.tied_count = count[self.tied]
        self.tied_first = np.cumsum(self.tied_count) - self.tied_count
        self.fraction = (np.arange(self.tied_count.sum()) - self.each(self.tied_first)) / self.each(self.tied_count)

    def each(self, values: Floats | Ints) -> Floats:
        """From a value for each tied time to one for each of its events."""
        return np.repeat(values, self.tied_count, axis=-1)

    def over_ties(self, values: Floats) -> Floats:
        """From a value for each tied event to their sum at each tied time, weighted by w."""
        return np.asarray(np.add.reduceat(values, self.tied_first, axis=-1) * self._mean_weight)

    def denominators(self, total: Floats, dying: Floats) -> Floats:
        """S₀ − f·D₀ for each tied event, from S₀ at every time and D₀ at the tied ones."""
        return self.each(total[..., self.tied]) - self.fraction * self.each(dying)

    def log_denominators(self, total: Floats, dying: Floats) -> Floats:
        """Σ w·log(S₀ − f·D₀) over all events. Like `denominators`, it takes a row of sums for each of several β."""
        terms = np.log(total) * self.weight
        terms[..., self.tied] = self.over_ties(np.log(self.denominators(total, dying)))
        return np.asarray(terms.sum(axis=-1))

    @cached_property
    def _mean_weight(self) -> Floats:
        return self.weight[self.tied] / self.tied_count


@dataclass(frozen=True)
class Hazard:
    """The jumps of the baseline hazard, and the sums over each time's events that its derivatives need.

    With a = w/(S₀ − f·D₀) for each event, `jump` is Σa and `spared` is Σa·f: the part of a jump that a tied row does
    not face. `squared`, `cross` and `inner` are the sums of a/(S₀ − f·D₀) times 1, f and f². Those with a factor f
    are given at the `tied` times alone.
    """

    tied: Ints
    jump: Floats
    spared: Floats
    squared: Floats
    cross: Floats
    inner: Floats

    @classmethod
    def of(
        cls, events: Events, total: Floats, dying: Floats, foreseen: tuple[Floats, Floats] | None = None
    ) -> "Hazard":
        """`foreseen` takes the place of `total` and `dying` in a, for the reason given in `pooled`."""
        tied, fraction = events.tied, events.fraction
        denominators = events.denominators(total, dying)
        shares = 1 / (denominators if foreseen is None else events.denominators(*foreseen))
        jump = events.weight / (total if foreseen is None else foreseen[0])
        squared, squares = jump / total, shares / denominators
        jump[tied], squared[tied] = events.over_ties(shares), events.over_ties(squares)
        spared = events.over_ties(shares * fraction)
        squares *= fraction
        return cls(tied, jump, spared, squared, events.over_ties(squares), events.over_ties(squares * fraction))

    def times(self, factors: Floats) -> "Hazard":
        """With the weight of each time's events multiplied by a factor."""
        tied = factors[self.tied]
        return Hazard(
            self.tied,
            self.jump * factors,
            self.spared * tied,
            self.squared * factors,
            self.cross * tied,
            self.inner * tied,
        )

    def outer_means(self, times: slice, sums: Floats, dying: Floats) -> Floats:
        """Σ w·x̄x̄ᵀ over the events at some `times`, from S₁ at those and D₁ at all tied times."""
        total: Floats = scaled(sums, self.squared[times]).T @ sums
        some = slice(*np.searchsorted(self.tied, [times.start, times.stop]))
        if some.stop > some.start:
            survivors = scaled(sums[self.tied[some] - times.start], 2 * self.cross[some])
            product = (scaled(dying[some], self.inner[some]) - survivors).T @ dying[some]
            total += (product + product.T) / 2
        return total


@dataclass(frozen=True)
class Baseline:
    """A stratum's risk sets at one β: S₀, D₀, S₁ and D₁, each time's divided by exp(`shift`)."""

    events: Events
    shift: Floats
    total: Floats
    dying: Floats
    sums: Floats
    dying_sums: Floats

    @cached_property
    def hazard(self) -> Hazard:
        return Hazard.of(self.events, self.total, self.dying)

    def event_means(self) -> Floats:
        """x̄ at each time, averaged over its events."""
        return scaled(self._blend(self.hazard.jump, self.hazard.spared), 1 / self.events.weight)

    def jump_means(self) -> Floats:
        """Σ a·x̄ at each time."""
        return self._blend(self.hazard.squared, self.hazard.cross)

    def spared_means(self) -> Floats:
        """Σ a·f·x̄ at each tied time."""
        return scaled(self.sums[self.events.tied], self.hazard.cross) - scaled(self.dying_sums, self.hazard.inner)

    def _blend(self, whole: Floats, part: Floats) -> Floats:
        blend = scaled(self.sums, whole)
        blend[self.events.tied] -= scaled(self.dying_sums, part)
        return blend


def scaled(rows: Floats, factors: Floats) -> Floats:
    """Each row times its factor."""
    product: Floats = np.einsum("i...,i->i...", rows, factors)
    return product
