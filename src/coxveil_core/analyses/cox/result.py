"""What an exact Cox fit returns."""

from typing import Literal

from msgspec import Struct

from coxveil_core.analyses.cox.baseline import BaselineHazard
from coxveil_core.analyses.cox.options import Profile, Ties, Transform
from coxveil_core.analyses.imputation.result import Imputation
from coxveil_core.engine.lasso.result import Selection
from coxveil_core.engine.subgroups import SubgroupTable
from coxveil_core.numerics.inference import ChiSquared, Coefficient
from coxveil_core.numerics.percentiles import Bootstrap
from coxveil_core.numerics.random_effects import Heterogeneity
from coxveil_core.study.captions import Captions

Matrix = list[list[float | None]]
"""In the order of the coefficients, with None in an aliased term's row and column."""


class Concordance(Struct, frozen=True):
    """Harrell's C and its weighted counts of pairs. `estimate` is None if no pair can be compared."""

    estimate: float | None
    se: float | None
    concordant: float
    discordant: float
    tied_risk: float


class TermTest(Struct, frozen=True):
    term: str
    test: ChiSquared


class ProportionalHazards(Struct, frozen=True):
    """The table of R's `cox.zph`: a row for each term of the formula, and the global test."""

    transform: Transform
    terms: list[TermTest]
    overall: ChiSquared
    rounded_up_to: float | None = None
    """The step to which times were moved up for the transform, if the study has that done."""


class Comparison(Struct, frozen=True):
    """The test of the full model against `formula`, which lacks the coefficients in `dropped`."""

    formula: str
    dropped: list[str]
    loglik: float | None
    """None in a private fit."""
    test: ChiSquared
    kind: Literal["likelihood-ratio", "wald", "private-wald"] = "likelihood-ratio"
    """The Wald test, on the robust covariance, is used where weights or clusters make the other invalid."""


class Prediction(Struct, frozen=True):
    """A step function, with the log-scale intervals of R's `survfit`. `site` is None for the pooled baseline."""

    profile: Profile
    site: str | None
    time: list[float]
    survival: list[float]
    se: list[float]
    ci_low: list[float]
    ci_high: list[float]
    cumulative_hazard: list[float]
    outside: list[str] = []
    """The columns whose value in the profile lies outside the study's range."""


class SiteCount(Struct, frozen=True):
    site: str
    patients: int
    events: int


class CoxResult(Struct, frozen=True, kw_only=True):
    """`n` counts rows and `events` is unweighted. `loglik` is weighted, and leaves out any penalty."""

    coefficients: list[Coefficient]
    loglik: float
    n: int
    events: int
    warnings: list[str]
    null_loglik: float
    covariance: Matrix
    """The one behind the standard errors: the sandwich if `robust`."""
    naive_covariance: Matrix | None
    """The inverse of the information, if `robust`."""
    likelihood_ratio: ChiSquared
    wald: ChiSquared
    score: ChiSquared
    robust_score: ChiSquared | None
    ties: Ties
    robust: bool
    """Whether asked for or implied."""
    pooled: bool
    level: float
    iterations: int
    converged: bool
    left_out: dict[str, int]
    """Rows over all sites, by reason. Reasons that left out no row are absent."""
    concordance: Concordance | None = None
    proportional_hazards: ProportionalHazards | None = None
    comparisons: list[Comparison] = []
    predictions: list[Prediction] = []
    rounded_up_to: float | None = None
    """The step to which a pooled fit moved times up, if the study has it do so."""
    bootstrap: Bootstrap | None = None
    captions: Captions | None = None
    empty_references: list[str] = []
    """The terms of the formula whose reference level is empty."""
    subgroups: list[SubgroupTable] = []
    heterogeneity: list[Heterogeneity] = []
    site_counts: list[SiteCount] = []
    """With `heterogeneity`, the size of each site's own fit."""
    knots: dict[str, list[float]] = {}
    """Of each spline that took them from the data, with the boundary knots first and last."""
    baselines: list[BaselineHazard] = []
    constancy: list[TermTest] = []
    """For each term with periods, the Wald test that its coefficients are the same in all of them."""
    imputation: Imputation | None = None
    lasso: Selection | None = None
    """With it, the coefficients have no standard errors, and the tests no p-values."""
