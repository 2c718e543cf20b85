"""A cohort's Table 1."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import msgspec
from msgspec import UnsetType

from coxveil.analyst.views.base import Cases, Result, View
from coxveil.analyst.views.figures import COLOURS, MUTED, Plot
from coxveil.analyst.views.listing import Cell, Field, Listing, number, whole, with_whole_counts
from coxveil_core.analyses.describe.result import Description, Group, Level, Quartiles, Variable
from coxveil_core.engine.outcome import Outcome
from coxveil_core.study.groups import MISSING, SEVERAL

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_KEYS = ("group", "column", "level", "count", "share", "mean", "sd", "mean_noise", "sd_noise")
_QUARTILE_KEYS = ("lower_quartile", "median", "upper_quartile")


class CohortTable(Result):
    """`summary` has a row for each group, column and level, and `plot()` draws how complete each column is."""

    def __init__(self, outcome: Outcome) -> None:
        super().__init__(outcome)
        self.values = msgspec.convert(outcome.result, Description)
        self._weights, self._quartiles, self._smd = map(outcome.options.get, ("weights", "quartiles", "smd"))

    def table(self) -> Listing:
        keys = [*_KEYS, *_QUARTILE_KEYS * bool(self._quartiles), *["smd"] * bool(self._smd)]
        rows = [[row.get(key) for key in keys] for group in self.values.groups for row in _rows(group)]
        return Listing("", [Field(key) for key in keys], rows, index=3)

    def _json_fields(self) -> dict[str, Any]:
        return dict(with_whole_counts(self.outcome.result, ("n", "count", "missing")))

    def view(self) -> View:
        everyone, *groups = self.values.groups
        noise, where = self.values.count_noise, self.outcome.options["where"]
        # A result saved before private tables were made to add up has noise in its empty groups.
        least = 3 * noise if self.values.unseen_missing is None else 0
        shown = [everyone, *(group for group in groups if group.n > (least if MISSING in group.group else 0))]
        compared = [place for place, group in enumerate(shown) if isinstance(group.reference, str)]
        sizes = {"Patients": [group.n if isinstance(group.patients, UnsetType) else group.patients for group in shown]}
        if self._weights:
            sizes["Sum of weights"] = [group.n for group in shown]
        rows: list[list[Cell]] = [[name, *map(_count, counts), *[""] * len(compared)] for name, counts in sizes.items()]
        for variables in zip(*(group.variables for group in shown), strict=True):
            rows += _lines(variables, compared)
        fields = [Field("row", ""), *(Field(group.group) for group in shown)]
        fields += [Field("SMD" if len(compared) == 1 else f"SMD, {shown[place].group}") for place in compared]
        methods = "Patients were described by counts, shares, means and standard deviations"
        if self._quartiles:
            methods += ", and by medians and quartiles"
        if self._weights:
            methods += f", weighted by {self._weights}"
        if compared:
            methods += (
                f". Standardised differences from {shown[compared[0]].reference} were the gap in means or shares over "
                "the root of the mean of the two groups' unweighted variances"
            )
        if noise:
            methods += ", from sums with Gaussian noise, after clamping numbers to public ranges"
        if self.values.unseen_missing is not None:
            methods += "; counts were then adjusted to add up, and missing values lost in the noise taken as none"
        caption = "The share of patients who have each value" + (", as far as the noise shows." if noise else ".")
        return View(
            title="Table 1",
            paper_title="Characteristics of the patients",
            subject=where or "",
            listings=[Listing("", fields, rows, self._note())],
            plots=[
                *([_difference_plot([shown[place] for place in compared])] if compared else []),
                Plot(caption, self._draw, (7.0, 1.2 + 0.3 * len(everyone.variables)), in_paper=False),
            ],
            methods=f"{methods}.",
            # Weights leave out the patients who have none.
            cases=Cases(n=sizes["Patients"][0], is_everyone=not self._weights),
        )

    def _note(self) -> str:
        values = self.values
        sentences = ["Levels show a count and its share of those with a value."]
        if self._weights:
            sentences.append(f"All but the patients are weighted by {self._weights}, which must be above zero.")
        for reference in {group.reference for group in values.groups if isinstance(group.reference, str)}:
            sentences.append(f"SMD: the standardised difference from {reference}.")
        if values.several_rows:
            sentences.append("A patient with several rows has the first one's values, the latest time and first event.")
        if values.count_noise:
            sentences += [
                f"A group's counts carry noise of standard deviation up to {number(values.count_noise, 2)}, and ± is "
                "that of a mean. Numbers were clamped to their ranges in the study. NA: lost in the noise."
            ]
        if any(each.mean_between for group in values.groups for each in group.variables):
            sentences.append("A mean that the noise swamps is given only as a 95% interval.")
        if values.unseen_missing is not None and values.unseen_missing >= 0.5:
            hidden = " or has rows in several groups" if values.groups[-1].group == SEVERAL else ""
            sentences.append(
                f"Counts were made to add up. Where nobody is shown who lacks a value{hidden}, the noise could hide "
                f"up to about {values.unseen_missing:,.0f} such patients in a group."
            )
        return " ".join(sentences)

    def _draw(self, axes: "Axes") -> None:
        variables = self.values.groups[0].variables
        known = [math.nan if each.share_missing is None else 100 * (1 - each.share_missing) for each in variables]
        axes.barh(range(len(variables)), known, color=COLOURS[0])
        axes.set_yticks(range(len(variables)), [each.column for each in variables])
        axes.invert_yaxis()
        axes.set_xlim(0, 100)
        axes.set_xlabel("Patients with a value (%)")


def _difference_plot(groups: list[Group]) -> Plot:
    series = [
        {
            each.column if part is each else f"{each.column}: {name}": _smd(part)
            for each in group.variables
            for name, part in ([(level.level, level) for level in each.levels] if each.levels else [("", each)])
        }
        for group in groups
    ]

    def draw(axes: "Axes") -> None:
        for position, style in ((0, "-"), (-0.1, ":"), (0.1, ":")):
            axes.axvline(position, color=MUTED, linewidth=0.8, linestyle=style)
        gaps = ([math.nan if gap is None else gap for gap in one.values()] for one in series)
        dots = [axes.plot(one, range(len(one)), "o")[0] for one in gaps]
        axes.set_yticks(range(len(series[0])), list(series[0]))
        axes.invert_yaxis()
        axes.set_xlabel(f"Standardised difference from {groups[0].reference}")
        axes.legend(dots, [group.group for group in groups], loc="lower left", bbox_to_anchor=(0, 1), ncols=3)

    return Plot("Standardised differences. The dotted lines are at ±0.1.", draw, (7.0, 1.5 + 0.25 * len(series[0])))


def _smd(part: Variable | Level) -> float | None:
    return None if isinstance(part.smd, UnsetType) else part.smd


def _rows(group: Group) -> Iterator[dict[str, Cell]]:
    for each in group.variables:
        name: dict[str, Cell] = {"group": group.group, "column": each.column}
        if each.levels is None or each.mean is not None:
            row = name | {key: getattr(each, key) for key in ("mean", "sd", "mean_noise", "sd_noise")}
            if isinstance(each.quartiles, Quartiles):
                row |= zip(_QUARTILE_KEYS, msgspec.structs.astuple(each.quartiles), strict=True)
            yield row | {"level": "", "count": whole(group.n - each.missing), "smd": _smd(each)}
        for level in each.levels or ():
            yield name | {"level": level.level, "count": whole(level.count), "share": level.share, "smd": _smd(level)}
        yield name | {"level": MISSING, "count": whole(each.missing), "share": each.share_missing}


def _lines(variables: tuple[Variable, ...], compared: list[int]) -> list[list[Cell]]:
    """One column's lines of the table, given its summary in each group and which groups have differences."""

    def gaps(parts: Sequence[Variable | Level]) -> list[Cell]:
        return [None if (gap := _smd(parts[place])) is None else f"{gap:.3f}" for place in compared]

    first, blanks = variables[0], [""] * len(compared)
    lines: list[list[Cell]]
    if first.levels is None:
        lines = [[f"{first.column}, mean (sd)", *map(_moments, variables), *gaps(variables)]]
    else:
        lines = [
            [f"{first.column}: {levels[0].level}", *(_count(one.count, one.share) for one in levels), *gaps(levels)]
            for levels in zip(*(each.levels or () for each in variables), strict=True)
        ]
    if not isinstance(first.quartiles, UnsetType):
        lines.append([f"{first.column}, median (quartiles)", *map(_median, variables), *blanks])
    if any(each.missing for each in variables):
        counts = (_count(each.missing, each.share_missing) for each in variables)
        lines.append([f"{first.column}: {MISSING}", *counts, *blanks])
    return lines


def _median(variable: Variable) -> str | None:
    if not isinstance(three := variable.quartiles, Quartiles):
        return None
    return f"{number(three.median, 3)} ({number(three.lower, 3)} to {number(three.upper, 3)})"


def _count(count: float, share: float | None = None) -> str:
    return f"{max(round(count), 0):,}" + ("" if share is None else f" ({share:.1%})")


def _moments(variable: Variable) -> str | None:
    if variable.mean_between is not None:
        return " to ".join(number(end, 2) for end in variable.mean_between)
    if variable.mean is None:
        return None
    noise = "" if variable.mean_noise is None else f" ± {number(variable.mean_noise, 2)}"
    return f"{number(variable.mean, 3)}{noise} ({number(variable.sd, 3)})"
