"""Coefficients as a table, on the scale on which their model is read."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from coxveil.analyst.views.listing import Cell, Field, Listing, decimals, p_value, percent
from coxveil_core.numerics.inference import Coefficient


@dataclass(frozen=True)
class Measure:
    """`higher` says what a positive coefficient means. A ratio has the `keys` of its column and its interval's."""

    name: str
    higher: str
    keys: tuple[str, ...] = ()

    @property
    def is_ratio(self) -> bool:
        return bool(self.keys)

    def of(self, coefficient: float) -> float:
        try:
            return math.exp(coefficient) if self.is_ratio else coefficient
        except OverflowError:
            return math.inf

    def of_row(self, row: Coefficient) -> list[float | None]:
        """The estimate and the ends of its interval."""
        return [None if value is None else self.of(value) for value in (row.estimate, row.ci_low, row.ci_high)]


HAZARD_RATIO = Measure("Hazard ratio", "the hazard is higher", ("hazard_ratio", "hr_low", "hr_high"))
ODDS_RATIO = Measure("Odds ratio", "the odds are higher", ("odds_ratio", "or_low", "or_high"))
RATE_RATIO = Measure("Rate ratio", "the rate is higher", ("rate_ratio", "rr_low", "rr_high"))
DIFFERENCE = Measure("Difference", "the mean is higher")


def summary(
    rows: Sequence[Coefficient], measure: Measure, t_df: int | None, noise_shares: Sequence[float] | None = None
) -> Listing:
    keys = ["term", "estimate", "se", "ci_low", "ci_high", "t" if t_df else "z", "p", *measure.keys]
    cells: list[list[Cell]] = []
    for place, row in enumerate(rows):
        statistic = row.estimate / row.se if row.estimate is not None and row.se else None
        ratios = measure.of_row(row) if measure.is_ratio else []
        noise = [noise_shares[place]] if noise_shares else []
        cells.append([row.term, row.estimate, row.se, row.ci_low, row.ci_high, statistic, row.p, *ratios, *noise])
    return Listing("", [Field(key) for key in (*keys, *["noise_share"] * bool(noise_shares))], cells)


def shown(table: Listing, measure: Measure, level: float, note: str) -> Listing:
    """A `summary` for people to read."""
    low, high = measure.keys[1:] or ("ci_low", "ci_high")
    fields = [
        Field("term", "Term"),
        Field("estimate", "coef", decimals(4)),
        *(Field(key, measure.name.lower(), decimals(4)) for key in measure.keys[:1]),
        Field(low, f"lower {percent(level)}", decimals(4)),
        Field(high, f"upper {percent(level)}", decimals(4)),
        Field("se", "se(coef)", decimals(4)),
        *(Field(key, show="{:.2f}".format) for key in ("z", "t")),
        Field("p", show=p_value),
        Field("noise_share", "noise", "{:.0%}".format),
    ]
    places = {field.key: place for place, field in enumerate(table.fields)}
    fields = [field for field in fields if field.key in places]
    return Listing("", fields, [[row[places[field.key]] for field in fields] for row in table.rows], note)
