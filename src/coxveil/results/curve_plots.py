"""Curves with their bands, above a table of the numbers at risk."""

import itertools
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from coxveil.results.figures import COLOURS, MUTED, Plot
from coxveil.results.listing import percent
from coxveil_core.analyses.curves.result import Curves

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES = ("-", "--", ":", "-.")
_ROW_POINTS = 13
_MOST_ROWS = 12


def curve_plots(values: Curves, level: float) -> list[Plot]:
    """With competing causes, their incidence comes first."""
    if not values.curves:
        return []
    size = 7.0, 4.6 + (len(values.curves) * _ROW_POINTS / 72 if len(values.curves) <= _MOST_ROWS else 0)
    bands = f", with pointwise {percent(level)} intervals."
    survival = partial(_draw, values, incidence=False)
    if not values.curves[0].incidence:
        return [Plot("Survival" + bands, survival, size)]
    incidence = Plot("Cumulative incidence of each cause" + bands, partial(_draw, values, incidence=True), size)
    return [incidence, Plot("The chance of no event of any cause" + bands, survival, size)]


def _draw(values: Curves, axes: "Axes", *, incidence: bool) -> None:
    lines, labels, alone = [], [], len(values.curves) == 1
    for group, curve in enumerate(values.curves):
        for cause, (name, band) in enumerate(curve.incidence.items() if incidence else [("", curve.survival)]):
            colour = COLOURS[(cause if alone else group) % len(COLOURS)]
            style = _LINES[(0 if alone else cause + group // len(COLOURS)) % len(_LINES)]
            times, start = [0.0, *curve.time], float(not incidence)
            estimate, low, high = (np.array([start, *y], float) for y in (band.estimate, band.ci_low, band.ci_high))
            lines += axes.step(times, estimate, where="post", color=colour, linestyle=style, linewidth=1.5)
            labels.append(", ".join(filter(None, ["" if alone else curve.group, name])))
            axes.fill_between(times, low, high, step="post", color=colour, alpha=0.13, linewidth=0)
    axes.set_ylabel("Cumulative incidence" if incidence else "Survival")
    axes.set_xlabel("Time")
    axes.set_ylim(0, 1.02)
    axes.set_xlim(0, max(*(curve.time[-1] for curve in values.curves), *values.risk_times) * 1.02 or 1)
    if any(labels):
        axes.legend(lines, labels, loc="best")
    if max(len(values.curves), len(values.risk_times)) <= _MOST_ROWS:
        _risk_table(values, axes)


def _risk_table(values: Curves, axes: "Axes") -> None:
    def write(text: str, time: float | None, row: int, colour: str) -> None:
        axes.annotate(
            text,
            (time or 0, 0),
            (-24 if time is None else 0, -46 - row * _ROW_POINTS),
            xycoords=axes.get_xaxis_transform(),
            textcoords="offset points",
            horizontalalignment="right" if time is None else "center",
            color=colour,
            annotation_clip=False,
        )

    axes.set_xticks(values.risk_times)
    write("At risk", None, 0, MUTED)
    for row, (curve, colour) in enumerate(zip(values.curves, itertools.cycle(COLOURS)), 1):
        write(curve.group, None, row, colour)
        for time, at_risk in zip(values.risk_times, curve.risk_table, strict=True):
            write("" if at_risk is None else f"{at_risk:,.0f}", time, row, colour)
