"""How figures, times and other people's text appear on a page."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timezone
from typing import Any

from markupsafe import Markup

from coxveil.analyst.views.listing import plural

# Control characters, and those that hide text or reverse its order.
_UNSEEN = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2066-\u2069\ufeff]")


def visible(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], value)
    return value


def moment(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, timezone.utc):%Y-%m-%d %H:%M} UTC"


def percent(share: float) -> str:
    """Never 0% for something, nor 100% for less than all."""
    if 0 < share < 0.001:
        return "under 0.1%"
    return "over 99.9%" if 0.999 < share < 1 - 1e-9 else f"{round(100 * share, 1):,g}%"


def epsilon(value: float | None) -> str:
    return "no guarantee" if value is None or math.isinf(value) else f"ε\u00a0=\u00a0{value:.4g}"


def delta(value: float) -> str:
    odds = 1 / value
    return (
        f"δ\u00a0=\u00a01 in {odds:,.0f}"
        if odds < 1e13 and math.isclose(odds, round(odds))
        else f"δ\u00a0=\u00a0{value:g}"
    )


FILTERS: dict[str, Callable[..., Any]] = {
    "delta": delta,
    "moment": moment,
    "percent": percent,
    "epsilon": epsilon,
    "plural": plural,
}
