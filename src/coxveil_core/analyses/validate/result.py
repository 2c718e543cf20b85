"""What a validation returns, exact or private."""

import math
from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from coxveil_core.analyses.curves.result import Curves

Name = Literal["concordance", "slope", "auc", "brier", "scaled_brier", "observed_expected"]
RANGES: dict[Name, tuple[float, float]] = {
    "concordance": (0, 1),
    "slope": (-math.inf, math.inf),
    "auc": (0, 1),
    "brier": (0, 1),
    "scaled_brier": (-math.inf, 1),
    "observed_expected": (0, math.inf),
}


class Measure(Struct, frozen=True):
    """None where the patients cannot tell. The corrected interval is the apparent one, moved by the `optimism`."""

    measure: Name
    time: float | None
    estimate: float | None = None
    se: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    optimism: float | None = None
    corrected: float | None = None
    corrected_low: float | None = None
    corrected_high: float | None = None

    @classmethod
    def of(cls, name: Name, time: float | None, found: Sequence[float], z: float) -> "Measure":
        """From an estimate and its error. The Wald interval keeps to the range, and a ratio's is on the log scale."""
        estimate, se = found
        if not math.isfinite(estimate):
            return cls(name, time)
        if not math.isfinite(se):
            return cls(name, time, within(name, estimate))
        low, high = estimate - z * se, estimate + z * se
        if name == "observed_expected" and low > 0:
            low, high = estimate * math.exp(-z * se / estimate), estimate * math.exp(z * se / estimate)
        return cls(name, time, within(name, estimate), se, within(name, low), within(name, high))


def within(name: Name, value: float) -> float:
    low, high = RANGES[name]
    return float(min(max(value, low), high))


class CalibrationPoint(Struct, frozen=True):
    """A risk group's mean predicted risk by a time, and the risk observed. Group 1 has the lowest scores."""

    time: float
    group: int
    n: float
    predicted: float
    observed: float | None
    ci_low: float | None
    ci_high: float | None


class SiteMeasures(Struct, frozen=True):
    site: str
    n: int
    events: int
    measures: list[Measure]


class ValidationResult(Struct, frozen=True, kw_only=True):
    """A patient's survival at each of the times is `baseline` to the power exp(score − `centre`).

    `n` counts rows in an exact result, and is a noisy count of patients in a private one.
    """

    measures: list[Measure]
    calibration: list[CalibrationPoint]
    n: int
    events: int | None
    terms: dict[str, float]
    fitted: bool
    """Whether the coefficients were estimated from these patients."""
    baseline: list[float]
    centre: float
    baseline_fitted: bool
    score_cuts: list[float]
    """Where the risk groups divide. A score on a cut is in the lower group."""
    warnings: list[str]
    curves: Curves | None = None
    replicates_used: int | None = None
    """The bootstrap's replicates, or the folds, that could be fitted."""
    by_site: list[SiteMeasures] = []
    left_out: dict[str, int] = {}
    knots: dict[str, list[float]] = {}
