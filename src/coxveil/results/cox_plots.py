"""The figures of a Cox fit."""

import math
import textwrap
from collections.abc import Sequence
from itertools import cycle
from typing import TYPE_CHECKING

from coxveil.results.cox_tables import hazard_ratio, profile_labels
from coxveil.results.figures import COLOURS, MUTED, Plot
from coxveil.results.listing import decimals, percent, printable
from coxveil_core.analyses.cox.result import CoxResult
from coxveil_core.analyses.inference import Coefficient

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# An interval that passes this log hazard ratio is cut off, so that a runaway term does not flatten the others.
_WIDEST = math.log(1000)
_LABEL_WIDTH = 34


def forest_plot(coefficients: Sequence[Coefficient], level: float) -> Plot:
    labels = [_label(printable(row.term)) for row in coefficients]

    def draw(axes: "Axes") -> None:
        low, high = _limits(coefficients)
        axes.set_xscale("log")
        axes.set_xlim(math.exp(low), math.exp(high))
        axes.set_ylim(len(coefficients) - 0.5, -0.5)
        axes.axvline(1, color=MUTED, linewidth=0.8, linestyle=(0, (4, 3)))
        for place, row in enumerate(coefficients):
            if place % 2 == 0:
                axes.axhspan(place - 0.5, place + 0.5, color="#f4f6f8", linewidth=0, zorder=0)
            _draw_interval(axes, place, row, low, high)
            _write_beside(axes, _estimate_text(row), place)
        _write_beside(axes, f"Hazard ratio ({percent(level)} CI)", -0.5, weight="bold", align="bottom")
        ticks = _ticks(low, high)
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_yticks(range(len(coefficients)), labels)
        axes.minorticks_off()
        axes.tick_params(axis="y", length=0, pad=8)
        axes.spines["left"].set_visible(False)
        axes.set_xlabel("Hazard ratio (log scale)")

    row_height = 0.42 if any("\n" in label for label in labels) else 0.32
    caption = (
        f"Hazard ratios with {percent(level)} confidence intervals. Right of the dashed line, the hazard is higher."
    )
    return Plot(caption, draw, (7.6, 0.95 + row_height * len(coefficients)))


def survival_plot(fit: CoxResult, *, stepped: bool) -> Plot:
    """Survival at chosen times is drawn as points, since the curve between them is unknown."""
    labels, source = profile_labels(fit)

    def draw(axes: "Axes") -> None:
        lines = []
        for curve, colour in zip(fit.predictions, cycle(COLOURS)):
            if stepped:
                time, low, high = [0, *curve.time], [1, *curve.ci_low], [1, *curve.ci_high]
                lines += axes.step(time, [1, *curve.survival], where="post", color=colour)
                axes.fill_between(time, low, high, step="post", color=colour, alpha=0.15, linewidth=0)
            else:
                lines += axes.plot(curve.time, curve.survival, "o", color=colour)
                axes.vlines(curve.time, curve.ci_low, curve.ci_high, color=colour)
        wrapped = [textwrap.fill(printable(label), 90) for label in labels]
        axes.legend(lines, wrapped, loc="lower left", bbox_to_anchor=(0, 1), borderaxespad=0.3)
        axes.set(xlabel="Time", ylabel="Predicted survival", ylim=(0, 1.02))
        axes.set_xlim(left=0)

    caption = f"Predicted survival with pointwise {percent(fit.level)} intervals, from {source}."
    return Plot(caption, draw, (7.0, 3.8 + 0.22 * len(fit.predictions)))


def _label(term: str) -> str:
    """At most two lines. A long name keeps its end, where a spline's or a category's terms differ."""
    lines = textwrap.wrap(term, _LABEL_WIDTH)
    return "\n".join(lines) if len(lines) <= 2 else f"{term[:_LABEL_WIDTH]}\n…{term[1 - _LABEL_WIDTH :]}"


def _limits(coefficients: Sequence[Coefficient]) -> tuple[float, float]:
    values = [value for row in coefficients for value in (row.estimate, row.ci_low, row.ci_high) if value is not None]
    shown = [0.0, *(value for value in values if abs(value) <= _WIDEST)]
    margin = max(0.08 * (max(shown) - min(shown)), 1e-4) if len(shown) > 1 else 1.0
    return min(shown) - margin, max(shown) + margin


def _ticks(low: float, high: float) -> list[float]:
    """Round hazard ratios, as many as fit."""
    for multiples in ((1,), (1, 3), (1, 2, 5), (1, 1.5, 2, 3, 5, 7)):
        ticks = [multiple * 10.0**power for power in range(-4, 5) for multiple in multiples]
        if len(ticks := [tick for tick in ticks if low <= math.log(tick) <= high]) >= 4:
            return ticks
    from matplotlib.ticker import MaxNLocator

    even = MaxNLocator(5, steps=[1, 2, 5, 10]).tick_values(math.exp(low), math.exp(high))
    return [float(tick) for tick in even if math.exp(low) <= tick <= math.exp(high)]


def _draw_interval(axes: "Axes", place: int, row: Coefficient, low: float, high: float) -> None:
    def mark(values: list[float], style: str) -> None:
        ratios = [math.exp(min(max(value, low), high)) for value in values]
        axes.plot(ratios, [place] * len(values), style, color=COLOURS[0], markersize=6, clip_on=False)

    if row.estimate is None:
        return
    ends = [row.estimate] if row.ci_low is None or row.ci_high is None else [row.ci_low, row.ci_high]
    mark(ends, "-")
    if ends[0] < low:
        mark([low], "<")
    if ends[-1] > high:
        mark([high], ">")
    if low <= row.estimate <= high:
        mark([row.estimate], "s")


def _estimate_text(row: Coefficient) -> str:
    ratio, low, high = map(hazard_ratio, (row.estimate, row.ci_low, row.ci_high))
    if ratio is None:
        return "not estimable"
    if low is None or high is None:
        return decimals(2)(ratio)
    show = decimals(next((places for places in (2, 3, 4) if high - low >= 5 * 10**-places), 5))
    return f"{show(ratio)} ({show(low)} to {show(high)})"


def _write_beside(axes: "Axes", text: str, height: float, weight: str = "normal", align: str = "center") -> None:
    axes.text(1.04, height, text, transform=axes.get_yaxis_transform(), fontweight=weight, verticalalignment=align)
