"""What to describe, and the table."""

from msgspec import Struct


class DescribeOptions(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """No `columns` means all but the id and the grouping columns."""

    columns: tuple[str, ...] = ()
    by: tuple[str, ...] = ()
    cuts: dict[str, tuple[float, ...]] = {}
    where: str | None = None


class Level(Struct, frozen=True):
    """`share` is of the patients who have a value."""

    level: str
    count: float
    share: float | None


class Variable(Struct, frozen=True, kw_only=True):
    """A category has `levels`, and a number a `mean` and `sd`, which are None if too few patients have a value.

    `mean_noise` and `sd_noise` are the standard deviations of the privacy noise in them.
    """

    column: str
    missing: float
    share_missing: float | None
    levels: list[Level] | None = None
    mean: float | None = None
    sd: float | None = None
    mean_noise: float | None = None
    sd_noise: float | None = None


class Group(Struct, frozen=True):
    group: str
    n: float
    variables: list[Variable]


class Description(Struct, frozen=True):
    """The first group is everyone. `count_noise` is the standard deviation of the noise in one group's count."""

    groups: list[Group]
    count_noise: float
    warnings: list[str]
