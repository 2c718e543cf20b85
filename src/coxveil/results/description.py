"""A cohort's Table 1."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

import msgspec

from coxveil.results.base import Result, View
from coxveil.results.figures import COLOURS, Plot
from coxveil.results.listing import Cell, Field, Listing, number
from coxveil_core.analyses.describe.options import Description, Group, Variable
from coxveil_core.analyses.groups import MISSING
from coxveil_core.analyses.outcome import Outcome

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KEYS = ("group", "column", "level", "count", "share", "mean", "sd", "mean_noise", "sd_noise")


class CohortTable(Result):
    """`summary` has a row for each group, column and level, and `plot()` draws how complete each column is."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.values = msgspec.convert(outcome.result, Description)

    def table(self) -> Listing:
        rows = [row for group in self.values.groups for row in _rows(group)]
        return Listing("", [Field(key) for key in _KEYS], rows, index=3)

    def view(self) -> View:
        everyone, *groups = self.values.groups
        noise, where = self.values.count_noise, self.outcome.options["where"]
        shown = [everyone, *(group for group in groups if group.n > (3 * noise if MISSING in group.group else 0))]
        rows: list[list[Cell]] = [["Patients", *(_count(group.n) for group in shown)]]
        for variables in zip(*(group.variables for group in shown), strict=True):
            rows += _lines(variables)
        fields = [Field("row", ""), *(Field(group.group) for group in shown)]
        note = "Levels show a count and its share of those with a value."
        methods = "Patients were described by counts, shares, means and standard deviations"
        if self.privacy:
            note += f" A group's counts carry noise of standard deviation {number(noise, 2)}, and ± is that of a mean."
            note += " Numbers were clamped to their ranges in the study. NA: lost in the noise."
            methods += ", from sums with Gaussian noise, after clamping numbers to public ranges"
        caption = "The share of patients who have each value."
        return View(
            title="Table 1",
            subject=where or "",
            listings=[Listing("", fields, rows, note)],
            plots=[Plot(caption, self._draw, (7.0, 1.2 + 0.3 * len(everyone.variables)))],
            methods=f"{methods}.",
        )

    def _draw(self, axes: "Axes") -> None:
        variables = self.values.groups[0].variables
        known = [math.nan if each.share_missing is None else 100 * (1 - each.share_missing) for each in variables]
        axes.barh(range(len(variables)), known, color=COLOURS[0])
        axes.set_yticks(range(len(variables)), [each.column for each in variables])
        axes.invert_yaxis()
        axes.set_xlim(0, 100)
        axes.set_xlabel("Patients with a value (%)")


def _rows(group: Group) -> Iterator[list[Cell]]:
    for each in group.variables:
        name, no_moments = [group.group, each.column], [None] * 4
        if each.levels is None:
            yield [*name, "", group.n - each.missing, None, each.mean, each.sd, each.mean_noise, each.sd_noise]
        for level in each.levels or ():
            yield [*name, level.level, level.count, level.share, *no_moments]
        yield [*name, MISSING, each.missing, each.share_missing, *no_moments]


def _lines(variables: tuple[Variable, ...]) -> list[list[Cell]]:
    """One column's lines of the table, given its summary in each group."""
    first = variables[0]
    lines: list[list[Cell]]
    if first.levels is None:
        lines = [[f"{first.column}, mean (sd)", *map(_moments, variables)]]
    else:
        lines = [
            [f"{first.column}: {levels[0].level}", *(_count(level.count, level.share) for level in levels)]
            for levels in zip(*(each.levels or () for each in variables), strict=True)
        ]
    if any(each.missing for each in variables):
        lines.append([f"{first.column}: {MISSING}", *(_count(each.missing, each.share_missing) for each in variables)])
    return lines


def _count(count: float, share: float | None = None) -> str:
    return f"{max(round(count), 0):,}" + ("" if share is None else f" ({share:.1%})")


def _moments(variable: Variable) -> str | None:
    if variable.mean is None:
        return None
    noise = "" if variable.mean_noise is None else f" ± {number(variable.mean_noise, 2)}"
    return f"{number(variable.mean, 3)}{noise} ({number(variable.sd, 3)})"
