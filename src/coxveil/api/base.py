"""What every family of analyses builds on: running one job and wrapping its outcome."""

import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from msgspec import Struct

from coxveil.api.local import Cohort, LocalSites
from coxveil.results.base import AnalysisWarning, Result
from coxveil_core.errors import CoxveilError, InputError
from coxveil_core.privacy.zcdp import DEFAULT_DELTA
from coxveil_core.study.study import Study

if TYPE_CHECKING:
    from coxveil.analyst import Analyst

R = TypeVar("R", bound=Result)
DEFAULT_DEADLINE = 600.0


class Analyses:
    deadline: float = DEFAULT_DEADLINE
    """The seconds that each job may take before it fails."""
    progress: Callable[[str], None] | None = None
    """Called with each line of progress."""
    on_submit: Callable[[str], None] | None = None
    """Called with each job's id, as soon as it is submitted."""

    def __init__(self, sites: "LocalSites | Analyst") -> None:
        self._sites = sites

    @property
    def is_local(self) -> bool:
        return isinstance(self._sites, LocalSites)

    @property
    def study(self) -> Study | None:
        """None if the columns are inferred from local rows."""
        return self._sites.study

    def _cohort(self, formula: str | None = None) -> Cohort:
        """The rows in the clear, for a rehearsal or a reference fit. It starts no service."""
        if not isinstance(self._sites, LocalSites):
            raise InputError("This needs rows that you hold yourself. Use --local, or Federation.local in Python.")
        return self._sites.cohort(formula)

    def _analyst(self, formula: str | None = None) -> "Analyst":
        return self._sites.analyst(formula) if isinstance(self._sites, LocalSites) else self._sites

    def _run(
        self,
        kind: type[R],
        analysis: str,
        options: Struct,
        *,
        formula: str | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        rho: float | None = None,
    ) -> R:
        """Run one job, and cancel it on Ctrl-C. `formula` serves to infer the columns where there is no study."""
        private = epsilon is not None or rho is not None
        if delta is not None and not private:
            raise InputError("δ has no meaning without ε. Give epsilon too for a private result, or leave delta out.")
        if private and self.study is None:
            raise InputError(
                "A private analysis needs a study file, because ranges and levels inferred from the rows would "
                "reveal them. Give one with --study; `coxveil study draft` proposes one to edit."
            )
        analyst = self._analyst(formula)
        delta = DEFAULT_DELTA if delta is None else delta
        job = analyst.submit(analysis, options, epsilon=epsilon, delta=delta, rho=rho, deadline=self.deadline)
        try:
            if self.on_submit is not None:
                self.on_submit(job)
            result = kind(analyst.follow(job, self.progress))
        except KeyboardInterrupt:
            self._cancel(analyst, job)
            raise
        for warning in result.warnings:
            warnings.warn(warning, AnalysisWarning, stacklevel=3)
        return result

    def _cancel(self, analyst: "Analyst", job: str) -> None:
        try:
            news = f"Job {job} is {analyst.cancel(job).state}."
        except CoxveilError as error:
            news = f"Job {job} could not be cancelled, and may still run. {error}"
        if self.progress is not None:
            self.progress(news)
