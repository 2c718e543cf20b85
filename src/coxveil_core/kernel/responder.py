"""A site's half of the one operation: from a query to the vector that it encrypts."""

from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

import msgspec
import numpy as np

from coxveil_core import limits
from coxveil_core.arrays import Floats, unpack
from coxveil_core.errors import RefusalError
from coxveil_core.kernel.cores import computing
from coxveil_core.kernel.mechanisms import Approximate, Composition, Exact, Protected, RandomizedResponse
from coxveil_core.kernel.noise import Noise
from coxveil_core.kernel.patients import blocks
from coxveil_core.kernel.promised_noise import NoisyNeeds
from coxveil_core.kernel.query import APPROXIMATE_RANGE, FLAGS, Answer, Query, site_capacity_bits
from coxveil_core.kernel.release import Placement, randomize, release
from coxveil_core.kernel.statistic import Scope, SiteHalf, Statistic
from coxveil_core.study.table import Census, Table

_BLOCK_VALUES = 2**23
_LARGE_ROWS = 4096
"""With more, BLAS starts threads of its own, and the sites of one process would fight over the cores."""
_UNPREPARED = object()


class Responder:
    """One job at one site. In a private job, whether it raises depends on the query and never on the rows."""

    def __init__(
        self,
        analysis: SiteHalf[Any, Any],
        options: object,
        scope: Scope,
        site: int,
        table: Table,
        noiseless: Counter[str] | None = None,
    ) -> None:
        """`noiseless` counts the step's rounds without promised noise, over all the responders that serve it."""
        self._analysis, self._options, self._scope, self._site = analysis, options, scope, site
        self._needs, self._noiseless = (
            analysis.needs(scope, options),
            Counter[str]() if noiseless is None else noiseless,
        )
        table = table.only(self._needs.columns)
        self._nobody = self._prepare(table.take(slice(0))) if analysis.private else None
        self._large = table.rows > _LARGE_ROWS
        with self._core():
            if analysis.private:
                self._blocks = [(block, self._prepare_quietly(block)) for block in blocks(table)]
            else:
                self._data = self._prepare(table)

    def census(self) -> Census:
        assert self._analysis.census is not None, "an unprotected analysis must have a census"
        return self._analysis.census(self._data)

    def answer(self, query: Query, noise: Noise) -> Answer:
        with self._core():
            return self._answer(query, noise)

    def _core(self) -> AbstractContextManager[None]:
        return computing(small_products=self._analysis.private) if self._large else nullcontext()

    def _answer(self, query: Query, noise: Noise) -> Answer:
        mechanism, sites = query.mechanism, len(self._scope.sites)
        private = self._analysis.private
        if (
            isinstance(mechanism, Composition)
            or isinstance(mechanism, Protected) != private
            or (query.own and not private)
        ):
            raise RefusalError("mechanism", "The round's mechanism does not match the job's mode.")
        if query.slots(sites) > limits.SLOTS:
            raise RefusalError("limit", f"A round may carry at most {limits.SLOTS:,} values.")
        if isinstance(mechanism, Protected):
            placement = Placement(query.length - query.own, query.own, self._site, sites)
            return np.pad(release(self.patient_vectors(query), mechanism, placement, noise), (0, FLAGS))
        statistic, parameters = self._resolve(query, per_patient=isinstance(mechanism, RandomizedResponse))
        if isinstance(mechanism, Exact | Approximate) and not mechanism.sigma:
            self._allow_noiseless(statistic.name)
        values = self._checked(statistic, self._data, parameters, query.length)
        if isinstance(mechanism, RandomizedResponse):
            return np.pad(randomize([values], mechanism, query.length, noise), (0, FLAGS - 1))
        return _flagged(values, query, mechanism, sites, noise)

    def _allow_noiseless(self, statistic: str) -> None:
        if isinstance(self._needs, NoisyNeeds):
            self._noiseless[statistic] += 1
            if self._noiseless[statistic] > self._needs.noiseless.get(statistic, 0):
                raise RefusalError("mechanism", "The round has less noise than its job names.")

    def patient_vectors(self, query: Query) -> Iterator[Floats]:
        """Refuses from the query alone, before any row is read, and after that cannot fail."""
        if query.length > limits.PATIENT_SLOTS:
            raise RefusalError("limit", f"A private round may carry at most {limits.PATIENT_SLOTS:,} values a patient.")
        statistic, parameters = self._resolve(query, per_patient=True)
        self._checked(statistic, self._nobody, parameters, query.length)
        return (
            vectors
            for block, data in self._blocks
            for vectors in self._surviving(statistic, parameters, query.length, block, data)
        )

    def _surviving(
        self, statistic: Statistic[Any, Any], parameters: object, length: int, block: Table, data: object
    ) -> Iterator[Floats]:
        """Halves a block that is too large or fails, so a failing patient counts as zero and takes nobody along."""
        vectors = None
        if data is not _UNPREPARED and block.patients * length <= _BLOCK_VALUES:
            with suppress(RefusalError):
                vectors = self._checked(statistic, data, parameters, length)
        if vectors is not None and len(vectors) <= block.patients:
            yield vectors
        elif block.patients > 1:
            for half in block.blocks((block.patients + 1) // 2):
                yield from self._surviving(statistic, parameters, length, half, self._prepare_quietly(half))

    def _prepare(self, table: Table) -> object:
        with np.errstate(all="ignore"):
            return self._analysis.prepare(table, self._scope, self._options, self._site)

    def _prepare_quietly(self, block: Table) -> object:
        try:
            return self._prepare(block)
        except Exception:
            return _UNPREPARED

    def _resolve(self, query: Query, *, per_patient: bool) -> tuple[Statistic[Any, Any], object]:
        for statistic in self._analysis.statistics:
            if statistic.name == query.statistic and statistic.per_patient == per_patient:
                try:
                    return statistic, unpack(query.parameters, statistic.parameters)
                except msgspec.DecodeError as error:
                    raise RefusalError("parameters", f"The round's parameters are malformed: {error}") from error
        raise RefusalError("statistic", f"This job has no statistic {query.statistic!r} for the round's mechanism.")

    @staticmethod
    def _checked(statistic: Statistic[Any, Any], data: object, parameters: object, length: int) -> Floats:
        # The text of an exception could quote a value, so it is left out of the refusal.
        unfit = RefusalError("parameters", f"The round's parameters do not fit the statistic {statistic.name!r}.")
        try:
            with np.errstate(all="ignore"):
                values = np.asarray(statistic.compute(data, parameters), dtype=np.float64)
        except Exception as error:
            raise unfit from error
        if values.ndim != 1 + statistic.per_patient or values.shape[-1] != length:
            raise unfit
        return values


def _flagged(values: Floats, query: Query, mechanism: Exact | Approximate, sites: int, noise: Noise) -> Floats:
    """Put the values on the grid, and append the flags.

    A site that raises a flag answers NaN, which is encrypted as random values: zeros would open the sum over the
    other sites.
    """
    if mechanism.sigma:
        values = values + noise.gaussian(mechanism.sigma, len(values))
    finite = bool(np.isfinite(values).all())
    if isinstance(mechanism, Exact):
        with np.errstate(all="ignore"):
            values = np.rint(np.ldexp(values, -query.grid))
        in_range = bool((np.abs(values) < 2.0 ** site_capacity_bits(mechanism.width, sites)).all())
    else:
        in_range = bool((np.abs(values) < APPROXIMATE_RANGE).all())
    if not in_range:
        values = np.full(len(values), np.nan)
    return np.append(values, [finite and not in_range, not finite])
