"""A figure of a result, in the one form that a rehearsal compares."""

from typing import NamedTuple


class Estimate(NamedTuple):
    """Only a model's coefficient has an `se`: its error is then stated in standard errors, and its power is counted."""

    label: str
    value: float | None
    ci_low: float | None = None
    ci_high: float | None = None
    se: float | None = None
