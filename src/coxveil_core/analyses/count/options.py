"""What to count, and the counts."""

from typing import Literal

from msgspec import Struct

from coxveil_core.privacy.zcdp import DEFAULT_DELTA

CountMechanism = Literal["gaussian", "laplace", "randomized"]


class CountOptions(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Each filter is one query, and `by` makes each a histogram. No filter counts everyone."""

    filters: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    cuts: dict[str, tuple[float, ...]] = {}
    level: float = 0.95


class PrivateCountOptions(CountOptions, frozen=True, kw_only=True):
    """`delta` serves only the comparison of composition rules."""

    mechanism: Literal["gaussian", "laplace"] = "gaussian"
    delta: float = DEFAULT_DELTA


class RandomizedCountOptions(CountOptions, frozen=True, kw_only=True):
    """`local_epsilon` covers all of one patient's answers together."""

    local_epsilon: float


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
