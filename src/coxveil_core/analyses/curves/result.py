"""Survival curves, exact or private. A curve is a step function: each value holds from its time until the next."""

from msgspec import Struct

from coxveil_core.numerics.inference import ChiSquared


class Band(Struct, frozen=True):
    """A probability at each of a curve's times, with its pointwise interval. None marks an undefined value."""

    estimate: list[float]
    se: list[float | None]
    ci_low: list[float | None]
    ci_high: list[float | None]


class Median(Struct, frozen=True):
    """None means that the curve, or its band, ends above one half.

    A private curve may end only because noise hides its last patients, so there None means unknown.
    """

    estimate: float | None
    ci_low: float | None
    ci_high: float | None


class Reading(Struct, frozen=True):
    """A restricted mean or a risk, with a Wald interval that stops at its possible range."""

    estimate: float
    se: float
    ci_low: float
    ci_high: float


class Difference(Struct, frozen=True):
    """A group's reading less that of the `reference`. It has no error if neither group has had an event."""

    group: str
    reference: str
    estimate: float
    se: float | None
    ci_low: float | None
    ci_high: float | None
    p: float | None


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
    faint_from: float | None = None
    """From this time a private curve has so few at risk that the noise decides how far it runs."""
    rmst: Reading | None = None
    """The mean time free of any event, up to the time that the option `rmst` gives."""
    risk: Reading | None = None
    """One minus survival, at that time."""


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
    first_row_only: bool = False
    """Whether private curves, in a study that allows a patient several rows, used only the first."""
    composite: list[str] = []
    """The causes, if the formula counts any of several as the event."""
    rmst_differences: list[Difference] = []
    risk_differences: list[Difference] = []
    gray: list[LogRank] = []
    """For exact curves, Gray's test of each cause's cumulative incidence: the log-rank test of its subdistribution."""
    warnings: list[str]
