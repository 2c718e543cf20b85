"""One cohort's penalised likelihood, and its maxima along a path of λ."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import takewhile
from typing import Generic

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.engine.lasso.options import PATH_LENGTH
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.numerics.elastic_net import ElasticNet, Solution, maximise
from coxveil_core.numerics.newton import Evaluate, P

DEVIANCE_ROOM = 2.0**40
"""How far a deviance on rows that were held out may exceed the null model's."""
_PRECISE, _ROUGH = 1e-12, 1e-3
"""The squared length, in standard errors, of a search's last step. What it leaves is of the order of that square."""
_ABREAST = 20
"""The values of λ that share rounds. More would start further from their maxima, and need more evaluations."""
_LEAST_ALPHA = 1e-3


@dataclass(frozen=True, kw_only=True)
class Problem(Generic[P]):
    """The objective is −loglik / `weight` + λ Σ (α·|b| + (1 − α)·b²/2), where b is a coefficient × its deviation."""

    null: P
    intercepts: int
    deviations: Floats
    """Of the terms, which follow the intercepts."""
    rows: int
    weight: float
    alpha: float
    scored: float
    """The weight that a deviance is averaged over."""
    unit: float
    """What one observation's weight and dispersion multiply the log-likelihood by."""
    evaluator: Callable[[Sums], Evaluate[P]]
    deviances: Callable[[Sums, Floats], Floats]
    """At each row of estimates, on this cohort's step or on that of another."""
    response_deviation: float | None = None
    """Only for least squares, where glmnet also standardises the response."""

    def penalties(self) -> Floats:
        """glmnet's sequence of λ."""
        sums, first = self.null.sums, self.intercepts
        score = sums.score - sums.information[:, :first] @ (sums.score[:first] / sums.squares[:first])
        slopes = np.abs(score[first:]) / np.where(self.deviations > 0, self.deviations, np.inf)
        if not slopes.max() > 1e-9 * math.sqrt(self.unit * self.weight):
            raise AnalysisError("No term varies with the outcome, so there is no path. Check the formula and filter.")
        largest = slopes.max() / self.weight / max(self.alpha, _LEAST_ALPHA)
        return np.asarray(largest * np.geomspace(1, 1e-2 if self.rows < len(slopes) else 1e-4, PATH_LENGTH))

    def solve(self, sums: Sums, penalty: float, start: P) -> Solution[P]:
        return maximise(self.evaluator(sums), start, self._net(penalty), _PRECISE * self.unit)

    def path(self, sums: Sums, penalties: Floats) -> list[Solution[P]]:
        """It ends before the first λ whose search fails."""
        tolerance = _ROUGH * self.unit if self.response_deviation is None else math.inf

        def search(penalty: float, start: P, branch: Sums) -> Solution[P]:
            return maximise(self.evaluator(branch), start, self._net(penalty), tolerance)

        found: list[Solution[P]] = []
        for first in range(0, len(penalties), _ABREAST):
            start, some = found[-1].point if found else self.null, penalties[first : first + _ABREAST]
            sums.report(f"Fitting the path from λ = {some[0]:.3g}")
            searches = [partial(search, penalty, start) for penalty in some]
            found += takewhile(lambda one: one.converged, together(sums, searches))
            if len(found) < first + len(some):
                break
        return found

    def _net(self, penalty: float) -> ElasticNet:
        sums, scales = self.null.sums, np.append(np.zeros(self.intercepts), self.deviations)
        varies = (scales > 0) & (sums.information.diagonal() > 1e-12 * sums.squares)
        free = np.flatnonzero(varies | (np.arange(len(scales)) < self.intercepts))
        whole, ridge = penalty * self.weight, (1 - self.alpha) / (self.response_deviation or 1.0)
        return ElasticNet(whole * self.alpha * scales, whole * ridge * scales**2, free, np.sqrt(np.abs(sums.squares)))
