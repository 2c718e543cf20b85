"""Curves with their bands, above a table of the numbers at risk."""

import itertools
import textwrap
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from coxveil.analyst.views.figures import COLOURS, MUTED, Plot
from coxveil.analyst.views.listing import in_words, percent
from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.analyses.curves.result import Band, Curves
from coxveil_core.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LINES = ("-", "--", ":", "-.")
_ROW_POINTS = 13
_MOST_ROWS = 12


def curve_plots(values: Curves, options: CurveOptions, time_label: str = "Time") -> list[Plot]:
    """With competing causes, their incidence comes first."""
    if not values.curves:
        return []
    size = 7.0, 4.6 + (len(values.curves) * _ROW_POINTS / 72 if len(values.curves) <= _MOST_ROWS else 0)
    weights = options.model.weights
    rest = f"{f', weighted by {weights}' if weights else ''}, with pointwise {percent(options.level)} intervals."
    if any(curve.faint_from is not None for curve in values.curves):
        rest += " A line is pale where few are at risk beside the noise."
    if options.rmst is not None:
        rest += " The dotted line marks the end of the restricted mean."
    survival = partial(_draw, values, options.rmst, time_label, incidence=False, weighted=bool(weights))
    if not values.curves[0].incidence:
        free = f" free of {in_words(values.composite)}" if values.composite else ""
        return [Plot(f"Survival{free}{rest}", survival, size)]
    incidence = Plot("Cumulative incidence of each cause" + rest, partial(survival, incidence=True), size)
    return [incidence, Plot("The chance of no event of any cause" + rest, survival, size)]


def shade_steps(axes: "Axes", times: Floats, low: Floats, high: Floats, colour: str) -> None:
    """Each value holds until the next time, even if the next is undefined, as when a curve falls to zero."""
    edges = np.column_stack([times[:-1], times[1:]]).ravel()
    axes.fill_between(edges, low[:-1].repeat(2), high[:-1].repeat(2), color=colour, alpha=0.13, linewidth=0)


def _from(start: float, band: Band) -> Floats:
    return np.array([[start, *line] for line in (band.estimate, band.ci_low, band.ci_high)], np.float64)


def _draw(
    values: Curves, horizon: float | None, time_label: str, axes: "Axes", *, incidence: bool, weighted: bool
) -> None:
    lines, labels, alone = [], [], len(values.curves) == 1
    for group, curve in enumerate(values.curves):
        times = np.array([0.0, *curve.time])
        firm = len(times) if curve.faint_from is None else int(np.searchsorted(times, curve.faint_from, "right"))
        for cause, (name, band) in enumerate(curve.incidence.items() if incidence else [("", curve.survival)]):
            colour = COLOURS[(cause if alone else group) % len(COLOURS)]
            style = _LINES[(0 if alone else cause + group // len(COLOURS)) % len(_LINES)]
            step = partial(axes.step, where="post", color=colour, linestyle=style, linewidth=1.5)
            estimate, low, high = _from(float(not incidence), band)
            lines += step(times[:firm], estimate[:firm])
            if firm < len(times):
                step(times[firm - 1 :], estimate[firm - 1 :], alpha=0.4)
            labels.append(", ".join(filter(None, ["" if alone else curve.group, name])))
            shade_steps(axes, times, low, high, colour)
    height = "Cumulative incidence" if incidence else "Survival"
    if values.composite:
        height = f"Survival free of {in_words(values.composite)}"
    axes.set_ylabel(textwrap.fill(f"{height} (weighted)" if weighted else height, 50))
    axes.set_xlabel(time_label)
    axes.set_ylim(0, 1.02)
    axes.set_xlim(0, max(*(curve.time[-1] for curve in values.curves), *values.risk_times) * 1.02 or 1)
    if horizon is not None:
        axes.axvline(horizon, color=MUTED, linewidth=0.8, linestyle=":")
        axes.set_xlim(0, max(axes.get_xlim()[1], horizon * 1.02))
    if any(labels):
        axes.legend(lines, labels, loc="best")
    if max(len(values.curves), len(values.risk_times)) <= _MOST_ROWS:
        _risk_table(values, axes, "Weighted at risk" if weighted else "At risk")


def _risk_table(values: Curves, axes: "Axes", heading: str) -> None:
    """The axis keeps its own ticks, so the table names its times. One too close to the last is left out."""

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

    least_gap, shown = axes.get_xlim()[1] / 14, [0]
    for place, time in enumerate(values.risk_times):
        if time - values.risk_times[shown[-1]] >= least_gap:
            shown.append(place)
    write(f"{heading}, at time", None, 0, MUTED)
    for place in shown:
        write(f"{values.risk_times[place]:g}", values.risk_times[place], 0, MUTED)
    for row, (curve, colour) in enumerate(zip(values.curves, itertools.cycle(COLOURS)), 1):
        write(curve.group, None, row, colour)
        for time, at_risk in ((values.risk_times[place], curve.risk_table[place]) for place in shown):
            write("" if at_risk is None else f"{at_risk:,.0f}", time, row, colour)
