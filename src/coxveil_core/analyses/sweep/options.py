"""What the experiment is asked, and what it returns."""

from typing import Annotated, Literal

from msgspec import Struct

from coxveil_core.analyses.cox.options import TieRule
from coxveil_core.engine.options import EXACT, Formula, Option, Where
from coxveil_core.kernel.zcdp import DEFAULT_DELTA

Optimiser = Literal["bfgs", "nelder-mead"]
OPTIMISERS: tuple[Optimiser, ...] = ("bfgs", "nelder-mead")
SIGMAS = (0.0, 1e-5, 1e-4, 1e-3, 1e-2, 1e-1, 1.0)


class Reference(Struct, frozen=True, forbid_unknown_fields=True):
    """The noise-free coefficients that errors are measured from. An aliased term has None."""

    source: Literal["lifelines", "exact"]
    estimates: tuple[float | None, ...]


class SweepOptions(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    formula: Formula
    where: Where = None
    ties: TieRule = "efron"
    sigmas: Annotated[
        tuple[float, ...], Option("The total noise on each log-likelihood.", EXACT, "S,...", flag="--sigma")
    ] = SIGMAS
    """Each of N sites adds N(0, σ²/N)."""
    optimisers: Annotated[tuple[Optimiser, ...], Option("The optimisers to try.", flag="--optimiser")] = OPTIMISERS
    sensitivity: Annotated[float, Option("Assumed for the budget table, and not enforced.", EXACT, "C")] = 1.0
    delta: Annotated[float, Option("The budget table's δ.", EXACT, "D")] = DEFAULT_DELTA
    reference: Annotated[Reference | None, Option("The fit to measure errors from.", derived=True)] = None


class SweepRun(Struct, frozen=True, kw_only=True):
    """One optimiser at one σ. `queries` includes the Hessian's, and those that were `not_evaluable`.

    The `assumed_` figures are no guarantee, and are None at σ = 0. That ε is ρ + 2√(ρ ln 1/δ), as published.
    """

    optimiser: Optimiser
    sigma: float
    queries: int
    not_evaluable: int
    converged: bool
    estimates: list[float]
    se: list[float] | None
    """None if the noisy Hessian is not positive definite."""
    largest_error: float | None
    assumed_rho_per_query: float | None
    assumed_rho: float | None
    assumed_epsilon: float | None


class SweepResult(Struct, frozen=True, kw_only=True):
    terms: list[str]
    reference: Reference | None
    assumed_sensitivity: float
    delta: float
    runs: list[SweepRun]
    warnings: list[str]
