"""The steps that come before the analysis itself, and the draws that complete its rows."""

import numpy as np

from coxveil_core.analyses.imputation import exposure
from coxveil_core.analyses.imputation.chain import Incomplete
from coxveil_core.analyses.imputation.inventory import CHAINS_STEP, CONSENT_STEP
from coxveil_core.analyses.imputation.sampler import MOST_CYCLES
from coxveil_core.analyses.imputation.statistics import CONSENT, MODELS, MOMENTS, SURVEY, SeededRows
from coxveil_core.analyses.imputation.variables import Equations
from coxveil_core.arrays import Floats
from coxveil_core.kernel.statistic import Draws, Needs, Scope, SiteHalf, Step
from coxveil_core.study.table import Census, Table

_SEED, _SOLE = ".seed", ".sole"
_SEED_ROWS = 4


def imputing_steps(equations: Equations, imputations: int) -> dict[str, Step]:
    def seeds(table: Table, _numbers: Floats, seed: int, _site: int) -> dict[str, Floats]:
        return {_SEED: np.random.default_rng(seed).integers(2**53, size=table.rows).astype(np.float64)}

    def sole(table: Table, numbers: Floats, _seed: int, site: int) -> dict[str, Floats]:
        """`numbers` mark the groups that one site alone fills."""
        fills = (exposure.held(Incomplete(equations, table, site)) & (numbers > 0.5)).any()
        return {_SOLE: np.full(table.rows, float(fills))}

    chains = Draws(frozenset(), 0, seeds, frozenset({_SEED}), times=imputations)
    consent = Draws(equations.columns, exposure.count_groups(equations), sole, frozenset({_SOLE}))
    return {CHAINS_STEP: Step(_CHAINS, equations, draws=chains), CONSENT_STEP: Step(_CONSENT, equations, draws=consent)}


def completion(equations: Equations, imputations: int) -> Draws:
    def complete(table: Table, numbers: Floats, seed: int, site: int) -> dict[str, Floats]:
        return Incomplete(equations, table, site).completed(numbers, seed)

    return Draws(equations.columns, equations.layout.length, complete, times=imputations)


def _seeded(table: Table, _scope: Scope, equations: Equations, site: int) -> SeededRows:
    seed = int.from_bytes(table.columns[_SEED][:_SEED_ROWS].tobytes(), "big")
    return SeededRows(Incomplete(equations, table, site), seed)


_CHAINS = SiteHalf(
    name="imputation",
    private=False,
    options=Equations,
    # Any round may be asked for twice, the second time with more room.
    needs=lambda _scope, equations: Needs(equations.columns | {_SEED}, 2 * (MOST_CYCLES + 1)),
    prepare=_seeded,
    statistics=(SURVEY, MOMENTS, MODELS),
    census=lambda site: exposure.census(site.rows),
)
_CONSENT = SiteHalf[Equations, Census](
    name="consent",
    private=False,
    options=Equations,
    needs=lambda _scope, _equations: Needs(frozenset({_SOLE}), 1),
    prepare=lambda table, *_: Census(table.patients, table.patients, bool(table.columns[_SOLE].any())),
    statistics=(CONSENT,),
    census=lambda census: census,
)
