"""What to choose among, and the choice."""

from typing import Literal

from msgspec import Struct

Direction = Literal["above", "below", "either"]
Metric = Literal["accuracy", "balanced"]


class _Question(Struct, frozen=True, tag_field="kind", forbid_unknown_fields=True, kw_only=True):
    pass


class Prediction(_Question, frozen=True, kw_only=True):
    """Predict whether `outcome`, such as `Surv(time, status)`, happens by the time `at`."""

    outcome: str
    at: float
    metric: Metric = "accuracy"
    tolerance: float = 0.05
    """The loss of accuracy for which the sample size is worked out."""


class Rule(Prediction, frozen=True, tag="rule", kw_only=True):
    """Each rule is a filter that picks the patients predicted to have the event."""

    rules: tuple[str, ...]


class CutPoint(Prediction, frozen=True, tag="cut-point", kw_only=True):
    """`direction` is the side of the cut at high risk. No `candidates` means round steps over the column's range."""

    column: str
    candidates: tuple[float, ...] | None = None
    direction: Direction = "either"


class Quantile(_Question, frozen=True, tag="quantile", kw_only=True):
    column: str
    probability: float = 0.5
    candidates: tuple[float, ...] | None = None


class SelectOptions(Struct, frozen=True, forbid_unknown_fields=True):
    question: Rule | CutPoint | Quantile
    where: str | None = None
    level: float = 0.95


class Choice(Struct, frozen=True, kw_only=True):
    """With probability `level`, the winner falls short of the best candidate by at most `bound` patients.

    For a rule those are patients predicted rightly, weighted for censoring. For a quantile they are ranks.
    """

    mechanism: Literal["exponential", "gaussian"]
    winner: str
    value: float | None
    """The cut-point or the quantile."""
    candidates: int
    bound: float
    level: float
    n: float | None = None
    """A noisy count of the patients."""
    accuracy_bound: float | None = None
    """`bound` as a share of `n`."""
    sample_size: int | None = None
    """The patients needed for a winner within the tolerance of the best rule in the population."""
    warnings: list[str]
