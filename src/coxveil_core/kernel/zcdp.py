"""Zero-concentrated differential privacy: the ledger's currency ρ, and its conversion to (ε, δ)."""

import math
from collections.abc import Callable
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from functools import lru_cache
from numbers import Real

from coxveil_core.errors import InputError

DEFAULT_DELTA = 1e-5
MAX_EPSILON = 1e6


def add(spent: float, rho: float) -> float:
    """`spent + rho`, never rounded down."""
    total = spent + rho
    if math.isfinite(total) and Fraction(total) < Fraction(spent) + Fraction(rho):
        return math.nextafter(total, math.inf)
    return total


def epsilon_of(rho: float, delta: float) -> float:
    """The ε that ρ-zCDP gives at δ, by Canonne, Kamath and Steinke (2020)."""
    require_delta(delta)
    if rho == 0 or rho == math.inf:
        return rho
    log_inverse = -math.log(delta)
    # Every order α = 1 + excess gives a valid bound. The best one is where the derivative changes sign.
    excess = _largest(lambda excess: rho * excess**2 + math.log1p(excess) < log_inverse, 1e-100, 1e100)
    bound = rho * (1 + excess) + (log_inverse - math.log1p(excess)) / excess - math.log1p(1 / excess)
    return max(0.0, bound * (1 + 1e-13))


def stated_epsilon(rho: float, delta: float) -> float:
    """`epsilon_of`, rounded up to ten digits, so that the ρ of ε = 1 reads as 1 again."""
    return float(Context(prec=10, rounding=ROUND_CEILING).create_decimal(repr(epsilon_of(rho, delta))))


def affordable_epsilon(rho: float, delta: float) -> float:
    """`epsilon_of`, rounded down to four digits, so that a job which asks for it fits in ρ."""
    digits = Context(prec=4)
    nearest = digits.create_decimal(repr(min(epsilon_of(rho, delta), MAX_EPSILON)))
    return float(nearest if not nearest or rho_of(float(nearest), delta) <= rho else digits.next_minus(nearest))


@lru_cache(maxsize=256)
def rho_of(epsilon: float, delta: float) -> float:
    """The largest ρ that stays within (ε, δ)."""
    require_epsilon(epsilon)
    # The margin keeps every smaller ρ within ε too, although the conversion rounds.
    return _largest(lambda rho: epsilon_of(rho, delta) <= epsilon, 1e-100, 1e3 * MAX_EPSILON) * (1 - 1e-12)


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def require_epsilon(epsilon: float) -> None:
    if not (is_number(epsilon) and 0 < epsilon <= MAX_EPSILON):
        raise InputError(f"ε must be a positive number of at most {MAX_EPSILON:g}, not {_shown(epsilon)}. Try 1 to 4.")


def require_delta(delta: float) -> None:
    if not (is_number(delta) and 0 < delta < 1):
        raise InputError(f"δ must lie between 0 and 1, not {_shown(delta)}. The usual value is {DEFAULT_DELTA:g}.")


def _shown(value: object) -> str:
    return str(value) if is_number(value) else repr(value)


def _largest(holds: Callable[[float], bool], low: float, high: float) -> float:
    """Bisect on the log scale for the last point where `holds` is true."""
    for _ in range(64):
        middle = math.sqrt(low * high)
        low, high = (middle, high) if holds(middle) else (low, middle)
    return low
