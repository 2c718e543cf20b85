"""Accountants for planning, side by side. No ledger depends on them: a ledger counts ρ, and converts it in `zcdp`."""

import math
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

from coxveil_core.errors import InputError
from coxveil_core.kernel import zcdp

Accountant = Literal["basic", "advanced", "classic-gaussian", "simple-zcdp", "ledger", "exact-gaussian"]
MAX_COUNT = 10**12


class Answer(Struct, frozen=True):
    """One accountant's total `epsilon`, for Gaussian queries of noise `sigma` or pure ones of `query_epsilon` each.

    A value is None where the accountant has no answer.
    """

    accountant: Accountant
    epsilon: float | None
    sigma: float | None
    query_epsilon: float | None


class Comparison(Struct, frozen=True):
    """`given` names the value that was fixed. `rho` is the ledger's total for a group."""

    given: Literal["sigma", "query_epsilon", "epsilon"]
    queries: int
    sensitivity: float
    delta: float
    group: int
    rho: float
    accountants: list[Answer]
    job_epsilon: float | None = None
    """For a total ε: the `--epsilon` that each of `queries` jobs may have, by the ledger's rule and rounded down."""


def basic(query_epsilon: float, queries: int) -> float:
    return queries * query_epsilon


def advanced(query_epsilon: float, queries: int, delta: float) -> float:
    """The total ε of Dwork, Rothblum and Vadhan (2010), which adds `delta` to the queries' own δ."""
    if query_epsilon > 700:
        return math.inf
    return query_epsilon * (math.sqrt(-2 * queries * math.log(delta)) + queries * math.expm1(query_epsilon))


def basic_share(epsilon: float, queries: int) -> float:
    """The ε that each query may have, for this total under basic composition."""
    return epsilon / queries


def advanced_share(epsilon: float, queries: int, delta: float) -> float:
    """The ε that each query may have, for this total under advanced composition."""
    return _boundary(lambda share: advanced(share, queries, delta) <= epsilon)[0]


def gaussian_rho(multiplier: float, queries: int = 1) -> float:
    """The ρ of Gaussian queries whose noise is `multiplier` times their sensitivity."""
    return queries / (2 * multiplier**2)


def simple_zcdp(rho: float, delta: float) -> float:
    """The conversion of Bun and Steinke (2016)."""
    return rho + 2 * math.sqrt(-rho * math.log(delta))


def simple_zcdp_rho(epsilon: float, delta: float) -> float:
    log_inverse = -math.log(delta)
    return (epsilon / (math.sqrt(log_inverse + epsilon) + math.sqrt(log_inverse))) ** 2


def classic_gaussian(multiplier: float, delta: float) -> float | None:
    """The ε of one Gaussian query by Dwork and Roth (2014), whose proof holds only below 1."""
    epsilon = _classic_product(delta) / multiplier
    return epsilon if epsilon < 1 else None


def classic_gaussian_multiplier(epsilon: float, delta: float) -> float | None:
    return _classic_product(delta) / epsilon if epsilon < 1 else None


def exact_gaussian(multiplier: float, delta: float) -> float:
    """The least ε of one continuous Gaussian query, by Balle and Wang (2018)."""
    if _exact_delta(multiplier, 0.0) <= delta:
        return 0.0
    return _boundary(lambda epsilon: _exact_delta(multiplier, epsilon) > delta)[1]


def exact_gaussian_multiplier(epsilon: float, delta: float) -> float:
    return _boundary(lambda multiplier: _exact_delta(multiplier, epsilon) > delta)[1]


def compare(
    queries: int = 1,
    *,
    sigma: float | None = None,
    query_epsilon: float | None = None,
    epsilon: float | None = None,
    sensitivity: float = 1.0,
    delta: float = zcdp.DEFAULT_DELTA,
    group: int = 1,
) -> Comparison:
    """Ask every accountant what `queries` queries cost, or what each may be for a total of `epsilon`.

    Give one of `sigma` (Gaussian queries), `query_epsilon` (pure ε-DP queries) and `epsilon`. A group of g patients
    has g times one patient's sensitivity, which makes gε of a pure query's ε, and g²ρ of ρ.
    """
    if [sigma, query_epsilon, epsilon].count(None) != 2:
        raise InputError("Give exactly one of σ (--sigma), a query's ε (--query-epsilon) and a total ε (--epsilon).")
    for name, count in (("The number of queries", queries), ("The size of a group", group)):
        if not (1 <= count <= MAX_COUNT and count == int(count)):
            raise InputError(f"{name} must be a whole number from 1 to {MAX_COUNT:.0e}, not {count}.")
    for name, value in (("σ", sigma), ("The sensitivity", sensitivity), ("ε", query_epsilon), ("ε", epsilon)):
        if value is not None and not 1e-12 <= value <= 1e12:
            raise InputError(f"{name} must be a positive number from 1e-12 to 1e12, not {value}.")
    zcdp.require_delta(delta)
    if delta < 1e-100:
        raise InputError(f"δ must be at least 1e-100, not {delta}.")
    setting = queries, sensitivity, delta, group
    if sigma is not None:
        multiplier = sigma / (group * sensitivity)
        totals = _gaussian_totals(multiplier, queries, delta)
        answers = [Answer(name, _finite(total), sigma, None) for name, total in totals.items()]
        return Comparison("sigma", *setting, gaussian_rho(multiplier, queries), answers)
    if query_epsilon is not None:
        each = group * query_epsilon
        rho = queries * each**2 / 2
        totals = {"basic": basic(each, queries), "advanced": advanced(each, queries, delta)}
        totals |= _zcdp_totals(rho, delta)
        answers = [Answer(name, _finite(total), None, query_epsilon) for name, total in totals.items()]
        return Comparison("query_epsilon", *setting, rho, answers)
    assert epsilon is not None
    rho = zcdp.rho_of(epsilon, delta)
    shares = _pure_shares(epsilon, queries, delta)
    answers = [
        Answer(name, epsilon, times and times * group * sensitivity, shares[name] / group if name in shares else None)
        for name, times in _gaussian_multipliers(epsilon, queries, delta).items()
    ]
    return Comparison("epsilon", *setting, rho, answers, zcdp.affordable_epsilon(rho / (queries * group**2), delta))


def _gaussian_totals(multiplier: float, queries: int, delta: float) -> dict[Accountant, float | None]:
    """Composition shares δ among the queries. The Gaussian rules take them as one, √k times as sensitive."""
    together = multiplier / math.sqrt(queries)
    return {
        "basic": basic(exact_gaussian(multiplier, delta / queries), queries),
        "advanced": advanced(exact_gaussian(multiplier, delta / (2 * queries)), queries, delta / 2),
        "classic-gaussian": classic_gaussian(together, delta),
        **_zcdp_totals(gaussian_rho(multiplier, queries), delta),
        "exact-gaussian": exact_gaussian(together, delta),
    }


def _zcdp_totals(rho: float, delta: float) -> dict[Accountant, float | None]:
    return {"simple-zcdp": simple_zcdp(rho, delta), "ledger": zcdp.epsilon_of(rho, delta)}


def _gaussian_multipliers(epsilon: float, queries: int, delta: float) -> dict[Accountant, float | None]:
    """The inverse of `_gaussian_totals`."""
    root, classic = math.sqrt(queries), classic_gaussian_multiplier(epsilon, delta)
    return {
        "basic": exact_gaussian_multiplier(basic_share(epsilon, queries), delta / queries),
        "advanced": exact_gaussian_multiplier(advanced_share(epsilon, queries, delta / 2), delta / (2 * queries)),
        "classic-gaussian": classic and root * classic,
        "simple-zcdp": root / math.sqrt(2 * simple_zcdp_rho(epsilon, delta)),
        "ledger": root / math.sqrt(2 * zcdp.rho_of(epsilon, delta)),
        "exact-gaussian": root * exact_gaussian_multiplier(epsilon, delta),
    }


def _pure_shares(epsilon: float, queries: int, delta: float) -> dict[Accountant, float]:
    return {
        "basic": basic_share(epsilon, queries),
        "advanced": advanced_share(epsilon, queries, delta),
        "simple-zcdp": math.sqrt(2 * simple_zcdp_rho(epsilon, delta) / queries),
        "ledger": math.sqrt(2 * zcdp.rho_of(epsilon, delta) / queries),
    }


def _classic_product(delta: float) -> float:
    return math.sqrt(2 * math.log(1.25 / delta))


def _exact_delta(multiplier: float, epsilon: float) -> float:
    """Φ(a) − e^ε Φ(b), where e^ε φ(b) = φ(a) keeps the second term from overflowing."""
    from scipy.special import erfcx, ndtr

    half, shift = 1 / (2 * multiplier), epsilon * multiplier
    a = half - shift
    return float(ndtr(a) - math.exp(-a * a / 2) * erfcx((half + shift) / math.sqrt(2)) / 2)


def _finite(value: float | None) -> float | None:
    return value if value is not None and math.isfinite(value) else None


def _boundary(holds: Callable[[float], bool]) -> tuple[float, float]:
    """The last positive number where `holds` is true, and the first where it is false."""
    low, high = 1e-120, 1e120
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low, high
