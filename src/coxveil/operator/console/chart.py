"""The coordinates of the chart of spending over time, as percentages of its frame."""

from collections.abc import Sequence
from dataclasses import dataclass

_COLUMNS = 400


@dataclass(frozen=True)
class Chart:
    """`limit` is the height of the budget, which is below the upper edge after a cut to less than was spent."""

    start: float
    limit: float
    outline: str


def chart(spending: Sequence[tuple[float, float]], budget: float, now: float) -> Chart:
    """`spending` pairs each time, in order, with the ρ spent by then."""
    start, end = spending[0][0], max(now, spending[-1][0], spending[0][0] + 1)
    top = max(budget, *(rho for _, rho in spending))
    columns = {int(_COLUMNS * (time - start) / (end - start)): rho for time, rho in spending}
    steps = "".join(f"H{100 * column / _COLUMNS:g}V{100 - 100 * rho / top:.2f}" for column, rho in columns.items())
    return Chart(start, 100 - 100 * budget / top, f"M0 100{steps}H100V100Z")
