"""What a site has spent and has left."""

from typing import Any

from coxveil_core.kernel import zcdp
from coxveil_core.wire.messages import Budget


def budget_figures(site: str, budget: Budget | None) -> dict[str, Any]:
    if budget is None:
        return {"site": site, "online": False}
    standing = budget.standing
    return {
        "site": site,
        "online": True,
        "dataset": standing.dataset,
        "queries": standing.queries,
        "unprotected_releases": standing.unprotected_releases,
        "unprotected_left": budget.unprotected_left,
        "epsilon_spent": standing.totals.epsilon(standing.delta),
        "epsilon_budget": standing.epsilon_budget,
        "epsilon_left": zcdp.affordable_epsilon(budget.rho_left, standing.delta),
        "delta": standing.delta,
        "rho_spent": standing.rho_spent,
        "rho_reserved": budget.rho_reserved,
        "rho_left": budget.rho_left,
    }
