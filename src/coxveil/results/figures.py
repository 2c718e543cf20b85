"""Figures in one style, in which users' names stay text."""

import io
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coxveil_core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FORMATS = ("png", "svg", "pdf")
# Okabe and Ito's palette, which colour-blind readers can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
INK, MUTED = "#1c2733", "#66727f"
_STYLE: dict[Any, Any] = {
    "font.size": 9.5,
    "text.color": INK,
    "text.usetex": False,
    "axes.labelcolor": INK,
    "axes.edgecolor": MUTED,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": f"cycler(color={list(COLOURS)})",
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelcolor": INK,
    "ytick.labelcolor": INK,
    "legend.frameon": False,
    "svg.fonttype": "none",  # text stays text, which editors can change and any script can show
    "svg.hashsalt": "coxveil",
}


@dataclass(frozen=True)
class Plot:
    """`draw` fills the axes that it is given. `size` is in inches."""

    caption: str
    draw: Callable[["Axes"], None]
    size: tuple[float, float] = (7.0, 4.2)

    def show(self, axes: "Axes | None" = None) -> "Axes":
        """Draw on the user's axes, or on a new pyplot figure."""
        from matplotlib import pyplot, rc_context

        with rc_context(_STYLE):
            axes = axes or pyplot.subplots(figsize=self.size, layout="constrained")[1]
            _draw_literally(self.draw, axes)
        return axes

    def render(self, image_format: str) -> bytes:
        """The image, made without pyplot, so with no display and no global state."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        image = io.BytesIO()
        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure(figsize=self.size, layout="constrained")
            _draw_literally(self.draw, figure.add_subplot())
            figure.savefig(image, format=image_format, dpi=200, bbox_inches="tight")
        # XML forbids control characters, so one in a name would break the whole image.
        return (
            re.sub(rb"[\x00-\x08\x0b\x0c\x0e-\x1f]", b"", image.getvalue())
            if image_format == "svg"
            else image.getvalue()
        )


def image_format(path: Path) -> str:
    suffix = path.suffix.lower().removeprefix(".")
    if suffix not in FORMATS:
        raise InputError(f"Cannot tell the kind of image from the name {path}. End it in .png, .svg or .pdf.")
    return suffix


def _draw_literally(draw: Callable[["Axes"], None], axes: "Axes") -> None:
    """Stop matplotlib reading `$…$` in a name as mathematics. Only a log axis's own labels need that."""
    from matplotlib.axis import Axis
    from matplotlib.text import Text
    from matplotlib.ticker import LogFormatter

    # What the user wrote elsewhere on their figure is theirs.
    spared = set(axes.figure.findobj(Text)) - set(axes.findobj(Text))
    draw(axes)
    for axis in axes.figure.findobj(Axis):
        for minor, formatter in enumerate((axis.get_major_formatter(), axis.get_minor_formatter())):
            ticks = axis.get_minor_ticks() if minor else axis.get_major_ticks()
            if isinstance(formatter, LogFormatter):
                spared.update(label for tick in ticks for label in (tick.label1, tick.label2))
    for text in axes.figure.findobj(Text):
        if text not in spared:
            text.set_parse_math(False)
