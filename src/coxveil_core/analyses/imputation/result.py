"""What a result says of its imputations."""

from typing import Literal

from msgspec import Struct

Method = Literal["linear", "logistic", "multinomial"]


class ImputedColumn(Struct, frozen=True):
    """`scale` is the expression that was modelled, such as `log(bili)`. `missing` counts rows over all sites."""

    column: str
    scale: str
    method: Method
    missing: int
    absent_sites: int
    """The sites that have no value of it."""


class PooledTerm(Struct, frozen=True):
    """Barnard and Rubin's degrees of freedom, and the fraction of missing information."""

    term: str
    df: float | None
    fmi: float | None


class Imputation(Struct, frozen=True, kw_only=True):
    imputations: int
    cycles: int
    incomplete: int
    """The rows that lacked at least one value."""
    columns: list[ImputedColumn]
    predictors: list[str]
    """Of every imputation model, but for its own column."""
    terms: list[PooledTerm]
    between: list[list[float | None]]
    """The covariance of the estimates between imputations, in the order of the coefficients."""
    complete_df: float
