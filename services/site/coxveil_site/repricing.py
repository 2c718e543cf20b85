"""Holding a ledger's past to the policy's present `honest_sites`. A price never falls again."""

from coxveil_core.wire.records import Repricing, Standing, Totals, Trust
from coxveil_core.wire.repricing import Lowered
from coxveil_site.ledger import Ledger
from coxveil_site.policy import Policy


def totals(ledger: Ledger, policy: Policy) -> Totals:
    """What the data set has spent under this policy, whether or not the ledger says so yet."""
    with ledger.db.snapshot():
        return ledger.prices().repriced(ledger.head()[0].totals, _lowered(ledger, policy))


def standing(ledger: Ledger, policy: Policy) -> Standing:
    with ledger.db.snapshot():
        head, budget = ledger.head()[0], policy.budget
        return Standing(head.site, head.dataset, head.sequence, totals(ledger, policy), budget.epsilon, budget.delta)


def analyst_rho(ledger: Ledger, policy: Policy, analyst: str) -> float:
    with ledger.db.snapshot():
        return ledger.prices().repriced_for(analyst, ledger.analyst_rho(analyst), _lowered(ledger, policy))


def study_rho(ledger: Ledger, policy: Policy, study_id: str) -> float:
    with ledger.db.snapshot():
        spent = ledger.study_spending().totals(_lowered(ledger, policy)).get(study_id, 0.0)
        return min(spent, totals(ledger, policy).rho)


def reprice(ledger: Ledger, policy: Policy) -> None:
    """Write the new prices down. A ledger that is behind waits for its recovery, and a retired one for its heir."""
    with ledger.db.transaction():
        if not (lowered := _lowered(ledger, policy)) or ledger.strays() or ledger.retired:
            return
        for analyst in ledger.analysts():
            ledger.raise_analyst_rho(analyst, analyst_rho(ledger, policy, analyst))
        ledger.append(Repricing(tuple(sorted(lowered.items()))), totals(ledger, policy), policy.budget)


def _lowered(ledger: Ledger, policy: Policy) -> Lowered:
    """Each release is held to the policy at its own study's size, so a smaller study elsewhere changes nothing."""
    counts = {trust: _honest(policy, trust) for trust in ledger.prices().trust}
    return {trust: honest for trust, honest in counts.items() if honest < trust.honest_sites}


def _honest(policy: Policy, trust: Trust) -> int:
    if trust.sites:
        return policy.honest(trust.sites, trust.absent_sites)
    # The study's size is unknown. It may have had two sites, of which the default trusts one.
    return 1 if policy.honest_sites is None else policy.honest(trust.honest_sites)
