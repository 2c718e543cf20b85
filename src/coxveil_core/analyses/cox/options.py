"""What an analyst may ask of a Cox fit."""

from typing import Annotated, Literal

from msgspec import Struct

from coxveil_core.analyses.imputation.options import Impute, ImputeBySite, ImputeUsing
from coxveil_core.engine.lasso.options import FOLDS, Alpha, Folds, Lasso
from coxveil_core.engine.options import BOTH, EXACT, Formula, Level, Option, Weights, Where
from coxveil_core.numerics.inference import LEVEL

Ties = Literal["efron", "breslow"]
Transform = Literal["identity", "log", "km", "rank"]
GRID_TRANSFORMS = ("km", "rank")
"""Those that depend on all sites' times, and so need sums on the time grid."""
Profile = dict[str, str | float | int | bool]
"""A value for each column on the formula's right-hand side, as text or as a number."""
TieRule = Annotated[Ties, Option("The rule for tied times.")]


class CoxOptions(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A cause-specific fit names its cause in the formula: `Surv(time, status == "relapse") ~ age`."""

    formula: Formula
    weights: Weights = None
    where: Where = None
    ties: Annotated[Ties, Option("The rule for tied times. A private fit needs none, and ignores it.", BOTH)] = "efron"
    robust: Annotated[bool, Option("Sandwich standard errors. Fractional weights and cluster() imply them.")] = False
    pooled: Annotated[bool, Option("One baseline hazard for all sites, in place of one for each.", BOTH)] = False
    ridge: Annotated[float, Option("The θ of R's ridge() penalty, on every term.", EXACT, "THETA")] = 0.0
    """The penalty is θ/2 · Σ (coefficient × its column's deviation)²."""
    ridge_scale: Annotated[bool, Option("Standardise the terms for the ridge penalty, if there is one.", BOTH)] = True
    level: Level = LEVEL
    concordance: Annotated[bool, Option("Add Harrell's C, over pairs within a site and stratum.")] = False
    zph: Annotated[
        Transform | None,
        Option(
            "Test proportional hazards against this scale of time. Without ε, km and rank open pooled risk sets. "
            "With ε, the test takes a fifth of the budget.",
            BOTH,
        ),
    ] = None
    nested: Annotated[
        tuple[str, ...],
        Option("Test against these smaller models, such as '~ age', on the full model's rows.", BOTH, "FORMULA"),
    ] = ()
    profiles: Annotated[
        tuple[Profile, ...],
        Option(
            "Predict survival for these values of the covariates. It needs a pooled fit or a baseline site.",
            BOTH,
            "COLUMN=X,COLUMN=X",
            argument="predict",
        ),
    ] = ()
    baseline_site: Annotated[str | None, Option("Predict from this site's baseline hazard.", BOTH, "SITE")] = None
    times: Annotated[
        tuple[float, ...],
        Option(
            "Predict, or keep the baseline, at these times. Without ε, by default at every event time.", BOTH, "T,..."
        ),
    ] = ()
    bootstrap: Annotated[
        int, Option("Give percentile intervals from this many replicates, drawn by patient.", EXACT, "B")
    ] = 0
    subgroups: Annotated[
        tuple[str, ...],
        Option(
            "Estimate the first term within each group of these columns, with interaction tests.", EXACT, "COLUMN,..."
        ),
    ] = ()
    cuts: Annotated[
        dict[str, tuple[float, ...]],
        Option("Where to divide a number into subgroups.", EXACT, "COLUMN=X,...", flag="--cut"),
    ] = {}
    heterogeneity: Annotated[
        bool, Option("Open each site's own fit, and summarise them by random effects. Every site must allow it.")
    ] = False
    baseline: Annotated[
        bool,
        Option(
            "Keep the baseline hazard, so that the saved result can predict survival. Unless the fit is pooled, that "
            "is each site's own, or only the baseline site's. With ε it takes 15% of the budget.",
            BOTH,
        ),
    ] = False
    periods: Annotated[
        dict[str, tuple[float, ...]],
        Option("Give a term its own coefficients in each period between these times.", EXACT, "TERM=T,..."),
    ] = {}
    impute: Impute = 0
    impute_using: ImputeUsing = None
    impute_by_site: ImputeBySite = False
    fine_gray: Annotated[
        bool, Option("Model the cumulative incidence of the formula's cause, with the other causes competing.")
    ] = False
    lasso: Lasso = None
    alpha: Alpha = 1.0
    folds: Folds = FOLDS


EXAMPLES = [("cox", CoxOptions("Surv(time, status) ~ GCB_sig + LN_sig + BMP6", lasso="1se", folds=3))]
