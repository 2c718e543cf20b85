"""A quantile by bisection, with one private choice between two halves at each step.

The distance of a candidate's rank from the target is not a sum over patients, but each step's scores are. With p
the probability, "at most c" scores 1 − p for each patient at or below c, and "above c" scores p for each one above.
They differ by the rank of c less pn, so a wrong turn happens only at a candidate whose rank is nearly right.
"""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.select.candidates import candidate_values
from coxveil_core.analyses.select.options import Quantile, SelectOptions
from coxveil_core.arrays import Floats, Threshold
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import PatientStatistic
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.groups import first_rows
from coxveil_core.study.table import Table

_DEFAULT_STEPS = 1000


@dataclass(frozen=True)
class Values:
    probability: float
    values: Floats


class Pivot(Struct, frozen=True, forbid_unknown_fields=True):
    value: Threshold
    shift: float


class Search:
    """The public form of a question about a quantile."""

    def __init__(self, question: Quantile, options: SelectOptions, dictionary: Dictionary) -> None:
        if not 0 < question.probability < 1:
            raise InputError(f"A quantile's probability must lie between 0 and 1, not {question.probability}.")
        self.question = question
        self.candidates = candidate_values(question.column, question.candidates, dictionary, _DEFAULT_STEPS)
        self._filter = None if options.where is None else parse_filter(options.where, dictionary)
        self.columns = frozenset([question.column, *(self._filter.columns if self._filter else ())])
        self.rounds = max(1, math.ceil(math.log2(len(self.candidates))))

    def prepare(self, table: Table) -> Values:
        """Each patient's first value among their rows that pass the filter."""
        values = table.columns[self.question.column]
        kept = ~np.isnan(values) & (self._filter is None or self._filter.mask(table))
        return Values(self.question.probability, values[first_rows(table, kept)[1]])


def _halves(patients: Values, pivot: Pivot) -> Floats:
    above = patients.values > pivot.value
    return np.column_stack([~above * (1 - patients.probability), above * patients.probability]) - pivot.shift


HALVES = PatientStatistic("halves", Pivot, _halves)
