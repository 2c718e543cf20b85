"""Observed against predicted risk."""

from functools import partial
from itertools import cycle, groupby
from typing import TYPE_CHECKING

import numpy as np

from coxveil.analyst.views.figures import COLOURS, MUTED, Plot
from coxveil.analyst.views.listing import percent
from coxveil_core.analyses.validate.result import CalibrationPoint, ValidationResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def calibration_plot(values: ValidationResult, level: float) -> Plot:
    caption = (
        f"Observed against mean predicted risk in each risk group, with {percent(level)} intervals. "
        "A well calibrated model lies on the diagonal."
    )
    return Plot(caption, partial(_draw, values.calibration), (5.0, 5.0))


def _draw(points: list[CalibrationPoint], axes: "Axes") -> None:
    highest = max(value or 0 for point in points for value in (point.predicted, point.observed, point.ci_high))
    top = min(1.0, 1.05 * highest) or 1.0
    axes.plot([0, top], [0, top], color=MUTED, linewidth=0.8, linestyle="--")
    for (time, same), colour, marker in zip(groupby(points, lambda one: one.time), cycle(COLOURS), cycle("osD^")):
        rows = [(one.predicted, one.observed, one.ci_low, one.ci_high) for one in same]
        predicted, observed, low, high = np.array(rows, np.float64).T
        axes.vlines(predicted, low, high, color=colour, linewidth=1.0)
        axes.plot(predicted, observed, color=colour, marker=marker, linewidth=1.2, label=f"By time {time:g}")
    axes.set(xlim=(0, top), ylim=(0, top), xlabel="Predicted risk", ylabel="Observed risk", aspect="equal")
    axes.legend(loc="best")
