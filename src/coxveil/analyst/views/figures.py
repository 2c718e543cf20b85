"""Figures in one style, in which users' names stay text."""

import io
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from coxveil_core.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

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


class FontWarning(UserWarning):
    """No installed font has some of a figure's characters."""


@dataclass(frozen=True)
class Plot:
    """`draw` fills the axes that it is given. `size` is in inches."""

    caption: str
    draw: Callable[["Axes"], None]
    size: tuple[float, float] = (7.0, 4.2)
    in_paper: bool = True
    """False if it only repeats a table, so that a plan's report leaves it out."""

    def show(self, axes: "Axes | None" = None) -> "Axes":
        """Draw on the user's axes, or on a new pyplot figure."""
        from matplotlib import pyplot, rc_context

        with rc_context(_STYLE):
            axes = axes or pyplot.subplots(figsize=self.size, layout="constrained")[1]
            _find_fonts(_draw_literally(self.draw, axes))
        return axes

    def render(self, image_format: str) -> bytes:
        """The image, made without pyplot, so with no display and no global state."""
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        image = io.BytesIO()
        with rc_context(_STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")
            figure = Figure(figsize=self.size, layout="constrained")
            texts = _draw_literally(self.draw, figure.add_subplot())
            if image_format != "svg":  # whose text is drawn by whatever shows it
                _find_fonts(texts)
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


def _draw_literally(draw: Callable[["Axes"], None], axes: "Axes") -> list["Text"]:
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
    texts = [text for text in axes.figure.findobj(Text) if text not in spared]
    for text in texts:
        text.set_parse_math(False)
    return texts


def _find_fonts(texts: list["Text"]) -> None:
    """Fall back on installed fonts for the characters that the usual one lacks, and warn of any that none has."""
    from matplotlib.font_manager import get_font

    lacking = {letter for text in texts for letter in text.get_text() if not letter.isascii() and letter.isprintable()}
    fallbacks = []
    for family, path in _fonts():
        if not lacking:
            break
        with suppress(OSError, RuntimeError):  # a font that was removed or is damaged
            if found := {letter for letter in lacking if get_font(path).get_char_index(ord(letter))}:
                lacking -= found
                fallbacks.append(family)
    for text in texts:
        text.set_fontfamily([*text.get_fontfamily(), *fallbacks])
    if lacking:
        warnings.warn(
            f"No installed font has the characters {''.join(sorted(lacking)[:20])}, so the figure shows boxes. "
            "Save it as .svg, or install a font that has them, such as Noto Sans CJK, and delete matplotlib's cache "
            "of fonts.",
            FontWarning,
            stacklevel=3,
        )


def _fonts() -> Iterator[tuple[str, str]]:
    """Each family and its file, the usual one first and then those without serifs."""
    from matplotlib.font_manager import FontProperties, findfont, fontManager

    yield FontProperties().get_name(), findfont(FontProperties())
    # A Last Resort font has every character, as a box.
    upright = (font for font in fontManager.ttflist if font.style == "normal" and "Last" not in font.name)
    for font in sorted(upright, key=lambda font: ("Sans" not in font.name, font.name)):
        yield font.name, font.fname
