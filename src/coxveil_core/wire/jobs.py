"""Reading a signed job the same way at every party."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from coxveil_core import limits
from coxveil_core.analyses import registry
from coxveil_core.crypto.scheme import SchemeName
from coxveil_core.engine.analysis import AnyAnalysis
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.kernel.query import LOCKSTEP
from coxveil_core.kernel.statistic import Needs, Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.study import Study
from coxveil_core.wire.capacity import ASK_FOR_LESS, capacity
from coxveil_core.wire.messages import Job
from coxveil_core.wire.rosters import narrowed


@dataclass(frozen=True)
class Task:
    """What a job asks for, derived from its options and not from its claims."""

    analysis: AnyAnalysis
    options: Any
    needs: Needs
    """Those of the whole job, steps included."""
    root: Node
    absent: tuple[str, ...] = ()
    """The study's sites that its roster leaves out."""

    @property
    def sites(self) -> tuple[str, ...]:
        return self.root.scope.sites

    @property
    def asked(self) -> dict[str, Node]:
        """What a policy must allow: each of a plan's steps, or else the job, unnamed."""
        return self.root.allotted or {"": self.root}

    @property
    def scheme(self) -> SchemeName:
        return "ckks" if self.needs.approximate else "bfv"


def task_for(analysis: AnyAnalysis, options: object, study: Study, sites: Sequence[str] = ()) -> Task:
    """Raises `InputError` for whatever public facts show that the study cannot do."""
    roster = narrowed(study.roster, sites, private=analysis.private)
    root = Node.root(analysis, options, Scope(study.columns, roster.sites))
    absent = tuple(site for site in study.roster.sites if site not in roster.cards)
    task = Task(analysis, options, root.whole_needs(), root, absent)
    slots, width = task.needs.slots, max(task.needs.width, 2 if analysis.private else 1)
    if slots > (room := capacity(study.roster, width, task.scheme)):
        raise InputError(f"One of the job's rounds would carry {slots:,} values, and {room:,} fit. {ASK_FOR_LESS}")
    return task


def task_of(job: Job, study: Study) -> Task:
    try:
        analysis = registry.find(job.analysis)
        task = task_for(analysis, msgspec.json.decode(job.options, type=analysis.options), study, job.sites)
    except (InputError, msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise RefusalError("job", f"The job is not valid: {error}") from error
    if analysis.private != (job.rho is not None):
        raise RefusalError("job", f"The job's mode does not match the analysis {analysis.name}.")
    if job.rounds > task.needs.rounds:
        raise RefusalError("job", f"The job asks for {job.rounds} rounds, and its analysis needs {task.needs.rounds}.")
    if task.root.children and LOCKSTEP not in job.statistics:
        raise RefusalError("job", "The job was signed by an earlier Coxveil, without steps. Upgrade the analyst's.")
    return task


def require_current(job: Job) -> None:
    now = time.time()
    if now >= job.expires:
        raise RefusalError("expired", "The job's deadline has passed. Submit it again, or check the clocks.")
    if job.issued > now + limits.CLOCK_SKEW_SECONDS:
        raise RefusalError("expired", "The job is dated in the future. Check the clocks.")
    if job.expires - job.issued > limits.JOB_SECONDS + 1:
        raise RefusalError("limit", f"A job's deadline may be at most {limits.JOB_SECONDS:,} seconds away.")
