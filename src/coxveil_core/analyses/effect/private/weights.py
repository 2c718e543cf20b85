"""Weights with a public ceiling, which bounds what one patient can add to a weighted sum."""

from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.analyses.effect.comparison import Compared, Comparison
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.weights import WEIGHT, Weighting
from coxveil_core.arrays import Floats
from coxveil_core.kernel.statistic import Derived
from coxveil_core.study.dictionary import Number
from coxveil_core.study.table import Table

_SHARE_OF_CEILING = Number(range=(0, 1))
_NUDGE = 0.05


@dataclass(frozen=True)
class Tapered:
    """Where either arm's weight would pass the `ceiling`, both arms' weights are lowered by the same factor.

    So the arms stay balanced, and those patients count for less in the population that the effect is about. Cutting
    only the weight that is too large would bring the confounding back.
    """

    weighting: Weighting
    ceiling: float

    @property
    def numbers(self) -> Floats:
        return np.append(self.weighting.numbers, self.ceiling)

    @classmethod
    def of(cls, numbers: Floats) -> "Tapered":
        return cls(Weighting.of(numbers[:-1]), float(numbers[-1]))

    def moved(self, change: Floats) -> "Tapered":
        return replace(self, weighting=replace(self.weighting, coefficients=self.weighting.coefficients + change))

    def shares(self, compared: Compared, options: EffectOptions) -> tuple[Floats, Floats]:
        """Each unit's weight as a share of the ceiling, and the factor by which it was lowered."""
        control, treated = (
            self.weighting.weights(replace(compared, treated=np.full(len(compared.treated), arm)), options)
            for arm in (False, True)
        )
        largest = np.maximum(np.maximum(control, treated), self.ceiling)
        return np.where(compared.treated, treated, control) / largest, self.ceiling / largest

    def slopes(self, compared: Compared, options: EffectOptions) -> Floats:
        """Of each share, by the unit's log odds. Trimming treats both arms alike, so its jump is left out."""
        nudge = _NUDGE * np.eye(len(self.weighting.coefficients))[0]
        above, below = (self.moved(sign * nudge).shares(compared, options)[0] for sign in (1, -1))
        return np.where((above > 0) & (below > 0), (above - below) / (2 * _NUDGE), 0.0)


def share_column(comparison: Comparison) -> Derived:
    """From `Tapered.numbers`. It is missing in rows that are not compared, are trimmed, or have changed arm."""

    def compute(table: Table, numbers: Floats) -> Floats:
        compared, column = comparison.rows(table), np.full(table.rows, np.nan)
        with np.errstate(all="ignore"):
            shares = Tapered.of(numbers).shares(compared, comparison.options)[0][compared.unit]
        column[compared.design.rows] = np.where((shares > 0) & ~compared.switched, shares, np.nan)
        return column

    length = len(Tapered(Weighting(np.zeros(len(comparison.confounders.names) + 1)), 1).numbers)
    return Derived(WEIGHT, _SHARE_OF_CEILING, comparison.columns, length, compute)
