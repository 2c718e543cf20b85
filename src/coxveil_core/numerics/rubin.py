"""Rubin's rules: from the analyses of several imputed cohorts to one estimate, interval or test."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.numerics.algebra import independent, invert, quadratic_form
from coxveil_core.numerics.inference import ChiSquared, Coefficient, chi_squared, coefficients


@dataclass(frozen=True)
class Combined:
    """`within` is the mean of the imputations' covariances, and `between` the covariance of their estimates.

    `complete_df` is what the analysis would have with nothing missing. An estimate that any imputation lacks is NaN.
    """

    estimate: Floats
    within: Floats
    between: Floats
    imputations: int
    complete_df: float

    @classmethod
    def of(
        cls, estimates: Floats | Sequence[object], covariances: Floats | Sequence[object], complete_df: float
    ) -> "Combined":
        """Each has an entry for each imputation. None counts as NaN."""
        rows = np.array(estimates, dtype=np.float64)
        mean, deviations = centred(rows)
        within = np.array(covariances, dtype=np.float64).mean(axis=0).reshape(len(mean), len(mean))
        return cls(mean, within, deviations.T @ deviations / (len(rows) - 1), len(rows), max(complete_df, 1.0))

    @property
    def added(self) -> Floats:
        """The covariance that is due to the missing values."""
        return (1 + 1 / self.imputations) * self.between

    @property
    def total(self) -> Floats:
        return self.within + self.added

    @property
    def df(self) -> Floats:
        """Barnard and Rubin (1999)."""
        share, complete = self._share, self.complete_df
        with np.errstate(all="ignore"):
            observed = (complete + 1) / (complete + 3) * complete * (1 - share)
            return np.asarray(1 / (share**2 / (self.imputations - 1) + 1 / observed))

    @property
    def missing_information(self) -> Floats:
        return np.asarray(self._share + (1 - self._share) * 2 / (self.df + 3))

    def coefficients(self, terms: Sequence[str], level: float) -> list[Coefficient]:
        variances = self.total.diagonal()
        return [
            coefficients([term], self.estimate[[at]], variances[[at], None], level, df if df > 0 else None)[0]
            for at, (term, df) in enumerate(zip(terms, self.df.tolist(), strict=True))
        ]

    def contrasted(self, matrix: Floats) -> "Combined":
        """Each row of the matrix weights the terms, and gives none to a term that has no estimate."""
        within, between = (matrix @ np.nan_to_num(one) @ matrix.T for one in (self.within, self.between))
        return Combined(matrix @ np.nan_to_num(self.estimate), within, between, self.imputations, self.complete_df)

    def wald(self) -> ChiSquared:
        """That every estimate is zero: the test D1 of Li, Raghunathan and Rubin (1991)."""
        within = np.nan_to_num(self.within)
        free: Ints = independent(within, within.diagonal(), np.flatnonzero(np.isfinite(self.estimate)))
        if not (terms := len(free)):
            return chi_squared(0, 0)
        block = np.ix_(free, free)
        rise = float((invert(within, within.diagonal(), free)[0][block] * self.added[block]).sum()) / terms
        statistic, spare = quadratic_form(self.estimate[free], within[block]), terms * (self.imputations - 1)
        if not rise:
            return chi_squared(statistic, terms)
        if spare > 4:
            df = 4 + (spare - 4) * (1 + (1 - 2 / spare) / rise) ** 2
        else:
            df = spare * (1 + 1 / terms) * (1 + 1 / rise) ** 2 / 2
        return _f_test(statistic / (1 + rise), terms, df)

    @property
    def _share(self) -> Floats:
        with np.errstate(all="ignore"):
            return np.asarray(self.added.diagonal() / self.total.diagonal())


def centred(rows: Floats) -> tuple[Floats, Floats]:
    """The mean row, and each row less it. Rows that are all alike leave exact zeros."""
    moves = rows - rows[0]
    return rows[0] + moves.mean(axis=0), moves - moves.mean(axis=0)


def pointwise(estimates: Floats, errors: Floats) -> tuple[Floats, Floats]:
    """The estimate and standard error of each column, from a row for each imputation."""
    (mean, deviations), count = centred(estimates), len(estimates)
    return mean, np.sqrt((errors**2).mean(axis=0) + (1 + 1 / count) * (deviations**2).sum(axis=0) / (count - 1))


def combined_test(tests: Sequence[ChiSquared]) -> ChiSquared:
    """From each imputation's χ²: the test D2 of Li, Meng, Raghunathan and Rubin (1991)."""
    count, terms = len(tests), max(test.df for test in tests)
    statistics = np.array([test.statistic for test in tests])
    rise = (1 + 1 / count) * float((centred(np.sqrt(statistics))[1] ** 2).sum()) / (count - 1)
    if not (terms and rise):
        return chi_squared(statistics.mean(), terms)
    statistic = (statistics.mean() - terms * (count + 1) / (count - 1) * rise) / (1 + rise)
    return _f_test(float(statistic), terms, math.pow(terms, -3 / count) * (count - 1) * (1 + 1 / rise) ** 2)


def _f_test(statistic: float, terms: float, df: float) -> ChiSquared:
    """The statistic stays on the scale of a χ², as F times its first degrees of freedom."""
    from scipy.special import fdtrc

    statistic = max(statistic, 0.0)
    return ChiSquared(statistic, float(terms), float(fdtrc(terms, min(df, 1e9), statistic / terms)))
