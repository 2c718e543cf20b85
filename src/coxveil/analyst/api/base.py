"""What every analysis's method builds on: running one job, or rehearsing it, and wrapping its outcome."""

import warnings
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from coxveil.analyst.api.local import LocalRows, LocalSites
from coxveil.analyst.arguments import checked, require_callback
from coxveil.analyst.command import Arguments, Columns, Command, OrRehearsed, R, Request, Spending
from coxveil.analyst.interrupts import termination_as_interrupt
from coxveil.analyst.rehearsing import Repeats
from coxveil.analyst.rosters import RosterChoice
from coxveil.analyst.views.base import AnalysisWarning
from coxveil_core.errors import CoxveilError, InputError
from coxveil_core.study.study import Study

if TYPE_CHECKING:
    from coxveil.analyst.client import Analyst

DEFAULT_DEADLINE = 600.0


class Analyses:
    deadline: float = DEFAULT_DEADLINE
    """The seconds that each job may take before it fails."""
    roster: Sequence[str] | None = None
    """The sites on which private jobs run. By default, all of the study's."""
    min_roster: int | None = None
    """Let private jobs go without the sites that are offline or would refuse, while this many remain."""
    progress: Callable[[str], None] | None = None
    """Called with each line of progress."""
    on_send: Callable[[str], None] | None = None
    """Called with each job's id, just before the job is sent."""
    on_submit: Callable[[str], None] | None = None
    """Called with each job's id, as soon as the aggregator has accepted the job."""

    def __init__(self, sites: "LocalSites | Analyst") -> None:
        self._sites, self._closed = sites, False

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            self._sites.close()

    @property
    def is_local(self) -> bool:
        return isinstance(self._sites, LocalSites)

    @property
    def study(self) -> Study | None:
        """None if the columns are inferred from local rows."""
        return self._sites.study

    def _cohort(self, formula: str | None = None) -> LocalRows:
        """The rows in the clear, for a rehearsal or a reference fit. It starts no service."""
        self._require_usable()
        if not isinstance(self._sites, LocalSites):
            raise InputError("This needs rows that you hold yourself. Use --local, or Federation.local in Python.")
        return self._sites.cohort(formula)

    def _rehearsal_rows(self) -> LocalRows:
        rows = self._cohort()
        return rows.only(self._roster_choice().among(tuple(rows.tables)))

    def _roster_choice(self) -> RosterChoice:
        return RosterChoice.of(self.roster, self.min_roster)

    def _analyst(self, formula: str | None = None) -> "Analyst":
        self._require_usable()
        return self._sites.analyst(formula) if isinstance(self._sites, LocalSites) else self._sites

    def _require_usable(self) -> None:
        if self._closed:
            raise InputError("This federation is closed. Open another with Federation.local or Federation.connect.")
        for name in ("progress", "on_send", "on_submit"):
            require_callback(name, getattr(self, name))

    def _columns(self, formula: str | None) -> Columns:
        return lambda: (self.study or self._cohort(formula).study).columns

    def _run(self, command: Command[R], given: Arguments, repeats_kind: type[Repeats] = Repeats) -> R | OrRehearsed:
        """What a method does. `given` is its `locals()`."""
        values, spending = command.read({name: given[name] for name in command.parameters})
        formula = values.get("formula")  # where there is no study, it tells the time and the event from other columns
        request = self._request(command, values, spending)
        if spending.rehearse is None:
            return self._job(command.result, request, formula)
        cohort = self._rehearsal_rows()
        repeats = repeats_kind(
            command, values, [spending], spending.rehearse, cohort.study, cohort.honest_sites, progress=self.progress
        )
        return repeats.on([cohort.tables])

    def _request(self, command: Command[R], values: Arguments, spending: Spending) -> Request:
        request = command.request(values, spending, self._columns(values.get("formula")))
        if self.study is None and (request.rho is not None or spending.rehearse is not None):
            raise InputError(
                "A private analysis needs a study file, because ranges and levels inferred from the rows would "
                "reveal them. Give one with --study; `coxveil study draft` proposes one to edit."
            )
        return request

    def _job(self, kind: type[R], request: Request, formula: str | None) -> R:
        """Run one job, and cancel it if the process is interrupted or terminated."""
        deadline, analyst = checked("deadline", self.deadline, float), self._analyst(formula)
        sites = self._roster_choice().settle(analyst, request, deadline, self.progress or (lambda _: None))
        with termination_as_interrupt():
            job = analyst.submit(
                request.analysis.name,
                request.options,
                delta=request.delta,
                rho=request.rho,
                deadline=deadline,
                progress=self.progress,
                on_send=self.on_send,
                sites=sites,
            )
            try:
                if self.on_submit is not None:
                    self.on_submit(job)
                result = kind(analyst.follow(job, self.progress))
            except KeyboardInterrupt:
                self._cancel(analyst, job)
                raise
        for warning in result.warnings:
            warnings.warn(warning, AnalysisWarning, stacklevel=4)
        return result

    def _cancel(self, analyst: "Analyst", job: str) -> None:
        try:
            news = f"Job {job} is {analyst.cancel(job).state}. `coxveil jobs fetch {job}` says what it spent."
        except CoxveilError as error:
            news = f"Job {job} may still run, since its cancellation was not confirmed. {error}"
        if self.progress is not None:
            self.progress(news)
