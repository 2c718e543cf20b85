"""The counts that a job returns."""

from typing import Literal

from msgspec import Struct

from coxveil_core.analyses.count.options import CountMechanism


class Count(Struct, frozen=True):
    """A noisy `count` is unbiased, so it may be negative. Its `se` and interval describe the noise alone."""

    filter: str | None
    group: str | None
    count: float
    se: float
    ci_low: float
    ci_high: float


class Composition(Struct, frozen=True):
    """The error of each count, had every query been a Laplace release of its own within the same total ε."""

    rule: Literal["basic", "advanced"]
    query_epsilon: float
    se: float


class Counts(Struct, frozen=True, kw_only=True):
    """`pure_epsilon` holds with δ = 0. Randomized response reveals `asked`, the exact number of patients."""

    mechanism: Literal["exact"] | CountMechanism
    counts: list[Count]
    composition: list[Composition] = []
    pure_epsilon: float | None = None
    local_epsilon: float | None = None
    asked: int | None = None
    warnings: list[str] = []
