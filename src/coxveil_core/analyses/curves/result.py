"""Survival curves, exact or private. A curve is a step function: each value holds from its time until the next."""

from msgspec import Struct

from coxveil_core.analyses.inference import ChiSquared


class Band(Struct, frozen=True):
    """A probability at each of a curve's times, with its pointwise interval. None marks an undefined value."""

    estimate: list[float]
    se: list[float | None]
    ci_low: list[float | None]
    ci_high: list[float | None]


class Median(Struct, frozen=True):
    """None means that the curve, or its band, never reaches one half."""

    estimate: float | None
    ci_low: float | None
    ci_high: float | None


class Curve(Struct, frozen=True):
    """One group. Survival is 1 before the first time, and unknown after the last. Private counts are noisy.

    `incidence` holds the cumulative incidence of each competing cause, and is empty for a plain event. `at_risk`
    belongs to `time`, and `risk_table` to the result's `risk_times`, with None beyond a private curve's end.
    """

    group: str
    n: float | None
    """A private life table with delayed entry does not tell how many there are."""
    events: float
    median: Median
    risk_table: list[float | None]
    time: list[float]
    at_risk: list[float]
    survival: Band
    incidence: dict[str, Band]
    n_event: list[float] | None = None
    n_censored: list[float] | None = None


class LogRank(Struct, frozen=True):
    """The test that the groups share one hazard. With competing causes there is one for each `cause`."""

    cause: str | None
    groups: list[str]
    observed: list[float]
    expected: list[float]
    test: ChiSquared


class Curves(Struct, frozen=True, kw_only=True):
    """`n` counts rows in an exact result, and patients in a private one, which has no `left_out`."""

    curves: list[Curve]
    log_rank: list[LogRank]
    risk_times: list[float]
    n: float
    events: float
    robust: bool = False
    left_out: dict[str, int] | None = None
    rounded_up_to: float | None = None
    """The step to which exact curves moved times up, if the study has them do so."""
    warnings: list[str]
