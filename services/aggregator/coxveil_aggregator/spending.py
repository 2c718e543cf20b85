"""What a job that ended without a result has cost, in words."""

from collections.abc import Sequence
from functools import reduce

from coxveil_core.kernel import zcdp
from coxveil_core.kernel.mechanisms import Charged, Mechanism, cost
from coxveil_core.wire.messages import Job


def spending(job: Job, sent: Sequence[Mechanism | None], honest_sites: int, *, settled: bool) -> str:
    """`sent` has each round that went out, or None if it is not known. Unless `settled`, the last was not opened."""
    if not sent:
        return "Nothing was spent."
    about = "" if settled else "at most "
    rounds = f"{len(sent):,} round{'s' * (len(sent) > 1)}"
    if job.rho is None:
        return f"It spent {about}{rounds} of each site's unprotected releases, any one of which voids that site's ε."
    costs = [cost(mechanism, honest_sites) if isinstance(mechanism, Charged) else job.rho for mechanism in sent]
    rho, about = min(job.rho, reduce(zcdp.add, costs)), "at most " if None in sent else about
    return (
        f"In {rounds} it spent {about}ε = {zcdp.epsilon_of(rho, job.delta):.3g} at δ = {job.delta:g} (ρ = {rho:.3g} of "
        f"the {job.rho:.3g} that it reserved). The sites free the rest."
    )
