"""Private Cox fits repeated in the clear, to see what each ε would buy before spending any."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from msgspec import structs

from coxveil.api.arguments import options_from, several
from coxveil.api.base import Analyses
from coxveil.api.local import HonestSites, PathLike, count_honest
from coxveil.results.rehearsal import Rehearsed, RehearsedFit
from coxveil.simulate import Scenario, simulate
from coxveil_core.analyses.cox.analysis import COX
from coxveil_core.analyses.cox.options import CoxOptions, Ties
from coxveil_core.analyses.cox.result import CoxResult
from coxveil_core.analyses.outcome import Privacy
from coxveil_core.analyses.private_cox.analysis import PRIVATE_COX
from coxveil_core.analyses.private_cox.result import PrivateCoxResult
from coxveil_core.analyses.rehearsal import Rehearsal
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.privacy import zcdp
from coxveil_core.study.study import Study
from coxveil_core.study.table import Table

MOST_REPEATS = 10_000
Tables = Mapping[str, Table]


class RehearsalAnalyses(Analyses):
    def rehearse(
        self,
        formula: str,
        epsilon: float | Iterable[float],
        *,
        repeat: int = 25,
        delta: float = zcdp.DEFAULT_DELTA,
        where: str | None = None,
        pooled: bool = False,
        ties: Ties = "efron",
        level: float = 0.95,
        seed: int | None = None,
    ) -> Rehearsed:
        """Repeat the private fit on local rows at each `epsilon`, and compare it with the exact fit.

        It spends nothing and protects nothing. Without a `seed` the noise comes from the sites' own sampler.
        """
        if self.study is None:
            raise InputError("A rehearsal needs a study file, for its public ranges. Give one with --study.")
        options = options_from(
            CoxOptions, "rehearse", formula=formula, where=where, pooled=pooled, ties=ties, level=level
        )
        runs, cohort = _Runs.of(options, epsilon, repeat, delta, seed), self._cohort()
        return runs.on(cohort.study, [cohort.tables], cohort.honest_sites, None, self.progress)


def rehearse_synthetic(
    formula: str,
    study: PathLike | Study,
    scenario: Scenario,
    epsilon: float | Iterable[float],
    *,
    repeat: int = 25,
    delta: float = zcdp.DEFAULT_DELTA,
    honest_sites: HonestSites = None,
    where: str | None = None,
    pooled: bool = False,
    ties: Ties = "efron",
    level: float = 0.95,
    seed: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Rehearsed:
    """Like `Federation.rehearse`, but with no rows: every repeat draws a new cohort from the `scenario`."""
    if not isinstance(study, Study):
        from coxveil_core.study.loading import load_study

        study = load_study(Path(study))
    options = options_from(CoxOptions, "rehearse", formula=formula, where=where, pooled=pooled, ties=ties, level=level)
    runs = _Runs.of(options, epsilon, repeat, delta, seed)
    cohorts = (simulate(study.columns, formula, scenario, runs.seed_for(0, number)) for number in range(repeat))
    return runs.on(study, cohorts, count_honest(honest_sites, scenario.sites), scenario, progress)


@dataclass(frozen=True)
class _Runs:
    options: CoxOptions
    epsilons: list[float]
    repeat: int
    delta: float
    seed: int | None

    @classmethod
    def of(
        cls, options: CoxOptions, epsilon: float | Iterable[float], repeat: int, delta: float, seed: int | None
    ) -> "_Runs":
        epsilons = several(epsilon) or []
        if not epsilons or not all(isinstance(value, int | float | np.number) for value in epsilons):
            raise InputError("Give ε as one or more numbers, such as 1 and 4.")
        for value in epsilons:
            zcdp.require_epsilon(value)
        zcdp.require_delta(delta)
        if not isinstance(repeat, int) or not 1 <= repeat <= MOST_REPEATS:
            raise InputError(f"The number of repeats must be from 1 to {MOST_REPEATS:,}, not {repeat}.")
        if seed is not None and (not isinstance(seed, int) or seed < 0):
            raise InputError(f"The seed must be a whole number from 0 up, not {seed}.")
        return cls(options, sorted(set(map(float, epsilons))), repeat, delta, seed)

    def seed_for(self, stream: int, number: int) -> int | None:
        return None if self.seed is None else int(np.random.default_rng([self.seed, stream, number]).integers(2**63))

    def on(
        self,
        study: Study,
        cohorts: Iterable[Tables],
        honest_sites: int,
        scenario: Scenario | None,
        progress: Callable[[str], None] | None,
    ) -> Rehearsed:
        fits: list[RehearsedFit] = []
        for done, (rehearsal, tables, exact) in enumerate(self._prepared(study, cohorts, scenario is None), start=1):
            for epsilon in self.epsilons:
                rho = zcdp.rho_of(epsilon, self.delta)
                result, sums = rehearsal.run(rho=rho, honest_sites=honest_sites, seed=self.seed_for(1, done))
                stated, alone = (zcdp.stated_epsilon(value, self.delta) for value in (rho, rho * honest_sites))
                privacy = Privacy(stated, self.delta, rho, sums.spent, honest_sites, alone)
                fits.append(RehearsedFit(epsilon, result, sums.rounds, privacy, tuple(tables), exact))
            if progress is not None and done * 5 // self.repeat > (done - 1) * 5 // self.repeat:
                progress(f"Rehearsed {done} of {self.repeat}")
        return Rehearsed(study.name, self.options, sorted(fits, key=lambda fit: fit.epsilon), scenario)

    def _prepared(
        self, study: Study, cohorts: Iterable[Tables], reuse: bool
    ) -> Iterator[tuple[Rehearsal[CoxOptions, PrivateCoxResult], Tables, CoxResult | None]]:
        for tables in cohorts:
            rehearsal = Rehearsal(PRIVATE_COX, self.options, study.columns, tables)
            yield from [(rehearsal, tables, self._exact(study, tables))] * (self.repeat if reuse else 1)

    def _exact(self, study: Study, tables: Tables) -> CoxResult | None:
        """None if there is no exact fit, as with no events. A private fit gives an answer all the same."""
        if self.options.pooled:  # as one site, so that times need not lie on the study's grid
            parts = list(tables.values())
            columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in parts[0].columns}
            tables = {"all": Table(columns, sum(part.rows for part in parts))}
        options = structs.replace(self.options, pooled=False)
        try:
            return Rehearsal(COX, options, study.columns, tables).run()[0]
        except AnalysisError:
            return None
