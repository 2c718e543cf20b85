"""A job's plain words in a terminal, the same for its analyst and for a site's operator."""

import textwrap
from collections.abc import Iterable

from coxveil.analyst.views.listing import printable

_LABEL_WIDTH, _WIDTH = 13, 100


def labelled(lines: Iterable[tuple[str, str]], indent: str = "") -> str:
    """Only a label starts at the margin, so an analyst's text cannot pose as one."""
    return "\n".join(
        textwrap.fill(
            printable(text),
            _WIDTH,
            initial_indent=indent + (f"{label}:" if label else "").ljust(_LABEL_WIDTH),
            subsequent_indent=indent + " " * (_LABEL_WIDTH + 4 * text.startswith(" ")),
            break_on_hyphens=False,
        )
        for label, text in lines
    )
