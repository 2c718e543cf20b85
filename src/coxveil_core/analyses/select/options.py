"""What to choose among, and the choice."""

from typing import Annotated, Literal

from msgspec import Struct

from coxveil_core.engine.options import PRIVATE, Level, Option, Where
from coxveil_core.numerics.inference import LEVEL

Direction = Literal["above", "below", "either"]
Metric = Literal["accuracy", "balanced"]
_Column = Annotated[str, Option("A numeric column.", PRIVATE, positional=True)]
_Candidates = Annotated[
    tuple[float, ...] | None,
    Option("The values to choose among. By default, even steps over the column's range.", PRIVATE, "X,..."),
]


class _Question(Struct, frozen=True, tag_field="kind", forbid_unknown_fields=True, kw_only=True):
    pass


class Prediction(_Question, frozen=True, kw_only=True):
    outcome: Annotated[str, Option("What to predict, as in 'Surv(time, status)'.", PRIVATE, positional=True)]
    at: Annotated[float, Option("Predict an event by this time.", PRIVATE, "TIME")]
    metric: Annotated[
        Metric, Option("What to maximise. balanced is the mean of sensitivity and specificity.", PRIVATE)
    ] = "accuracy"
    tolerance: Annotated[
        float, Option("The loss of accuracy for which to work out the sample size.", PRIVATE, "LOSS")
    ] = 0.05


class Rule(Prediction, frozen=True, tag="rule", kw_only=True):
    rules: Annotated[
        tuple[str, ...],
        Option("Filters, each of which picks the patients at high risk.", PRIVATE, "RULE", positional=True),
    ]


class CutPoint(Prediction, frozen=True, tag="cut-point", kw_only=True):
    column: _Column
    candidates: _Candidates = None
    direction: Annotated[Direction, Option("The side of the cut-point that is at high risk.", PRIVATE)] = "either"


class Quantile(_Question, frozen=True, tag="quantile", kw_only=True):
    column: _Column
    probability: Annotated[float, Option("The share at or below the quantile.", PRIVATE, "P")] = 0.5
    candidates: _Candidates = None


class SelectOptions(Struct, frozen=True, forbid_unknown_fields=True):
    question: Rule | CutPoint | Quantile
    where: Where = None
    level: Level = LEVEL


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
