"""Runs a plan's steps in lockstep, each as soon as those that it uses are done."""

from dataclasses import replace
from functools import partial
from typing import Any

import msgspec

from coxveil_core.analyses.plan.options import PlanOptions
from coxveil_core.analyses.plan.result import PlanResult, StepResult
from coxveil_core.analyses.plan.steps import Planned, lay_out
from coxveil_core.analyses.plan.survey import Survey
from coxveil_core.arrays import Floats
from coxveil_core.engine.analysis import encode_result
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError, InputError, JobError
from coxveil_core.kernel.allotment import decliners
from coxveil_core.kernel.query import Query


class _EndedError(BaseException):
    """Ends a step whatever its driver catches, since the sites would refuse the whole job if it asked again."""


def drive(sums: Sums, plan: PlanOptions, *, private: bool) -> PlanResult:
    planned = lay_out(sums.scope, plan, private=private)
    return _Running(sums, planned, Survey(planned) if private else None).finish()


class _Running:
    def __init__(self, sums: Sums, planned: dict[str, Planned], survey: Survey | None) -> None:
        self._sums, self._planned, self._survey = sums, planned, survey
        self._started: dict[str, Sums] = {}
        self._results: dict[str, Any] = {}
        self._errors: dict[str, str] = {}

    def finish(self) -> PlanResult:
        names = list(self._planned)
        after = [[names.index(name) for name in step.after] for step in self._planned.values()]

        def held(index: int) -> bool:
            ended = {*self._results, *self._errors}
            return self._survey is not None and self._survey.holds(names[index], self._sums.rounds, ended)

        try:
            together(self._sums, [partial(self._run, name) for name in names], after=after, held=held)
        except JobError as error:
            if not self._results:
                raise
            # The finished steps are paid for, so they outlive a refusal or a deadline that stops the others.
            self._errors = {name: str(error) for name in names if name not in self._results} | self._errors
        if not self._sums.rounds:
            raise AnalysisError(" ".join(f"The step {name} failed. {cause}" for name, cause in self._errors.items()))
        return PlanResult({name: self._summary(name) for name in names})

    def _run(self, name: str, branch: Sums) -> None:
        step = self._planned[name]
        try:
            for lacking in (earlier for earlier in step.after if earlier not in self._results):
                raise AnalysisError(f"It uses the step {lacking}, which failed.")
            numbers = [x for source in step.sources.values() for x in source.offer.numbers(self._results[source.step])]
            options = step.node.step.options
            if step.analysis.sequel and step.follows:
                earlier = self._planned[step.follows].node.step.options
                options = step.analysis.sequel.complete(options, earlier, self._results[step.follows])
            self._results[name] = step.analysis.drive(self._enter(name, branch, numbers), options)
        except (AnalysisError, InputError, _EndedError) as error:
            self._errors[name] = str(error)
        except (ArithmeticError, ValueError, LookupError) as error:
            self._errors[name] = f"The analysis crashed: {error!r}."
        self._report()

    def _enter(self, name: str, branch: Sums, numbers: list[float]) -> Sums:
        entered = enter(branch, name, rho=self._rho(name), numbers=numbers)
        most = self._planned[name].node.whole_needs().rounds

        def ask(query: Query) -> Floats:
            if entered.rounds >= most:
                raise _EndedError(f"The analysis did not finish within its {most} rounds.")
            if not entered.fits(query):
                raise _EndedError("One of its rounds is too large for this study. Use fewer terms, groups or strata.")
            self._report()
            total = entered.send(query)
            if who := decliners(query, total, entered.scope.sites):
                raise _EndedError(
                    f"{who} refused this step on its rows. Its policy does not allow so small a cohort or group, or a "
                    "group that it alone holds. Widen the cohort, merge levels, or use --epsilon."
                )
            return total

        self._started[name] = entered
        known = self._survey.known[name] if self._survey else None
        return replace(entered, ask=ask, report=lambda _text: None, known=known)

    def _rho(self, name: str) -> float:
        return self._sums.rho * (self._planned[name].node.step.share or 0.0)

    def _report(self) -> None:
        running = [name for name in self._started if name not in self._results and name not in self._errors]
        parts = [f"{len(self._results)} of {len(self._planned)} steps done"]
        for label, names in (("Failed", list(self._errors)), ("Running", running)):
            parts += [f"{label}: {', '.join(names)}"] * bool(names)
        if self._sums.rounds or len(self._started) + len(self._errors) >= sum(
            not s.after for s in self._planned.values()
        ):
            self._sums.report(". ".join(parts))

    def _summary(self, name: str) -> StepResult:
        used = self._started.get(name)
        return StepResult(
            result=msgspec.json.decode(encode_result(self._results[name])) if name in self._results else None,
            error=self._errors.get(name, ""),
            rounds=used.rounds if used else 0,
            rho=self._rho(name),
            rho_spent=used.spent if used else 0.0,
        )
