"""The columns that a site derives: each unit's arm, for the propensity model, and then each row's weight.

A patient's values depend on that patient's rows and the public numbers alone, to the last bit.
"""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.effect.comparison import Compared, Comparison
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.arrays import Floats
from coxveil_core.kernel.rowwise import require_shapes
from coxveil_core.kernel.statistic import Derived
from coxveil_core.study.dictionary import Number
from coxveil_core.study.table import Table

TREATED, WEIGHT = ".treated", ".weight"
_LOG_ODDS = 300.0
"""Keeps every weight positive and finite."""
NO_CAP = 1e150
_ARM, _ANY_NUMBER = Number(range=(0, 1), levels=(0, 1)), Number()
"""Made once, because a parsed model is shared only among dictionaries with the very same columns."""


@dataclass(frozen=True)
class Weighting:
    """The public numbers behind the weights. `coefficients` are the propensity model's, the intercept first.

    `factors` multiply the control and the treated arm's weights, to stabilise them. The `cap` applies after that.
    """

    coefficients: Floats
    factors: tuple[float, float] = (1.0, 1.0)
    cap: float = NO_CAP

    @property
    def numbers(self) -> Floats:
        return np.append(self.coefficients, [*self.factors, self.cap])

    @classmethod
    def of(cls, numbers: Floats) -> "Weighting":
        control, treated, cap = numbers[-3:].tolist()
        return cls(numbers[:-3], (control, treated), cap)

    @classmethod
    def fitted(cls, coefficients: Floats, units: Floats, stabilise: bool, cap: float | None) -> "Weighting":
        """`units` are the arms' sizes before trimming."""
        control, treated = (units / units.sum()).tolist() if stabilise else (1.0, 1.0)
        return cls(coefficients, (control, treated), cap or NO_CAP)

    @classmethod
    def even(cls, comparison: Comparison) -> "Weighting":
        """Every propensity is one half, so nobody is trimmed."""
        return cls(np.zeros(len(comparison.confounders.names) + 1))

    def log_odds(self, compared: Compared) -> Floats:
        """Term by term, because BLAS would add in an order that depends on where a row lies."""
        require_shapes((self.coefficients, (len(compared.x) + 1,)))
        total = np.full(len(compared.treated), self.coefficients[0])
        for coefficient, column in zip(self.coefficients[1:], compared.x, strict=True):
            total += coefficient * column
        return np.clip(total, -_LOG_ODDS, _LOG_ODDS)

    def weights(self, compared: Compared, options: EffectOptions) -> Floats:
        """Of each unit: above 0 and at most the cap, or else 0 for one that is trimmed."""
        odds, treated = np.exp(self.log_odds(compared)), compared.treated
        against = np.where(treated, 1 / odds, odds)
        if options.estimand == "ate":
            weights = 1 + against
        elif options.estimand == "att":
            weights = np.where(treated, 1.0, odds)
        else:
            weights = against / (1 + against)
        weights = np.minimum(weights * np.where(treated, self.factors[1], self.factors[0]), self.cap)
        kept = (np.minimum(odds, 1) / (1 + odds) >= options.trim) & (weights > 0)
        return np.where(kept, weights, 0.0)


def treated_column(comparison: Comparison) -> Derived:
    """1 or 0 in one row of each unit, and missing in all others, so that a model of it sees each unit once."""

    def compute(table: Table, _numbers: Floats) -> Floats:
        compared, column = comparison.rows(table), np.full(table.rows, np.nan)
        column[compared.design.rows[compared.baseline]] = compared.treated
        return column

    return Derived(TREATED, _ARM, comparison.columns, 0, compute)


def weight_column(comparison: Comparison) -> Derived:
    """From `Weighting.numbers`. It is missing in rows that are not compared, are trimmed, or have changed arm."""

    def compute(table: Table, numbers: Floats) -> Floats:
        compared, column = comparison.rows(table), np.full(table.rows, np.nan)
        with np.errstate(all="ignore"):
            weights = Weighting.of(numbers).weights(compared, comparison.options)[compared.unit]
        column[compared.design.rows] = np.where((weights > 0) & ~compared.switched, weights, np.nan)
        return column

    return Derived(WEIGHT, _ANY_NUMBER, comparison.columns, len(Weighting.even(comparison).numbers), compute)


def propensity_formula(comparison: Comparison) -> str:
    return f"{TREATED} ~ {comparison.adjustment}"


def propensity_options(comparison: Comparison) -> GlmOptions:
    return GlmOptions(propensity_formula(comparison), "binomial", level=comparison.options.level)
