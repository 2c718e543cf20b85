"""The forest plot of any model's coefficients."""

import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING

from coxveil.analyst.views.caveats import composite_of
from coxveil.analyst.views.coefficient_tables import HAZARD_RATIO, Measure
from coxveil.analyst.views.figures import COLOURS, MUTED, Plot
from coxveil.analyst.views.listing import decimals, in_words, percent, printable
from coxveil_core.numerics.inference import Coefficient
from coxveil_core.study.captions import Captions

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# An interval that passes this log ratio is cut off, so that a runaway term does not flatten the others.
_WIDEST = math.log(1000)
_LABEL_WIDTH = 34


@dataclass(frozen=True)
class _Line:
    """A line of the forest plot. A reference level has no coefficient, only a `remark`."""

    label: str
    coefficient: Coefficient | None = None
    remark: str = ""


def forest(
    coefficients: Sequence[Coefficient],
    level: float,
    measure: Measure = HAZARD_RATIO,
    *,
    captions: Captions | None = None,
    empty_references: Sequence[str] = (),
    interval: str = "CI",
) -> Plot:
    """Ratios are drawn on a log scale. `interval` names their kind in the heading."""
    none = 1 if measure.is_ratio else 0
    lines = list(_lines(coefficients, captions, empty_references, none))
    labels, composite = [short_label(printable(line.label)) for line in lines], composite_of(captions)
    outcome = f" for the composite of {in_words(composite)}" if composite else ""

    def draw(axes: "Axes") -> None:
        low, high = estimate_axis(axes, coefficients, labels, measure)
        for place, line in enumerate(lines):
            if place % 2 == 0:
                axes.axhspan(place - 0.5, place + 0.5, color="#f4f6f8", linewidth=0, zorder=0)
            if line.coefficient is None:
                axes.plot([none], [place], "o", color=MUTED, markerfacecolor="white", markersize=5)
                _write_beside(axes, line.remark, place)
            else:
                draw_interval(axes, place, line.coefficient, low, high, measure=measure)
                _write_beside(axes, estimate_text(line.coefficient, measure), place)
        _write_beside(axes, f"{measure.name} ({percent(level)} {interval})", -0.5, weight="bold", align="bottom")
        axes.set_xlabel(textwrap.fill(measure.name + outcome + " (log scale)" * measure.is_ratio, 60))

    row_height = 0.42 if any("\n" in label for label in labels) else 0.32
    caption = f"{measure.name}s with {percent(level)} confidence intervals. Right of the dashed line, {measure.higher}."
    return Plot(caption, draw, (7.6, 0.95 + row_height * len(lines)))


def estimate_axis(
    axes: "Axes", coefficients: Sequence[Coefficient], labels: Sequence[str], measure: Measure = HAZARD_RATIO
) -> tuple[float, float]:
    """Set up a forest plot with a line for each label. Returns the coefficients at its two edges."""
    low, high = _limits(coefficients, measure)
    axes.set_xscale("log" if measure.is_ratio else "linear")
    axes.set_xlim(measure.of(low), measure.of(high))
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.axvline(measure.of(0), color=MUTED, linewidth=0.8, linestyle=(0, (4, 3)))
    if measure.is_ratio:
        ticks = _ticks(low, high)
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_yticks(range(len(labels)), labels)
    axes.minorticks_off()
    axes.tick_params(axis="y", length=0, pad=8)
    axes.spines["left"].set_visible(False)
    return low, high


def _lines(
    coefficients: Sequence[Coefficient], captions: Captions | None, empty: Sequence[str], none: int
) -> Iterator[_Line]:
    """Each factor's levels follow its reference, unless it is coded by all of them and so has none."""
    if captions is None:
        yield from (_Line(row.term, row) for row in coefficients)
        return
    named = zip(coefficients, captions.terms, captions.formula_terms, strict=True)
    for term, group in groupby(named, key=lambda each: each[2]):
        rows = list(group)
        reference = rows[0][1].reference
        if reference is not None and reference != rows[0][1].label:
            yield _Line(reference, remark="reference, but empty" if term in empty else f"{none} (reference)")
        yield from (_Line(caption.label, row) for row, caption, _ in rows)


def short_label(term: str) -> str:
    """At most two lines. A long name keeps its end, where a spline's or a category's terms differ."""
    lines = textwrap.wrap(term, _LABEL_WIDTH)
    return "\n".join(lines) if len(lines) <= 2 else f"{term[:_LABEL_WIDTH]}\n…{term[1 - _LABEL_WIDTH :]}"


def _limits(coefficients: Sequence[Coefficient], measure: Measure) -> tuple[float, float]:
    values = [value for row in coefficients for value in (row.estimate, row.ci_low, row.ci_high) if value is not None]
    shown = [0.0, *(value for value in values if abs(value) <= _WIDEST or not measure.is_ratio)]
    margin = max(0.08 * (max(shown) - min(shown)), 1e-4 * measure.is_ratio) if any(shown) else 1.0
    return min(shown) - margin, max(shown) + margin


def _ticks(low: float, high: float) -> list[float]:
    """Round ratios, as many as fit."""
    for multiples in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
        ticks = [multiple * 10.0**power for power in range(-4, 5) for multiple in multiples]
        if len(ticks := [tick for tick in ticks if low <= math.log(tick) <= high]) >= 4:
            return ticks
    from matplotlib.ticker import MaxNLocator

    even = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(math.exp(low), math.exp(high))
    return [float(tick) for tick in even if math.exp(low) <= tick <= math.exp(high)]


def draw_interval(
    axes: "Axes",
    place: int,
    row: Coefficient,
    low: float,
    high: float,
    marker: str = "s",
    colour: str = COLOURS[0],
    *,
    measure: Measure = HAZARD_RATIO,
) -> None:
    def mark(values: list[float], style: str) -> None:
        shown = [measure.of(min(max(value, low), high)) for value in values]
        axes.plot(shown, [place] * len(values), style, color=colour, markersize=6, clip_on=False)

    if row.estimate is None:
        return
    ends = [row.estimate] if row.ci_low is None or row.ci_high is None else [row.ci_low, row.ci_high]
    mark(ends, "-")
    if ends[0] < low:
        mark([low], "<")
    if ends[-1] > high:
        mark([high], ">")
    if low <= row.estimate <= high:
        mark([row.estimate], marker)


def estimate_text(row: Coefficient, measure: Measure = HAZARD_RATIO) -> str:
    return interval_text(*measure.of_row(row))


def interval_text(estimate: float | None, low: float | None, high: float | None) -> str:
    if estimate is None:
        return "not estimable"
    if low is None or high is None:
        return decimals(2)(estimate)
    show = decimals(next((places for places in (2, 3, 4) if high - low >= 5 * 10**-places), 5))
    return f"{show(estimate)} ({show(low)} to {show(high)})"


def _write_beside(axes: "Axes", text: str, height: float, weight: str = "normal", align: str = "center") -> None:
    axes.text(1.04, height, text, transform=axes.get_yaxis_transform(), fontweight=weight, verticalalignment=align)
