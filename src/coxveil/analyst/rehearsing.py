"""A private analysis repeated in the clear, to see what an ε would buy before spending any."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from msgspec import structs

from coxveil.analyst.arguments import as_json, every_option
from coxveil.analyst.command import Arguments, Command, Request, Spending, Tables
from coxveil.analyst.simulate import Scenario
from coxveil.analyst.views.loading import rehearsed_of
from coxveil.analyst.views.rehearsal import Rehearsed
from coxveil_core.engine.outcome import Outcome, Privacy, Run
from coxveil_core.engine.rehearsal import Rehearsal
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.kernel import zcdp
from coxveil_core.study.study import Study

MOST_REPEATS = 10_000


@dataclass(frozen=True)
class Repeats:
    """`repeat` runs for each of the `spendings`. Without a `seed` the noise comes from the sites' own sampler."""

    command: Command[Any]
    values: Arguments
    spendings: Sequence[Spending]
    repeat: int
    study: Study
    honest_sites: int
    seed: int | None = None
    progress: Callable[[str], None] | None = None

    def __post_init__(self) -> None:
        if not 1 <= self.repeat <= MOST_REPEATS:
            raise InputError(f"The number of repeats must be from 1 to {MOST_REPEATS:,}, not {self.repeat}.")
        if self.seed is not None and self.seed < 0:
            raise InputError(f"The seed must be a whole number from 0 up, not {self.seed}.")

    def seed_for(self, stream: int, number: int) -> int | None:
        return None if self.seed is None else int(np.random.default_rng([self.seed, stream, number]).integers(2**63))

    def on(self, cohorts: Iterable[Tables], scenario: Scenario | None = None) -> Rehearsed:
        """With a `scenario` there is a cohort for each repeat, and without it one for all."""
        columns = self.study.columns
        requests = [self.command.request(self.values, spending, lambda: columns) for spending in self.spendings]
        runs: list[Run] = []
        references: list[Outcome] = []
        done = 0
        for tables in cohorts:
            rehearsals = [Rehearsal(request.analysis, request.options, columns, tables) for request in requests]
            exact = self._exact(tables)
            place = None if exact is None else len(references)
            references += filter(None, [exact])
            for _ in range(1 if scenario else self.repeat):
                done += 1
                for spending, request, rehearsal in zip(self.spendings, requests, rehearsals, strict=True):
                    outcome = self._outcome(request, rehearsal, tables, self.seed_for(1, done))
                    runs.append(Run(spending.epsilon or 0.0, outcome, place))
                if self.progress is not None and done * 5 // self.repeat > (done - 1) * 5 // self.repeat:
                    self.progress(f"Rehearsed {done} of {self.repeat}")
        runs.sort(key=lambda run: run.epsilon)
        about = {"scenario": as_json(scenario)}
        whole = structs.replace(runs[-1].outcome, result=about, rounds=0, privacy=None)
        return rehearsed_of(structs.replace(whole, runs=tuple(runs), references=tuple(references)))

    def _exact(self, tables: Tables) -> Outcome | None:
        """None if there is no exact result, as with no events. A private analysis gives an answer all the same."""
        if (found := self.command.reference(self.values, tables, lambda: self.study.columns)) is None:
            return None
        request, tables = found
        try:
            rehearsal = Rehearsal(request.analysis, request.options, self.study.columns, tables)
            return self._outcome(request, rehearsal, tables, None)
        except (AnalysisError, InputError):
            return None

    def _outcome(self, request: Request, rehearsal: Rehearsal[Any, Any], tables: Tables, seed: int | None) -> Outcome:
        rho, delta, honest = request.rho, request.delta, self.honest_sites
        # As in an embedded federation, there is a selector for whatever would use one.
        result, sums = rehearsal.run(rho=rho or 0.0, honest_sites=honest, selector=True, seed=seed)
        privacy = None
        if rho is not None:
            alone = zcdp.stated_epsilon(rho * honest, delta) if rehearsal.bounded_alone else None
            privacy = Privacy(zcdp.stated_epsilon(rho, delta), delta, rho, sums.spent, honest, alone)
        return Outcome(
            job="",
            study=self.study.name,
            fingerprint="",
            sites=tuple(tables),
            analysis=request.analysis.name,
            options=every_option(request.options),
            result=as_json(result),
            rounds=sums.rounds,
            privacy=privacy,
            receipts=(),
            finished=time.time(),
            version=version("coxveil"),
            columns={name: one for name, one in self.study.columns.items() if name in rehearsal.columns},
            rehearsed=True,
        )
