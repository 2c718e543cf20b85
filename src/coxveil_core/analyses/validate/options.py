"""Which model to validate, and how."""

from typing import Annotated

from msgspec import Struct

from coxveil_core.analyses.cox.options import CoxOptions, TieRule
from coxveil_core.engine.options import BOTH, EXACT, Level, Option, Where
from coxveil_core.numerics.inference import LEVEL

GROUPS = 4


class ValidateOptions(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A score is x·β plus any offset, with no centring."""

    formula: Annotated[
        str, Option("The model, as R writes it. It is fitted here unless it is given.", BOTH, positional=True)
    ]
    model: Annotated[
        str | None, Option("Validate this fit: a saved result or, in a plan, an earlier step.", BOTH, "RESULT")
    ] = None
    """In a job, only ever a step. A saved result travels as its coefficients."""
    coefficients: Annotated[
        dict[str, float],
        Option("A published model's log hazard ratio for each term.", BOTH, "TERM=X", flag="--coefficient"),
    ] = {}
    baseline: Annotated[
        tuple[float, ...],
        Option("A published model's survival at each of the times, for a score of `centre`.", BOTH, "S,..."),
    ] = ()
    centre: Annotated[float, Option("The score at which the baseline survival holds.", BOTH, "SCORE")] = 0.0
    knots: Annotated[
        dict[str, tuple[float, ...]],
        Option("All the knots of a published model's spline, such as ns(age, df = 3).", BOTH, "SPLINE=X,..."),
    ] = {}
    times: Annotated[
        tuple[float, ...],
        Option("Judge the predicted risk by these times. Without ε, this opens pooled risk sets.", BOTH, "T,..."),
    ] = ()
    groups: Annotated[int, Option("Divide the patients into this many risk groups of similar size.", BOTH, "N")] = (
        GROUPS
    )
    risk_cuts: Annotated[
        tuple[float, ...], Option("Divide them instead at these predicted risks by the last time.", BOTH, "P,...")
    ] = ()
    where: Where = None
    ties: TieRule = "efron"
    pooled: Annotated[bool, Option("Fit the coefficients with one baseline for all sites, not one for each.")] = False
    ridge: Annotated[float, Option("Fit them with this θ of R's ridge() penalty.", EXACT, "THETA")] = 0.0
    bootstrap: Annotated[int, Option("Correct for optimism by this many replicates.", EXACT, "B")] = 0
    folds: Annotated[int, Option("Correct for optimism by cross-validation with this many folds.", EXACT, "K")] = 0
    by_site: Annotated[
        bool, Option("Validate at each site, with what is fitted left to the others. Every site must allow it.")
    ] = False
    level: Level = LEVEL

    @property
    def is_given(self) -> bool:
        return bool(self.coefficients) or self.model is not None

    @property
    def cox(self) -> CoxOptions:
        return CoxOptions(self.formula, where=self.where, ties=self.ties, pooled=self.pooled, ridge=self.ridge)


_FORMULA, _COEFFICIENTS = "Surv(time, status) ~ BMP6 + LN_sig", {"BMP6": 0.3, "LN_sig": -0.25}
EXAMPLES = [
    ("validate", ValidateOptions(_FORMULA, times=(2.0, 5.0), bootstrap=20, by_site=True)),
    ("private-validate", ValidateOptions(_FORMULA, coefficients=_COEFFICIENTS, baseline=(0.7, 0.5), times=(2.0, 5.0))),
]
