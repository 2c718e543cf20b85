"""A treatment's effect, exact or private. Private counts are noisy, so all counts are floats."""

from msgspec import Struct

from coxveil_core.analyses.curves.result import Curves
from coxveil_core.analyses.effect.options import Estimand
from coxveil_core.analyses.glm.result import GlmResult
from coxveil_core.analyses.imputation.result import Imputation
from coxveil_core.engine.subgroups import SubgroupTable
from coxveil_core.numerics.inference import Coefficient
from coxveil_core.numerics.percentiles import Bootstrap

IMBALANCE = 0.1
"""The usual limit on a standardised difference."""


class Arm(Struct, frozen=True, kw_only=True):
    """After trimming. `n` counts patients, or rows where a patient has several and they are not start–stop rows."""

    label: str
    n: float
    events: float | None = None
    weight: float | None = None
    """The sum of the weights."""
    effective_n: float | None = None
    """Kish's: the squared sum of the weights over the sum of their squares."""
    trimmed: float | None = None
    capped: float | None = None
    propensity: list[float] = []
    """Before trimming, the arm's share in each of some equal bins from 0 to 1."""


class Balance(Struct, frozen=True):
    """Standardised differences, treated less control. None where the term does not vary."""

    term: str
    before: float | None
    after: float | None
    noise_sd: float | None = None
    """Of `after`, in a private result."""


class Difference(Struct, frozen=True, kw_only=True):
    """Treated less control, at `time` or up to it."""

    time: float
    control: float
    treated: float
    estimate: float
    se: float | None
    ci_low: float | None
    ci_high: float | None
    p: float | None


class EValue(Struct, frozen=True):
    """For the hazard ratio, and for the end of its interval that is nearer to 1."""

    estimate: float
    limit: float | None
    rare: bool
    """Whether the hazard ratio was taken for a risk ratio, as it is for a rare outcome."""


class EffectResult(Struct, frozen=True, kw_only=True):
    """`coefficients` has one row, the log hazard ratio. `arms` has the control arm and then the treated."""

    coefficients: list[Coefficient]
    estimand: Estimand
    n: float
    events: float
    arms: list[Arm]
    propensity: GlmResult
    balance: list[Balance]
    pooled: bool
    level: float
    warnings: list[str]
    e_value: EValue | None = None
    curves: Curves | None = None
    risk_difference: Difference | None = None
    rmst_difference: Difference | None = None
    bootstrap: Bootstrap | None = None
    """Its terms are the log hazard ratio and then any differences, in the order above."""
    max_weight: float | None = None
    """The cap on the weights, whether the analyst or a private driver chose it."""
    left_out: dict[str, int] = {}
    rounded_up_to: float | None = None
    """The step to which a pooled fit moved times up, if the study has it do so."""
    subgroups: list[SubgroupTable] = []
    knots: dict[str, list[float]] = {}
    """Of each spline that took them from the data, with the boundary knots first and last."""
    noise_shares: list[float] | None = None
    """In a private result, the share of the coefficient's variance that is due to the noise."""
    imputation: Imputation | None = None
