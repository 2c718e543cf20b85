"""Planning a budget. It needs no federation."""

from coxveil.analyst.arguments import checked
from coxveil.analyst.views.accounting import Accounting
from coxveil_core.kernel.zcdp import DEFAULT_DELTA
from coxveil_core.numerics.accountants import compare


def account(
    queries: int = 1,
    *,
    sigma: float | None = None,
    query_epsilon: float | None = None,
    epsilon: float | None = None,
    sensitivity: float = 1.0,
    delta: float = DEFAULT_DELTA,
    group: int = 1,
) -> Accounting:
    """Compare the privacy accountants. Give one of three values.

    `sigma` asks for the total ε of Gaussian queries, and `query_epsilon` for that of pure ε-DP queries. `epsilon`
    asks what each query may be within that total, and `job_epsilon` is then what each of that many jobs may have.
    `group` protects that many patients together.
    """
    given = {"sigma": sigma, "query_epsilon": query_epsilon, "epsilon": epsilon}
    given = {name: checked(name, value, float | None) for name, value in given.items()}
    for name, value in {"queries": queries, "sensitivity": sensitivity, "delta": delta, "group": group}.items():
        checked(name, value, float)
    return Accounting(compare(queries, **given, sensitivity=sensitivity, delta=delta, group=group))
