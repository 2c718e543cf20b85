"""What a reader of a weighted comparison must be told, exact or private."""

from collections.abc import Iterator, Sequence

from coxveil_core.analyses.effect.result import IMBALANCE, Arm, Balance
from coxveil_core.study.model import Model

_THIN = 0.25
"""An arm whose effective size is below this share of the smaller arm's size rests on a few heavy weights."""


def of_balance(balance: Sequence[Balance]) -> Iterator[str]:
    if left := [f"{row.term} ({row.after:.2f})" for row in balance if row.after and abs(row.after) > IMBALANCE]:
        yield (
            f"After weighting, the standardised difference is above {IMBALANCE} for {', '.join(left)}, so the effect "
            "may still be confounded. Add transforms or interactions to the confounders, or use overlap weights."
        )


def of_weights(arms: Sequence[Arm]) -> Iterator[str]:
    smaller = min(arm.n for arm in arms)
    for arm in arms:
        if arm.effective_n is not None and arm.effective_n < _THIN * smaller:
            yield (
                f"The arms overlap poorly: the {arm.n:,.0f} patients with {arm.label} count as {arm.effective_n:,.0f} "
                "once weighted. A few of them carry the estimate, and its interval may be too narrow. Trim, or use "
                "overlap weights."
            )


def of_causes(outcome: Model) -> Iterator[str]:
    if len(outcome.outcomes) < len(outcome.causes):
        yield (
            "The curves and their differences treat the other causes as censoring. They show the risk if those did "
            "not occur, which is higher than the cumulative incidence."
        )
