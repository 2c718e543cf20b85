"""Which cells each patient falls in, for each query of a batch."""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.count.options import CountOptions
from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import PatientStatistic, Scope, Statistic
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.groups import Groups, Members, fewest
from coxveil_core.study.table import Census, Table

MAX_COUNTS = 4096


class Batch:
    """The public layout: each query's groups, and then each query's patients who have rows in several groups."""

    def __init__(self, options: CountOptions, dictionary: Dictionary) -> None:
        self.groups = Groups(options.by, options.cuts, dictionary, missing=True)
        self.queries = max(1, len(options.filters))
        if (counts := self.queries * len(self.groups)) > MAX_COUNTS:
            raise InputError(f"That is {counts:,} counts, and a job takes {MAX_COUNTS:,}. Ask for fewer.")
        self.layout = Layout(counts=(self.queries, len(self.groups)), several=self.queries * self.groups.may_overlap)
        self.filters = [parse_filter(text, dictionary) for text in options.filters]
        self.columns = self.groups.columns.union(*(each.columns for each in self.filters))


@dataclass(frozen=True)
class Counted:
    """For each query, the patients who count and their groups."""

    batch: Batch
    patients: int
    members: list[Members]


class NoParameters(Struct, frozen=True, forbid_unknown_fields=True):
    pass


def prepare(table: Table, scope: Scope, options: CountOptions, _site: int) -> Counted:
    batch = Batch(options, scope.dictionary)
    masks = [each.mask(table) for each in batch.filters] or [np.ones(table.rows, np.bool_)]
    return Counted(batch, table.patients, [batch.groups.members(table, mask) for mask in masks])


def census(counted: Counted) -> Census:
    """Those whom a filter leaves out are a cell too, since they follow by subtraction."""
    kept = np.array([len(np.unique(members.patient)) for members in counted.members])
    return Census(int(kept.min()), fewest(np.append(_totals(counted, NoParameters()), counted.patients - kept)))


def census_of_everyone(counted: Counted) -> Census:
    """Randomized response asks every patient, and tells no group apart exactly."""
    return Census(counted.patients, counted.patients)


def _totals(counted: Counted, _parameters: NoParameters) -> Floats:
    """A patient counts once in each group in which they have a row that passes the filter."""
    groups = counted.batch.groups
    return counted.batch.layout.pack(
        counts=[np.bincount(members.group, minlength=len(groups)) for members in counted.members],
        several=[len(np.unique(each.patient[each.several])) for each in counted.members if groups.may_overlap],
    )


def _answers(counted: Counted, _parameters: NoParameters) -> Floats:
    """A patient has at most one yes for each query, which is what the noise is sized for."""
    layout, several = counted.batch.layout, len(counted.batch.groups)
    answers = np.zeros((counted.patients, layout.length))
    blocks = layout.unpack(answers)
    for query, members in enumerate(each.once_each(several) for each in counted.members):
        in_one = members.group < several
        blocks["counts"][members.patient[in_one], query, members.group[in_one]] = 1
        if counted.batch.groups.may_overlap:
            blocks["several"][members.patient[~in_one], query] = 1
    return answers


TOTALS = Statistic("totals", NoParameters, _totals)
ANSWERS = PatientStatistic("answers", NoParameters, _answers)
