"""Reading a signed job the same way at every party."""

import time
from dataclasses import dataclass
from typing import Any

import msgspec

from coxveil_core import limits
from coxveil_core.analyses import registry
from coxveil_core.analyses.analysis import AnyAnalysis, Plan, Scope
from coxveil_core.crypto.scheme import SchemeName
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.study.study import Study
from coxveil_core.wire.messages import Job


@dataclass(frozen=True)
class Task:
    """What a job asks for, derived from its options and not from its claims."""

    analysis: AnyAnalysis
    options: Any
    plan: Plan

    @property
    def scheme(self) -> SchemeName:
        return "ckks" if self.plan.approximate else "bfv"


def scope_of(study: Study) -> Scope:
    return Scope(study.columns, study.roster.sites)


def task_of(job: Job, study: Study) -> Task:
    try:
        analysis = registry.find(job.analysis)
        options = msgspec.json.decode(job.options, type=analysis.options)
        plan = analysis.plan(scope_of(study), options)
    except (InputError, msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise RefusalError("job", f"The job is not valid: {error}") from error
    if analysis.private != (job.rho is not None):
        raise RefusalError("job", f"The job's mode does not match the analysis {analysis.name}.")
    if job.rounds > plan.rounds:
        raise RefusalError("job", f"The job asks for {job.rounds} rounds, and its analysis needs {plan.rounds}.")
    return Task(analysis, options, plan)


def require_current(job: Job) -> None:
    now = time.time()
    if now >= job.expires:
        raise RefusalError("expired", "The job's deadline has passed. Submit it again, or check the clocks.")
    if job.issued > now + limits.CLOCK_SKEW_SECONDS:
        raise RefusalError("expired", "The job is dated in the future. Check the clocks.")
    if job.expires - job.issued > limits.JOB_SECONDS + 1:
        raise RefusalError("limit", f"A job's deadline may be at most {limits.JOB_SECONDS:,} seconds away.")
