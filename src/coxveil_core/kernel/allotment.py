"""What a job signs for each of its steps apart: a share of its ρ, and a number of rounds. No step can use another's."""

from collections.abc import Mapping
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from coxveil_core import limits
from coxveil_core.arrays import Floats
from coxveil_core.errors import RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.bundle import parts_of
from coxveil_core.kernel.mechanisms import Charged, RandomizedResponse, Selection, cost
from coxveil_core.kernel.query import FLAGS, LOCKSTEP, Query
from coxveil_core.kernel.steps import Node

_DECLINED = limits.SITES + 1
"""A flag of this size is no count of sites."""


class StepSpending(Struct, frozen=True, forbid_unknown_fields=True):
    rounds: Annotated[int, Meta(ge=0)] = 0
    rho: Annotated[float, Meta(ge=0)] = 0.0


def spending_after(
    root: Node, query: Query, spent: Mapping[str, StepSpending], rho: float, honest_sites: int
) -> dict[str, StepSpending]:
    """What each step with a share would have spent of a job of `rho`. Refuses a vetted query that one cannot afford."""
    after, allotted = dict(spent), root.allotted
    if not allotted:
        return after
    for part in parts_of(query, len(root.scope.sites)) if query.statistic == LOCKSTEP else ():
        if (node := allotted.get(part.step)) is None:
            raise RefusalError("statistic", "A part of the round is for no step that has a share of the job.")
        needs, mechanism, before = node.whole_needs(), part.query.mechanism, after.get(part.step, StepSpending())
        if part.query.statistic == LOCKSTEP and not node.children:
            raise RefusalError("statistic", f"The step {part.step!r} asks one thing in each of its rounds.")
        if isinstance(mechanism, Selection) and not needs.selects:
            raise RefusalError("mechanism", f"The step {part.step!r} makes no selection.")
        if before.rounds >= needs.rounds:
            raise RefusalError("round", f"The step {part.step!r} has had the {needs.rounds} rounds that were signed.")
        total = zcdp.add(before.rho, cost(mechanism, honest_sites) if isinstance(mechanism, Charged) else 0.0)
        if total > rho * (node.step.share or 0.0):
            raise RefusalError("budget", f"The step {part.step!r} would spend more than the share that was signed.")
        after[part.step] = StepSpending(before.rounds + 1, total)
    return after


def declined(slots: int, site: int) -> Floats:
    """A site's part for an unprotected step that its policy refuses on the rows.

    NaN is encrypted as random values, so the other sites' sum stays closed. The flags tell of the refusal.
    """
    return np.append(np.full(slots - FLAGS, np.nan), [site * _DECLINED, _DECLINED])


def decliners(query: Query, total: Floats, sites: tuple[str, ...]) -> str:
    """Who declined a step's query, in words, or nothing."""
    if isinstance(query.mechanism, Charged) or not (count := int(total[-1] + 0.5) // _DECLINED):
        return ""
    position = int(total[-FLAGS] + 0.5) // _DECLINED
    # A randomized count keeps its number of patients in the first flag.
    if count == 1 and position in range(len(sites)) and not isinstance(query.mechanism, RandomizedResponse):
        return f"The site {sites[position]}"
    return "One site" if count == 1 else f"{count} sites"
