"""A forest plot in sections, with columns of counts: for subgroups, and for sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from coxveil.analyst.views.figures import INK, Plot
from coxveil.analyst.views.forest import draw_interval, estimate_axis, estimate_text, short_label
from coxveil.analyst.views.listing import percent, printable
from coxveil_core.numerics.inference import Coefficient

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PATIENTS, _EVENTS, _ESTIMATE, _REMARK = 50, 95, 110, 245
"""Where each column lies, in points to the right of the axes."""


@dataclass(frozen=True)
class Row:
    """One with no `coefficient` is a heading. A `summary` is drawn as a diamond."""

    label: str
    coefficient: Coefficient | None = None
    patients: int | None = None
    events: int | None = None
    remark: str = ""
    summary: bool = False


def sectioned_forest(rows: Sequence[Row], level: float, remarks: str, caption: str) -> Plot:
    """`remarks` heads the last column."""
    labels = [short_label(printable(row.label)) for row in rows]

    def draw(axes: "Axes") -> None:
        def write(place: float, texts: Sequence[str], weight: str = "normal") -> None:
            for text, offset in zip(texts, (_PATIENTS, _EVENTS, _ESTIMATE, _REMARK), strict=True):
                axes.annotate(
                    text,
                    (1, place),
                    (offset, 0),
                    xycoords=axes.get_yaxis_transform(),
                    textcoords="offset points",
                    horizontalalignment="right" if offset < _ESTIMATE else "left",
                    verticalalignment="center",
                    fontweight=weight,
                    annotation_clip=False,
                )

        low, high = estimate_axis(axes, [row.coefficient for row in rows if row.coefficient], labels)
        axes.set_xlabel("Hazard ratio (log scale)")
        write(-1, ["Patients", "Events", f"Hazard ratio ({percent(level)} CI)", remarks], "bold")
        for place, (row, label) in enumerate(zip(rows, axes.get_yticklabels(), strict=True)):
            counts = ("" if count is None else f"{count:,}" for count in (row.patients, row.events))
            write(place, [*counts, estimate_text(row.coefficient) if row.coefficient else "", row.remark])
            if row.coefficient is None:
                label.set_fontweight("bold")
                axes.axhspan(place - 0.5, place + 0.5, color="#f4f6f8", linewidth=0, zorder=0)
            elif row.summary:
                draw_interval(axes, place, row.coefficient, low, high, "D", INK)
            else:
                draw_interval(axes, place, row.coefficient, low, high)

    row_height = 0.36 if any("\n" in label for label in labels) else 0.24
    return Plot(caption, draw, (10.0, 1.0 + row_height * len(rows)))
