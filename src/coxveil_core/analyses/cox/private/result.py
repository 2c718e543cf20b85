"""What a private Cox fit returns."""

from msgspec import Struct

from coxveil_core.analyses.cox.baseline import BaselineHazard
from coxveil_core.analyses.cox.result import Comparison, Prediction, ProportionalHazards
from coxveil_core.numerics.inference import Coefficient
from coxveil_core.study.captions import Captions


class PrivateCoxResult(Struct, frozen=True, kw_only=True):
    """`n` and `events` are noisy counts of patients and of events. The partial likelihood is never released."""

    coefficients: list[Coefficient]
    loglik: None = None
    n: int
    events: int
    warnings: list[str]
    covariance: list[list[float]]
    """The one behind the standard errors: sampling variance, noise and shrinkage together."""
    noise_share: list[float]
    """For each term, the part of its variance that privacy causes. A larger ε can remove only this part."""
    pooled: bool
    level: float
    captions: Captions | None = None
    proportional_hazards: ProportionalHazards | None = None
    comparisons: list[Comparison] = []
    predictions: list[Prediction] = []
    baselines: list[BaselineHazard] = []
