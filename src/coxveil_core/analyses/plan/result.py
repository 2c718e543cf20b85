"""What a plan returns."""

from typing import Any

from msgspec import Struct


class StepResult(Struct, frozen=True, kw_only=True):
    """`result` is the analysis's own, as plain JSON values. A step that failed has none, and has an `error`."""

    result: dict[str, Any] | None = None
    error: str = ""
    rounds: int = 0
    """Those in which it had a part."""
    rho: float = 0.0
    """Its share of the plan's ρ."""
    rho_spent: float = 0.0


class PlanResult(Struct, frozen=True):
    steps: dict[str, StepResult]
    """In the plan's order."""
