"""The table that a job returns. What was not asked for is UNSET, and so absent from the JSON."""

from msgspec import UNSET, Struct, UnsetType


class Level(Struct, frozen=True):
    """`share` is of the patients who have a value."""

    level: str
    count: float
    share: float | None
    smd: float | UnsetType | None = UNSET


class Quartiles(Struct, frozen=True):
    lower: float
    median: float
    upper: float


class Variable(Struct, frozen=True, kw_only=True):
    """A category has `levels`, and a number a `mean` and `sd`, which are None if too few patients have a value.

    A number of two declared levels has both. `mean_noise` and `sd_noise` are the standard deviations of the privacy
    noise. A mean that the noise swamps is None, and `mean_between` is then a 95% interval for it.
    """

    column: str
    missing: float
    share_missing: float | None
    levels: list[Level] | None = None
    mean: float | None = None
    sd: float | None = None
    mean_noise: float | None = None
    sd_noise: float | None = None
    mean_between: tuple[float, float] | None = None
    quartiles: Quartiles | UnsetType | None = UNSET
    smd: float | UnsetType | None = UNSET


class Group(Struct, frozen=True):
    """With weights, `n` and every count are sums of them. Standardised differences are from the `reference` group."""

    group: str
    n: float
    variables: list[Variable]
    patients: int | UnsetType = UNSET
    """With weights, how many there are."""
    reference: str | UnsetType = UNSET


class Description(Struct, frozen=True):
    """The first group is everyone. `count_noise` is the standard deviation of the noise on each count as released.

    Making the table add up only lessens it.
    """

    groups: list[Group]
    count_noise: float
    warnings: list[str]
    several_rows: bool = False
    """Whether the study allows a patient several rows."""
    unseen_missing: float | None = None
    """In a private table, about the most missing values that one group's column can have and still show none."""
