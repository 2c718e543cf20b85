"""A plan as its analyst signs it."""

import hashlib
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct

MOST_STEPS = 64
StepName = Annotated[str, Meta(pattern=r"\A[^\W_][\w-]{0,63}\Z")]
Title = Annotated[str, Meta(min_length=1, max_length=200)]
Purpose = Annotated[str, Meta(max_length=4000)]
Share = Annotated[float, Meta(ge=1e-3, le=1e3)]


class PlanStep(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    """`analysis` is a name in the registry, and `options` are that analysis's own, as plain JSON values."""

    name: StepName
    analysis: str
    options: dict[str, Any]
    share: Share = 1.0
    """The weight of its part of the plan's ρ."""
    use: dict[str, str] = {}
    """Columns that earlier steps offer, each as `step.offer`, by the name that this step knows it by."""


class PlanOptions(Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True):
    name: Title
    steps: Annotated[tuple[PlanStep, ...], Meta(min_length=1, max_length=MOST_STEPS)]
    purpose: Purpose = ""
    where: str | None = None
    """The cohort of every step."""

    @property
    def fingerprint(self) -> str:
        """Of the questions, their mode and their shares. The layout of the plan's file has no part in it."""
        return hashlib.sha256(b"coxveil plan\0" + msgspec.json.encode(self, order="sorted")).hexdigest()
