"""From estimates and their covariance to intervals and tests."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from msgspec import Struct

from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError

LEVEL = 0.95
"""Of intervals, unless the analyst asks for another."""


class Coefficient(Struct, frozen=True):
    """An estimate with its Wald interval and two-sided p-value. An aliased term has None throughout."""

    term: str
    estimate: float | None
    se: float | None
    ci_low: float | None
    ci_high: float | None
    p: float | None


class ChiSquared(Struct, frozen=True):
    """A test. `df` is fractional under a penalty, and `p` is None where there is nothing to test."""

    statistic: float
    df: float
    p: float | None


def coefficients(
    terms: Sequence[str], estimates: Floats, covariance: Floats, level: float = LEVEL, df: int | None = None
) -> list[Coefficient]:
    """One row a term. An estimate of NaN marks an aliased term. With `df`, Student's t replaces the normal."""
    quantile = half_width(level, df)
    if df:
        from scipy.special import stdtr
    rows = []
    for term, estimate, variance in zip(terms, estimates.tolist(), covariance.diagonal().tolist(), strict=True):
        if not math.isfinite(estimate):
            rows.append(Coefficient(term, None, None, None, None, None))
        elif not 0 < variance < math.inf:
            rows.append(Coefficient(term, estimate, None, None, None, None))
        else:
            se = math.sqrt(variance)
            ratio = abs(estimate) / se
            p = 2 * float(stdtr(df, -ratio)) if df else math.erfc(ratio / math.sqrt(2))
            rows.append(Coefficient(term, estimate, se, estimate - quantile * se, estimate + quantile * se, p))
    return rows


def chi_squared(statistic: float, df: float) -> ChiSquared:
    statistic, df = max(float(statistic), 0.0), float(df)
    return ChiSquared(statistic, df, _upper_tail(statistic, df) if df > 0 else None)


def normal_quantile(level: float) -> float:
    """The half-width, in standard errors, of a two-sided interval."""
    if not 0 < level < 1:
        raise InputError(f"The confidence level must lie between 0 and 1, not {level}. The usual value is {LEVEL}.")
    return -NormalDist().inv_cdf((1 - level) / 2)


def half_width(level: float, df: float | None) -> float:
    """That of the normal, or with `df` that of Student's t."""
    normal = normal_quantile(level)
    if not df:
        return normal
    from scipy.special import stdtrit

    return -float(stdtrit(df, (1 - level) / 2))


def wald(statistic: float, df: int, t_df: float | None) -> ChiSquared:
    """Where the coefficients have Student's t, the p-value is that of the F test."""
    test = chi_squared(statistic, df)
    if not (t_df and df):
        return test
    from scipy.special import fdtrc

    return ChiSquared(test.statistic, test.df, float(fdtrc(df, t_df, test.statistic / df)))


def nullable(matrix: Floats) -> list[list[float | None]]:
    """A matrix in a form that survives JSON."""
    return [[value if math.isfinite(value) else None for value in row] for row in matrix.tolist()]


def _upper_tail(statistic: float, df: float) -> float:
    if df.is_integer() and 0 < statistic < math.inf:
        # Abramowitz and Stegun 26.4.4 and 26.4.5. Importing scipy would take longer than a small fit does.
        half = statistic / 2
        powers = (df / 2 - step for step in range(1, int(df) // 2 + 1))
        series = sum(math.exp(power * math.log(half) - half - math.lgamma(power + 1)) for power in powers)
        return min(1.0, series + (math.erfc(math.sqrt(half)) if df % 2 else 0.0))
    from scipy.special import chdtrc

    return float(chdtrc(df, statistic))
