"""A quantile by bisection, with one private choice between two halves at each step.

The distance of a candidate's rank from the target is not a sum over patients, but each step's scores are. With p
the probability, "at most c" scores 1 − p for each patient at or below c, and "above c" scores p for each one above.
They differ by the rank of c less pn, so a wrong turn happens only at a candidate whose rank is nearly right.
"""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.groups import first_rows
from coxveil_core.analyses.select.candidates import candidate_values
from coxveil_core.analyses.select.chooser import Chooser
from coxveil_core.analyses.select.options import Choice, Quantile, SelectOptions
from coxveil_core.analyses.sums import Sums
from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.table import Table

_DEFAULT_STEPS = 1000


@dataclass(frozen=True)
class Values:
    probability: float
    values: Floats


class Pivot(Struct, frozen=True, forbid_unknown_fields=True):
    value: float
    shift: float


class Search:
    def __init__(self, question: Quantile, options: SelectOptions, dictionary: Dictionary) -> None:
        if not 0 < question.probability < 1:
            raise InputError(f"A quantile's probability must lie between 0 and 1, not {question.probability}.")
        self._question, self._level = question, options.level
        self._candidates = candidate_values(question.column, question.candidates, dictionary, _DEFAULT_STEPS)
        self._filter = None if options.where is None else parse_filter(options.where, dictionary)
        self.columns = frozenset([question.column, *(self._filter.columns if self._filter else ())])
        self.rounds = max(1, math.ceil(math.log2(len(self._candidates))))

    def prepare(self, table: Table) -> Values:
        """Each patient's first value among their rows that pass the filter."""
        values = table.columns[self._question.column]
        kept = ~np.isnan(values) & (self._filter is None or self._filter.mask(table))
        return Values(self._question.probability, values[first_rows(table, kept)[1]])

    def drive(self, sums: Sums) -> Choice:
        """Seek the least candidate that has the wanted share of patients at or below it."""
        probability, last = self._question.probability, len(self._candidates) - 1
        chooser = Chooser(sums, 2, max(probability, 1 - probability), sums.rho / self.rounds)
        low, high = 0, last
        while low < high:
            middle = (low + high) // 2
            above = chooser.choose(HALVES, Pivot(float(self._candidates[middle]), chooser.shift))
            low, high = (middle + 1, high) if above else (low, middle)
        value = float(self._candidates[low])
        at_end = "The winner is at the end of the candidates, so the quantile may lie beyond it."
        return Choice(
            mechanism=chooser.mechanism,
            winner=f"{value:.12g}",
            value=value,
            candidates=last + 1,
            bound=chooser.shortfall((1 - self._level) / self.rounds),
            level=self._level,
            warnings=[at_end] if low in (0, last) else [],
        )


def _halves(patients: Values, pivot: Pivot) -> Floats:
    above = patients.values > pivot.value
    return np.column_stack([~above * (1 - patients.probability), above * patients.probability]) - pivot.shift


HALVES = Statistic("halves", Pivot, _halves, per_patient=True)
