"""Trace and density plots."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from coxveil.analyst.views.figures import COLOURS, MUTED, Plot
from coxveil.analyst.views.listing import percent, printable
from coxveil_core.analyses.sample.result import Marginal
from coxveil_core.arrays import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TRACES = 4
_BINS = 200


def trace_and_density(rows: Sequence[Marginal], draws: Floats, level: float) -> Plot:
    def draw(axes: "Axes") -> None:
        axes.set_axis_off()
        height = 1 / len(rows)
        for index, row in enumerate(rows):
            bottom = 1 - (index + 0.85) * height
            trace = axes.inset_axes((0.0, bottom, 0.6, 0.62 * height))
            trace.plot(draws[:_TRACES, :, index].T, linewidth=0.6, alpha=0.8)
            trace.set_title(textwrap.shorten(printable(row.term), 70, placeholder="…"), loc="left", fontsize=9.5)
            trace.margins(x=0)
            density = axes.inset_axes((0.66, bottom, 0.34, 0.62 * height))
            _draw_density(density, row, draws[:, :, index].ravel())
        trace.set_xlabel("Draw")
        density.set_xlabel("Log hazard ratio")

    caption = (
        f"Left: the traces of the first {min(_TRACES, len(draws))} chains. Right: the density of all draws, with the "
        f"{percent(level)} credible interval shaded."
    )
    return Plot(caption, draw, (7.6, 0.5 + 1.3 * len(rows)))


def _draw_density(axes: "Axes", row: Marginal, values: Floats) -> None:
    from scipy.ndimage import gaussian_filter1d

    heights, edges = np.histogram(values, _BINS, (values.min() - row.se / 2, values.max() + row.se / 2), density=True)
    points = (edges[1:] + edges[:-1]) / 2
    bandwidth = 0.9 * row.se * max(row.ess, 30) ** -0.2  # Silverman's rule
    heights = gaussian_filter1d(heights, max(bandwidth / (edges[1] - edges[0]), 0.5), mode="constant")
    axes.plot(points, heights, color=COLOURS[0])
    inside = (row.ci_low <= points) & (points <= row.ci_high)
    axes.fill_between(points[inside], heights[inside], color=COLOURS[0], alpha=0.2, linewidth=0)
    if points[0] < 0 < points[-1]:
        axes.axvline(0, color=MUTED, linewidth=0.8, linestyle=(0, (4, 3)))
    axes.set_ylim(bottom=0)
    axes.set_yticks([])
    axes.locator_params(axis="x", nbins=4)
    axes.spines["left"].set_visible(False)
