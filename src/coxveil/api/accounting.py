"""Planning a budget. It needs no federation."""

from coxveil.results.accounting import Accounting
from coxveil_core.privacy.accountants import compare
from coxveil_core.privacy.zcdp import DEFAULT_DELTA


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
    asks what each query may be within that total. `group` protects that many patients together.
    """
    given = {"sigma": sigma, "query_epsilon": query_epsilon, "epsilon": epsilon}
    return Accounting(compare(queries, **given, sensitivity=sensitivity, delta=delta, group=group))
