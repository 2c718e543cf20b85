"""What a lasso adds to its model's result."""

from msgspec import Struct

from coxveil_core.engine.lasso.options import Rule


class Path(Struct, frozen=True, kw_only=True):
    """The lists run over λ, from the smallest that removes every term downwards."""

    penalties: list[float]
    estimates: list[list[float]]
    """At each λ, in the order of the coefficients."""
    nonzero: list[int]
    """The terms that each λ keeps."""
    deviance: list[float]
    """The cross-validated mean, for each event of a Cox model and each row of another."""
    deviance_se: list[float]
    folds: int
    lambda_min: float
    lambda_1se: float
    rule: Rule


class Selection(Struct, frozen=True):
    """`penalty` is the λ of the result's coefficients. `deviations` standardise them, and are 0 for an intercept."""

    penalty: float
    alpha: float
    deviations: list[float]
    path: Path | None = None
