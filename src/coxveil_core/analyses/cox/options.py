"""What an analyst may ask of an exact Cox fit."""

from typing import Literal

from msgspec import Struct

Ties = Literal["efron", "breslow"]
Transform = Literal["identity", "log", "km", "rank"]
GRID_TRANSFORMS = ("km", "rank")
"""Those that depend on all sites' times, and so need sums on the time grid."""
Profile = dict[str, str | float | int | bool]
"""A value for each column on the formula's right-hand side, as text or as a number."""


class CoxOptions(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """A cause-specific fit names its cause in the formula: `Surv(time, status == "relapse") ~ age`."""

    formula: str
    weights: str | None = None
    where: str | None = None
    ties: Ties = "efron"
    robust: bool = False
    """Sandwich standard errors. Fractional weights and `cluster()` imply them."""
    pooled: bool = False
    """One baseline for all sites, in place of one for each."""
    ridge: float = 0.0
    """θ of R's `ridge()` on every term: the penalty is θ/2 · Σ (coefficient × its column's deviation)²."""
    ridge_scale: bool = True
    """False leaves the deviations out of the penalty."""
    level: float = 0.95
    """Of the confidence intervals."""
    concordance: bool = False
    """Harrell's C, over pairs within a site and stratum."""
    zph: Transform | None = None
    """Test proportional hazards against this function of time. `km` and `rank` open counts on the time grid."""
    nested: tuple[str, ...] = ()
    """Smaller models to test against, such as `~ age + sex`. Each is fitted to the rows of the full model."""
    profiles: tuple[Profile, ...] = ()
    """Predict survival for each. That needs a `pooled` fit or a `baseline_site`."""
    baseline_site: str | None = None
    times: tuple[float, ...] = ()
    """When to predict survival. By default, at every event time of the baseline."""
