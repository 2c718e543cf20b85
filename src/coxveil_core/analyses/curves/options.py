"""What curves to draw."""

from msgspec import Struct

from coxveil_core.analyses.curves.estimator import Interval
from coxveil_core.study.model import ModelSpec


class CurveOptions(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """`cuts` divides a numeric term into groups, and `times` are those of the table of numbers at risk.

    `interval` is the scale of the intervals: by default "log" for exact curves, and "plain" for private ones.
    """

    model: ModelSpec
    cuts: dict[str, tuple[float, ...]] = {}
    times: tuple[float, ...] | None = None
    interval: Interval | None = None
    level: float = 0.95
