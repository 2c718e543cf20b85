"""The figures of a treatment's effect."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from coxveil.analyst.views.curve_plots import curve_plots
from coxveil.analyst.views.figures import COLOURS, INK, MUTED, Plot
from coxveil.analyst.views.listing import printable
from coxveil_core.analyses.curves.options import CurveModel, CurveOptions
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.result import IMBALANCE, Arm, Balance, EffectResult

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_DASHES = (0, (4, 3))


def weighted_curves(values: EffectResult, options: EffectOptions, time_label: str) -> list[Plot]:
    if values.curves is None:
        return []
    model = CurveModel(options.formula, "the propensity score")
    return curve_plots(values.curves, CurveOptions(model=model, level=values.level), time_label)


def love_plot(balance: Sequence[Balance]) -> Plot:
    """The term that differed most comes first."""
    rows = sorted(balance, key=lambda row: -abs(row.before or 0.0))

    def draw(axes: "Axes") -> None:
        before, after = np.abs(np.array([(row.before, row.after) for row in rows], dtype=np.float64)).T
        places = np.arange(len(rows))
        axes.axvline(IMBALANCE, color=MUTED, linewidth=0.8, linestyle=_DASHES)
        axes.hlines(places, before, after, color="#d5dae0", linewidth=1.5, zorder=1)
        axes.plot(before, places, "o", color=MUTED, markerfacecolor="white", label="Before weighting", clip_on=False)
        axes.plot(after, places, "o", color=COLOURS[0], label="After weighting", clip_on=False, zorder=3)
        axes.set_yticks(places, [textwrap.fill(printable(row.term), 40, max_lines=2) for row in rows])
        axes.set_ylim(len(rows) - 0.5, -0.5)
        axes.set_xlim(0, 1.08 * np.nanmax([1.5 * IMBALANCE, *before, *after]))
        axes.tick_params(axis="y", length=0, pad=8)
        axes.set_xlabel("Absolute standardised difference")
        axes.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2)

    caption = f"Balance between the arms, before and after weighting. The dashed line marks {IMBALANCE}."
    return Plot(caption, draw, (7.0, 1.2 + 0.32 * len(rows)))


def propensity_plots(arms: Sequence[Arm], trim: float) -> list[Plot]:
    """The treated above the axis and the controls below it, if both have a distribution."""
    if not all(arm.propensity for arm in arms):
        return []

    def draw(axes: "Axes") -> None:
        areas = []
        for arm, colour, side in zip(arms, COLOURS, (-1, 1), strict=False):
            edges = np.linspace(0, 1, len(arm.propensity) + 1)
            areas.append(axes.stairs(side * np.array(arm.propensity), edges, fill=True, color=colour, alpha=0.75))
        for limit in (trim, 1 - trim) if trim else ():
            axes.axvline(limit, color=MUTED, linewidth=0.8, linestyle=_DASHES)
        axes.axhline(0, color=INK, linewidth=0.8)
        axes.yaxis.set_major_formatter(lambda share, _place: f"{100 * abs(share):.3g}%")
        axes.set_xlim(0, 1)
        axes.set_xlabel("Propensity score")
        axes.set_ylabel("Share of the arm")
        axes.legend(areas[::-1], [printable(arm.label) for arm in reversed(arms)], loc="best")

    caption = "The propensity score in each arm before weighting, lightly smoothed."
    return [Plot(caption + (" Patients outside the dashed lines were trimmed." if trim else ""), draw, (7.0, 3.6))]
