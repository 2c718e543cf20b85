"""What a generalised linear model returns, exact or private."""

from msgspec import Struct

from coxveil_core.analyses.glm.options import FamilyName
from coxveil_core.analyses.imputation.result import Imputation
from coxveil_core.engine.lasso.result import Selection
from coxveil_core.numerics.inference import Coefficient
from coxveil_core.study.captions import Captions

INTERCEPT = "(Intercept)"


class GlmResult(Struct, frozen=True, kw_only=True):
    """The intercept comes first. `n` counts rows, and is noisy in a private fit, which has no deviances."""

    coefficients: list[Coefficient]
    covariance: list[list[float | None]]
    """The one behind the standard errors, with None in an aliased term's row and column."""
    n: float
    family: FamilyName
    response: str
    """What is modelled, in words."""
    level: float
    warnings: list[str]
    deviance: float | None = None
    null_deviance: float | None = None
    df_residual: int | None = None
    dispersion: float | None = None
    t_df: int | None = None
    """The degrees of freedom, where intervals and p-values come from Student's t and not from the normal."""
    robust: bool = False
    clusters: int | None = None
    intercepts: int = 1
    """How many of the coefficients are intercepts: one, or one for each site."""
    converged: bool = True
    separated: list[str] = []
    """The terms whose coefficients may be infinite."""
    empty_references: list[str] = []
    """The terms of the formula whose reference level is empty."""
    left_out: dict[str, int] = {}
    noise_shares: list[float] | None = None
    """In a private fit, the share of each coefficient's variance that is due to the noise."""
    captions: Captions | None = None
    knots: dict[str, list[float]] = {}
    """Of each spline that took them from the data, with the boundary knots first and last."""
    lasso: Selection | None = None
    """With it, the coefficients have no standard errors."""
    imputation: Imputation | None = None
