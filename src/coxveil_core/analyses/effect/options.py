"""What an analyst may ask of a treatment's effect."""

from typing import Annotated, Literal

from msgspec import Struct

from coxveil_core.analyses.cox.options import Ties
from coxveil_core.analyses.imputation.options import Impute, ImputeBySite, ImputeUsing
from coxveil_core.engine.options import BOTH, EXACT, Level, Option, Where
from coxveil_core.numerics.inference import LEVEL

Estimand = Literal["ate", "att", "overlap"]


class EffectOptions(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    formula: Annotated[
        str, Option("The outcome and the treatment, as in 'Surv(time, status) ~ arm'.", BOTH, positional=True)
    ]
    adjust: Annotated[str, Option("The terms of the propensity model, as in 'age + sex'.", BOTH, "TERMS")]
    estimand: Annotated[
        Estimand, Option("The effect in all patients, in the treated, or in those who could be in either arm.", BOTH)
    ] = "ate"
    where: Where = None
    pooled: Annotated[bool, Option("One baseline hazard for all sites. An external control arm needs it.", BOTH)] = (
        False
    )
    ties: Annotated[Ties, Option("The rule for tied times. A private fit needs none, and ignores it.", BOTH)] = "efron"
    stabilise: Annotated[bool, Option("Multiply each ATE weight by its arm's share of the patients.", BOTH)] = False
    trim: Annotated[float, Option("Leave out patients whose propensity is below P or above 1 - P.", BOTH, "P")] = 0.0
    max_weight: Annotated[float | None, Option("Lower every larger weight to this.", BOTH, "W")] = None
    curves: Annotated[bool, Option("Draw weighted curves. Exact ones need the sites' unprotected.pooled.", BOTH)] = True
    rmst: Annotated[
        float | None, Option("Give the differences in risk and in restricted mean survival at this time.", BOTH, "T")
    ] = None
    bootstrap: Annotated[
        int, Option("Give percentile intervals from this many replicates, each with its own weights.", EXACT, "B")
    ] = 0
    subgroups: Annotated[
        tuple[str, ...],
        Option("Repeat the analysis in each group of these columns, with interaction tests.", EXACT, "COLUMN,..."),
    ] = ()
    cuts: Annotated[
        dict[str, tuple[float, ...]],
        Option("Where to divide a number into subgroups.", EXACT, "COLUMN=X,...", flag="--cut"),
    ] = {}
    level: Level = LEVEL
    impute: Impute = 0
    impute_using: ImputeUsing = None
    impute_by_site: ImputeBySite = False
