"""One estimate within each of some public subgroups, all in lockstep, and the test that the subgroups agree."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from msgspec import Struct

from coxveil_core.arrays import Floats
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.kernel.statistic import Derived, SiteHalf, Step
from coxveil_core.numerics.algebra import quadratic_form
from coxveil_core.numerics.inference import ChiSquared, Coefficient, chi_squared, coefficients
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Dictionary, Event, Number, Time
from coxveil_core.study.groups import CutPoints, Groups
from coxveil_core.study.table import Table

MAX_SUBGROUPS = 60
_INDEX, _INDEX_COLUMN = "coxveil_subgroup", Number()


class Subgroup(Struct, frozen=True):
    """The counts are None where the fit failed before it had them. `problem` says why there is no estimate."""

    subgroup: str
    patients: int | None
    events: int | None
    coefficients: list[Coefficient]
    problem: str | None = None


class SubgroupTable(Struct, frozen=True):
    """`interaction` is the Wald test that the subgroups with an estimate share one, if there are two or more."""

    column: str
    subgroups: list[Subgroup]
    interaction: ChiSquared | None


@dataclass(frozen=True)
class SubgroupFit:
    """Of the exposure's coefficients. An estimate is NaN if there is none, and infinite if its search ran away."""

    patients: int | None
    events: int | None
    estimates: Floats
    covariance: Floats
    failure: str | None = None

    @property
    def problem(self) -> str | None:
        if self.failure is not None:
            return self.failure
        if self.events == 0:
            return "no events" if self.patients else "no patients"
        if np.isinf(self.estimates).any():
            return "the estimate is infinite, as when one arm has no events"
        if np.isnan(self.estimates).any() or not (self.covariance.diagonal() > 0).all():
            return "its patients do not allow the comparison, as when all are in one arm"
        return None


class Subgroups:
    """`exposure` holds the columns whose effect is estimated. A row that lacks a column is in none of its groups."""

    def __init__(
        self, columns: Sequence[str], cuts: CutPoints, dictionary: Dictionary, *, exposure: frozenset[str]
    ) -> None:
        names = [part for name in columns for part in ([name] if name in dictionary else name.split(","))]
        names = [name if name in dictionary else name.strip() for name in names]
        for name in cuts.keys() - names:
            raise InputError(f"There are cut points for {quoted(name)}, which is not among the subgroups. Add it.")
        self._groups = {
            name: Groups([name], {name: cuts[name]} if name in cuts else {}, dictionary, missing=False)
            for name in names
        }
        for name in self._groups:
            if isinstance(dictionary[name], Time | Event):
                raise InputError(f"{quoted(name)} is an outcome, and subgroups of it would bias every estimate.")
            if {name} == exposure:
                raise InputError(
                    f"The subgroups compare the effect of {quoted(name)}, so it cannot also divide them. Name the "
                    "treatment first in the formula, or choose another column."
                )
        if sum(map(len, self._groups.values())) > MAX_SUBGROUPS:
            raise InputError(f"That makes more than {MAX_SUBGROUPS} subgroups. Use fewer columns or cut points.")

    def steps(self, analysis: SiteHalf[Any, Any], options: Callable[[str], Any], where: str | None) -> dict[str, Step]:
        """`options` makes the analysis's options from a subgroup's filter, which includes the job's `where`."""
        steps, outer = {}, "" if where is None else f"({where}) & "
        for place, groups in enumerate(self._groups.values()):
            index = Derived(_INDEX, _INDEX_COLUMN, groups.columns, 0, partial(_index, groups))
            for level in range(len(groups)):
                steps[_step(place, level)] = Step(analysis, options(f"{outer}{_INDEX} == {level}"), (index,))
        return steps

    def run(
        self, sums: Sums, terms: Sequence[str], level: float, fit: Callable[[Sums, Any], SubgroupFit]
    ) -> list[SubgroupTable]:
        """`fit` takes a subgroup's step and its options, and estimates the coefficients named in `terms`."""

        def one(step: str, branch: Sums) -> SubgroupFit:
            inner = enter(branch, step)
            inner.report = lambda _text: None
            try:
                return fit(inner, sums.steps[step].options)
            except AnalysisError as error:
                return SubgroupFit(None, None, np.empty(0), np.empty((0, 0)), str(error).rstrip("."))

        def row(label: str, found: SubgroupFit) -> Subgroup:
            rows = [Coefficient(term, None, None, None, None, None) for term in terms]
            if found.problem is None:
                rows = coefficients(terms, found.estimates, found.covariance, level)
            return Subgroup(label, found.patients, found.events, rows, found.problem)

        steps = [_step(place, at) for place, groups in enumerate(self._groups.values()) for at in range(len(groups))]
        fits, tables = iter(together(sums, [partial(one, step) for step in steps])), []
        for column, groups in self._groups.items():
            mine = [next(fits) for _ in groups.labels]
            test = _interaction([each for each in mine if each.problem is None])
            tables.append(SubgroupTable(column, list(map(row, groups.labels, mine)), test))
        return tables


def cautions(tables: Sequence[SubgroupTable]) -> Iterator[str]:
    for row in (row for table in tables for row in table.subgroups if row.problem and row.patients != 0):
        yield f"The subgroup {row.subgroup} has no estimate, and is left out of the interaction test: {row.problem}."


def _step(column: int, level: int) -> str:
    return f"subgroup {column + 1}.{level + 1}"


def _index(groups: Groups, table: Table, _numbers: Floats) -> Floats:
    return groups.index(table).astype(np.float64)


def _interaction(fits: Sequence[SubgroupFit]) -> ChiSquared | None:
    """Each later subgroup's difference from the first. The subgroups' estimates are taken as independent."""
    if len(fits) < 2:
        return None
    first, *later = fits
    size = len(first.estimates)
    covariance = np.tile(first.covariance, (len(later), len(later)))
    for place, fit in enumerate(later):
        block = slice(place * size, (place + 1) * size)
        covariance[block, block] += fit.covariance
    differences = np.concatenate([fit.estimates - first.estimates for fit in later])
    return chi_squared(quadratic_form(differences, covariance), len(differences))
