"""The figures of a Cox fit."""

import textwrap
from itertools import cycle
from typing import TYPE_CHECKING

from msgspec.structs import replace

from coxveil.analyst.views.coefficient_tables import HAZARD_RATIO, Measure
from coxveil.analyst.views.cox_tables import extrapolation, profile_labels
from coxveil.analyst.views.figures import COLOURS, Plot
from coxveil.analyst.views.forest import forest
from coxveil.analyst.views.listing import percent, printable
from coxveil_core.analyses.cox.private.result import PrivateCoxResult
from coxveil_core.analyses.cox.result import CoxResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def forest_plot(fit: CoxResult | PrivateCoxResult, measure: Measure = HAZARD_RATIO) -> Plot:
    """A fit with a bootstrap is drawn with its percentile intervals."""
    coefficients, kind = fit.coefficients, "CI"
    if isinstance(fit, CoxResult) and fit.bootstrap is not None:
        pairs, kind = zip(coefficients, fit.bootstrap.terms, strict=True), "bootstrap CI"
        coefficients = [replace(row, ci_low=term.ci_low, ci_high=term.ci_high) for row, term in pairs]
    empty = fit.empty_references if isinstance(fit, CoxResult) else []
    return forest(coefficients, fit.level, measure, captions=fit.captions, empty_references=empty, interval=kind)


def survival_plot(fit: CoxResult | PrivateCoxResult, time_label: str, *, stepped: bool) -> Plot:
    """Survival at chosen times is drawn as points, since the curve between them is unknown."""
    names, source = profile_labels(fit)
    labels = [
        name + " (extrapolated)" * bool(curve.outside) for name, curve in zip(names, fit.predictions, strict=True)
    ]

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
        axes.set(xlabel=time_label, ylabel="Predicted survival", ylim=(0, 1.02))
        axes.set_xlim(left=0)

    caption = f"Predicted survival with pointwise {percent(fit.level)} intervals, from {source}.{extrapolation(fit)}"
    return Plot(caption, draw, (7.0, 3.8 + 0.22 * len(fit.predictions)))
