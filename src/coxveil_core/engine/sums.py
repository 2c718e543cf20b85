"""A driver's view of the federation. Encryption, transport, policy and the ledger all sit below it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec
import numpy as np

from coxveil_core import limits
from coxveil_core.arrays import Floats, Ints, pack, unpack
from coxveil_core.engine.known import Known
from coxveil_core.errors import AnalysisError, NotEvaluableError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.mechanisms import (
    GRID_STEPS,
    MIN_SIGMA,
    Approximate,
    Charged,
    Exact,
    Gaussian,
    Laplace,
    Mechanism,
    RandomizedResponse,
    Selection,
    cost,
)
from coxveil_core.kernel.query import FLAGS, PRIME_BITS, Query, site_capacity_bits
from coxveil_core.kernel.statistic import Scope, Statistic, Step

P = TypeVar("P")
WIDEST = 4
# Each release takes a hair less than its share, so that shares which add up to the job's ρ fit in it after rounding.
_MARGIN = 1 - 1e-9


@dataclass(frozen=True)
class NoisySum:
    """`own` has a row for each site. Every entry carries independent noise of standard deviation `sd`."""

    values: Floats
    own: Floats
    sd: float


@dataclass
class Sums:
    """Each method that takes a statistic is one round. `length` is the length of the statistic's vector."""

    scope: Scope
    ask: Callable[[Query], Floats]
    """Returns the total over all sites. For a selection it returns the winner's index alone."""
    rng: np.random.Generator
    """The driver's own randomness. It is public, and never a source of privacy."""
    rho: float = 0.0
    """The budget of the job, or of this step of it."""
    honest_sites: int = 1
    """The fewest sites that any site's policy trusts to keep their noise secret."""
    has_selector: bool = False
    """Whether the study names a selector and every site's policy accepts it."""
    report: Callable[[str], None] = lambda _text: None
    """Shows the analyst a line of progress."""
    steps: Mapping[str, Step] = field(default_factory=dict)
    """Those of the analysis's needs, which `engine.steps.enter` opens."""
    capacity: int = limits.SLOTS
    """The values that a round of this study can carry on all four primes."""
    fits: Callable[[Query], bool] = lambda _query: True
    """Whether this study's parties can carry a query, as a round of its own."""
    known: Known | None = None
    """In a private plan, what its steps have released about these patients."""
    rounds: int = 0
    spent: float = 0.0

    @property
    def rho_left(self) -> float:
        return max(0.0, self.rho - self.spent)

    def exact(
        self,
        statistic: Statistic[Any, P],
        parameters: P,
        length: int,
        *,
        bounds: Floats | float = 2.0**40,
        width: int = 2,
        sigma: float = 0.0,
    ) -> Floats:
        """An unprotected sum, with N(0, sigma²) added in total.

        `bounds` is the most that any site's entry is expected to reach. A site rounds to about bounds · sites /
        2^(29·width − 2), so the default keeps whole numbers whole. If a site is out of range, one more round asks
        again at the same resolution with four primes. Raises `NotEvaluableError` if that fails too, or if a
        site's vector is not finite.
        """
        sites = len(self.scope.sites)
        ceilings = np.frexp(np.clip(np.broadcast_to(bounds, length), 1e-250, 1e250))[1]
        exponents = (ceilings - site_capacity_bits(width, sites)).astype("<i2")
        for primes in sorted({width, WIDEST}):
            mechanism = Exact(primes, sigma / math.sqrt(sites))
            total = self._round(statistic, parameters, length, mechanism, exponents=exponents.tobytes())
            out_of_range, not_finite = total[-FLAGS:]
            if not_finite:
                break
            if not out_of_range:
                return np.asarray(np.ldexp(total[:-FLAGS], exponents))
        raise NotEvaluableError("A site's statistic is too large or not finite. Rescale the covariates.")

    def counts(self, statistic: Statistic[Any, P], parameters: P, length: int) -> Ints:
        """An unprotected sum of whole numbers, on a single prime where they fit."""
        most = 2.0 ** site_capacity_bits(1, len(self.scope.sites)) - 1
        return self.exact(statistic, parameters, length, bounds=most, width=1).astype(np.int64)

    def approximate(self, statistic: Statistic[Any, P], parameters: P, length: int, *, sigma: float = 0.0) -> Floats:
        """An unprotected sum under CKKS, with N(0, sigma²) added in total. Raises `NotEvaluableError`."""
        total = self._round(statistic, parameters, length, Approximate(sigma / math.sqrt(len(self.scope.sites))))
        if total[-FLAGS:].sum() > 0.5:
            raise NotEvaluableError("A site's statistic is too large or not finite at these parameters.")
        return total[:-FLAGS]

    def noise_sd(self, clip: float, rho: float) -> float:
        """The noise on each entry of a Gaussian release, counting all sites' noise and not only the honest ones'."""
        return clip * self._sigma(rho) / GRID_STEPS * math.sqrt(len(self.scope.sites))

    def gaussian(
        self, statistic: Statistic[Any, P], parameters: P, length: int, *, clip: float, rho: float, own: int = 0
    ) -> NoisySum:
        """Spend `rho` on the sum of patients' vectors clipped to norm `clip`. The last `own` entries stay per site."""
        mechanism = Gaussian(float(clip), self._sigma(rho))
        total = self._round(statistic, parameters, length, mechanism, own=own)[:-FLAGS] * (clip / GRID_STEPS)
        shared = length - own
        return NoisySum(total[:shared], total[shared:].reshape(len(self.scope.sites), own), self.noise_sd(clip, rho))

    def laplace(self, statistic: Statistic[Any, P], parameters: P, length: int, *, bound: int, rho: float) -> NoisySum:
        """Spend `rho` on a √(2ρ)-DP sum of whole-number vectors whose L1 norm is at most `bound`."""
        mechanism = Laplace(bound, math.sqrt(2 * rho * _MARGIN), self.honest_sites)
        total = self._round(statistic, parameters, length, mechanism)[:-FLAGS]
        decay, sites = mechanism.epsilon / bound, len(self.scope.sites)
        variance = 2 * math.exp(-decay) / math.expm1(-decay) ** 2 * sites / self.honest_sites
        return NoisySum(total, np.empty((sites, 0)), math.sqrt(variance))

    def select(self, statistic: Statistic[Any, P], parameters: P, length: int, *, bound: float, rho: float) -> int:
        """Spend `rho` on the exponential mechanism at ε = √(8ρ), over per-patient scores in [0, bound]."""
        mechanism = Selection(float(bound), math.sqrt(8 * rho * _MARGIN))
        return int(self._round(statistic, parameters, length, mechanism)[0])

    def randomized(
        self, statistic: Statistic[Any, P], parameters: P, length: int, *, epsilon: float
    ) -> tuple[Floats, int]:
        """The randomized yeses to each question, at `epsilon` per answer, and the exact number of patients asked."""
        total = self._round(statistic, parameters, length, RandomizedResponse(float(epsilon)))
        return total[:length], int(total[length])

    def _sigma(self, rho: float) -> float:
        if not rho > 0:
            raise AnalysisError("The job's privacy budget is used up.")
        return max(MIN_SIGMA, GRID_STEPS / math.sqrt(2 * self.honest_sites * rho * _MARGIN))

    def _round(
        self,
        statistic: Statistic[Any, P],
        parameters: P,
        length: int,
        mechanism: Mechanism,
        *,
        own: int = 0,
        exponents: bytes = b"",
    ) -> Floats:
        query = Query(statistic.name, pack(parameters), int(length), mechanism, int(own), exponents)
        if query.slots(len(self.scope.sites)) > limits.SLOTS:
            raise AnalysisError(f"A round may carry {limits.SLOTS:,} values, and this one needs more. Ask for less.")
        try:
            query = unpack(pack(query), Query)
        except msgspec.DecodeError as error:
            raise AnalysisError(f"No site would accept this round: {error}. Use less extreme settings.") from error
        return self.send(query)

    def send(self, query: Query) -> Floats:
        """Count a round and its cost, whether this driver asks it or one that it called."""
        if isinstance(query.mechanism, Charged):
            spent = zcdp.add(self.spent, cost(query.mechanism, self.honest_sites))
            if spent > self.rho:
                raise AnalysisError("The analysis asked for more privacy budget than its job holds.")
            self.spent = spent
        self.rounds += 1
        return self.ask(query)


class Widening:
    """Exact sums for a search. An overflow costs a round and tends to recur, so after one it uses every prime."""

    def __init__(self, sums: Sums) -> None:
        self._sums, self._overflowed = sums, False

    def __call__(self, statistic: Statistic[Any, P], parameters: P, bounds: Floats, width: int) -> Floats:
        if self._overflowed:
            bounds, width = bounds * 2.0 ** (PRIME_BITS * (WIDEST - width)), WIDEST
        before = self._sums.rounds
        try:
            return self._sums.exact(statistic, parameters, len(bounds), bounds=bounds, width=width)
        finally:
            self._overflowed |= self._sums.rounds > before + 1
