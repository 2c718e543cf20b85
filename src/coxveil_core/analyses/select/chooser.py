"""One private choice: by the study's selector where every site accepts it, and otherwise from noisy scores."""

import math
from dataclasses import dataclass
from typing import Any, Literal, TypeVar

import numpy as np

from coxveil_core.analyses.select.bounds import exponential_shortfall, gaussian_shortfall
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.statistic import Statistic

P = TypeVar("P")


@dataclass(frozen=True)
class Chooser:
    """Spends `rho` on each choice among `candidates`, whose scores span at most `sensitivity` for any patient."""

    sums: Sums
    candidates: int
    sensitivity: float
    rho: float

    @property
    def mechanism(self) -> Literal["exponential", "gaussian"]:
        return "exponential" if self.sums.has_selector else "gaussian"

    @property
    def shift(self) -> float:
        """What the statistic must take from every score. That keeps the winner, and halves a Gaussian's norm."""
        return 0.0 if self.sums.has_selector else self.sensitivity / 2

    def choose(self, statistic: Statistic[Any, P], parameters: P) -> int:
        if self.sums.has_selector:
            return self.sums.select(statistic, parameters, self.candidates, bound=self.sensitivity, rho=self.rho)
        noisy = self.sums.gaussian(statistic, parameters, self.candidates, clip=self._norm, rho=self.rho)
        return int(np.argmax(noisy.values))

    def shortfall(self, failure: float) -> float:
        """How far the winner's score may lie below the best, except with probability `failure`."""
        if self.sums.has_selector:
            return exponential_shortfall(self.candidates, math.sqrt(8 * self.rho), self.sensitivity, failure)
        return gaussian_shortfall(self.candidates, self.sums.noise_sd(self._norm, self.rho), failure)

    @property
    def _norm(self) -> float:
        return self.sensitivity / 2 * math.sqrt(self.candidates)
