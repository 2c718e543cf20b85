"""What an analyst may ask of a generalised linear model."""

from typing import Annotated, Literal

from msgspec import Struct

from coxveil_core.analyses.imputation.options import Impute, ImputeBySite, ImputeUsing
from coxveil_core.engine.lasso.options import FOLDS, Alpha, Folds, Lasso
from coxveil_core.engine.options import BOTH, Formula, Level, Option, Weights, Where
from coxveil_core.numerics.inference import LEVEL

FamilyName = Literal["binomial", "poisson", "gaussian"]


class GlmOptions(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    formula: Formula
    family: Annotated[FamilyName, Option("Logistic, Poisson or linear regression, on R's default link.", BOTH)] = (
        "gaussian"
    )
    weights: Weights = None
    where: Where = None
    robust: Annotated[bool, Option("Sandwich standard errors. cluster() implies them.")] = False
    site_intercepts: Annotated[bool, Option("An intercept for each site. It opens each site's own values.")] = False
    level: Level = LEVEL
    lasso: Lasso = None
    alpha: Alpha = 1.0
    folds: Folds = FOLDS
    impute: Impute = 0
    impute_using: ImputeUsing = None
    impute_by_site: ImputeBySite = False
