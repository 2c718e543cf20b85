"""An analysis without encryption, on tables that the caller holds: the same statistic, noise and driver."""

import math
from collections.abc import Callable, Mapping
from typing import Any, Generic

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.analysis import Analysis, Result
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.job import JobResponder
from coxveil_core.kernel.mechanisms import Charged, Selection, cost
from coxveil_core.kernel.noise import Noise, SecureNoise
from coxveil_core.kernel.query import FLAGS, Query
from coxveil_core.kernel.release import choose_from_sums
from coxveil_core.kernel.statistic import Options, Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.table import Table


class SeededNoise:
    """Repeatable noise of the same laws, for rehearsals and tests. It protects nothing, and no service imports it."""

    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def discrete_gaussian(self, sigma: float, count: int) -> Ints:
        return np.rint(self.gaussian(sigma, count)).astype(np.int64)

    def gaussian(self, sigma: float, count: int) -> Floats:
        return self._rng.normal(0, sigma, count)

    def discrete_laplace(self, scale: float, count: int) -> Ints:
        stop = -np.expm1(-1 / scale)
        return self._rng.geometric(stop, count) - self._rng.geometric(stop, count)

    def softmax(self, scores: Ints, scale: float) -> int:
        return int(np.argmax(scores / scale + self._rng.gumbel(size=len(scores))))

    def below(self, bound: int) -> int:
        return int(self._rng.integers(bound))

    def words(self, count: int) -> Ints:
        return self._rng.integers(2**62, size=count)


class Rehearsal(Generic[Options, Result]):
    """Prepares each site's table once, to be run any number of times. Its replicates are always the same."""

    def __init__(
        self,
        analysis: Analysis[Options, Any, Result],
        options: Options,
        dictionary: Dictionary,
        tables: Mapping[str, Table],
    ) -> None:
        self._analysis, self._options = analysis, options
        self._scope = Scope(dictionary, tuple(tables))
        root = Node.root(analysis, options, self._scope)
        self._needs = root.whole_needs()
        self.columns = self._needs.columns
        self.bounded_alone = True
        """Whether every release so far keeps a bound for a site whose fellows all reveal their noise."""
        self._responders = [
            JobResponder(root, site, table, site.to_bytes(4, "big")) for site, table in enumerate(tables.values())
        ]

    def run(
        self,
        *,
        rho: float = 0.0,
        honest_sites: int | None = None,
        selector: bool = False,
        seed: int | None = None,
        report: Callable[[str], None] = lambda _text: None,
    ) -> tuple[Result, Sums]:
        """The result, and the `Sums` that counted its rounds and spending. By default all sites are honest."""
        noise: Noise = SecureNoise() if seed is None else SeededNoise(seed)

        def ask(query: Query) -> Floats:
            if sums.rounds > self._needs.rounds:
                raise AnalysisError(f"The analysis needs more than the {self._needs.rounds} rounds that it planned.")
            if isinstance(query.mechanism, Charged) and not math.isfinite(cost(query.mechanism, 1)):
                self.bounded_alone = False
            total = np.sum([responder.answer(query, noise) for responder in self._responders], axis=0)
            if isinstance(query.mechanism, Selection):
                return np.array([choose_from_sums(total[:-FLAGS], query.mechanism, noise)], dtype=np.float64)
            return np.asarray(total, dtype=np.float64)

        rng = np.random.default_rng(None if seed is None else [seed, 1])
        sums = Sums(self._scope, ask, rng, rho, honest_sites or len(self._responders), selector, report)
        sums.steps = self._needs.steps
        return self._analysis.drive(sums, self._options), sums
