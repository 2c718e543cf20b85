"""The budget in shares of the whole. Shares are of ρ, since those add up and values of ε do not."""

import time
from dataclasses import dataclass

from coxveil.operator.console.chart import Chart, chart
from coxveil.operator.console.history import History, Usage
from coxveil.operator.console.site_files import OpenSite
from coxveil_core.kernel import zcdp
from coxveil_site import repricing

_ROUNDING = 1e-9


@dataclass(frozen=True)
class Spender:
    name: str
    share: float
    jobs: int | None
    unprotected: int | None


@dataclass(frozen=True)
class BudgetSummary:
    """`spent`, `reserved` and `left` are shares. An `epsilon` of None means no guarantee."""

    limit: float
    delta: float
    epsilon: float | None
    unprotected: int
    behind: bool
    spent: float
    reserved: float
    left: float
    affordable: float
    chart: Chart | None
    studies: list[Spender]
    analysts: list[Spender]


def summarise(site: OpenSite, history: History, study_names: dict[str, str]) -> BudgetSummary:
    policy, budget, ledger, used = site.policy, site.policy.budget, site.ledger, history.by_study
    totals, left = repricing.totals(ledger, policy), site.bookings.rho_left(None)
    studies = [
        _spender(
            study_names.get(study, study), repricing.study_rho(ledger, policy, study) / budget.rho, used.get(study)
        )
        for study in sorted({*ledger.study_spending().totals(), *used})
    ]
    if (rest := totals.rho / budget.rho - sum(study.share for study in studies)) > _ROUNDING:
        studies.append(_spender("Carried over or recovered", rest, None))
    analysts = [
        _spender(name, repricing.analyst_rho(ledger, policy, name) / budget.rho, history.by_analyst.get(name))
        for name in sorted({*ledger.analysts(), *history.by_analyst})
    ]
    now = time.time()
    return BudgetSummary(
        limit=budget.epsilon,
        delta=budget.delta,
        epsilon=totals.epsilon(budget.delta),
        unprotected=totals.unprotected,
        behind=bool(ledger.strays()),
        spent=totals.rho / budget.rho,
        reserved=site.bookings.rho_reserved() / budget.rho,
        left=left / budget.rho,
        affordable=zcdp.affordable_epsilon(left, budget.delta),
        chart=chart([*history.spending, (now, totals.rho)], budget.rho, now) if totals.rho else None,
        studies=studies,
        analysts=analysts,
    )


def _spender(name: str, share: float, used: Usage | None) -> Spender:
    return Spender(name, share, len(used.jobs), used.unprotected) if used else Spender(name, share, None, None)
