"""What a site allows. The file is the site's own: no other party can read or change it."""

import datetime
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field, structs

from coxveil_core.analyses import registry
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.privacy import zcdp
from coxveil_core.study.dictionary import Identifier
from coxveil_core.study.documents import load_yaml
from coxveil_core.study.study import Study
from coxveil_core.study.table import Census
from coxveil_core.wire.jobs import Task
from coxveil_site.files import Layout

Names = tuple[str, ...] | Literal["all"]
Count = Annotated[int, Meta(ge=0)]
Epsilon = Annotated[float, Meta(gt=0, le=zcdp.MAX_EPSILON)]


class Allowance(Struct, frozen=True, forbid_unknown_fields=True):
    epsilon: Epsilon
    delta: Annotated[float, Meta(gt=0, lt=1)] = zcdp.DEFAULT_DELTA

    @property
    def rho(self) -> float:
        return zcdp.rho_of(self.epsilon, self.delta)


class Unprotected(Struct, frozen=True, forbid_unknown_fields=True):
    """Limits on releases that have no guarantee. They stop accidents, not an analyst who crafts queries."""

    min_cohort: Count = 10
    min_cell: Count = 5
    min_sites: Count = 3
    max_queries: Count = 1000
    pooled: bool = False
    own_values: bool = False


class Policy(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    format: int = 1
    dataset: Annotated[str, Meta(min_length=1, max_length=200)]
    data: str
    layout: Layout = field(default_factory=Layout)
    expires: datetime.date | None = None
    analysts: Names
    analyses: Names = "all"
    columns: Names = "all"
    approval: bool = False
    budget: Allowance
    analyst_epsilon: Epsilon | None = None
    honest_sites: Annotated[int, Meta(ge=1)] | Literal["all"] | None = None
    selectors: tuple[str, ...] = ()
    unprotected: Unprotected | None = None

    def __post_init__(self) -> None:
        if self.analyses != "all" and (unknown := sorted(set(self.analyses) - set(registry.NAMES))):
            raise ValueError(f"there is no analysis {unknown[0]!r}; choose from {', '.join(registry.NAMES)}")

    @property
    def expired(self) -> bool:
        """The policy holds through its last day, in UTC."""
        return self.expires is not None and datetime.datetime.now(datetime.timezone.utc).date() > self.expires

    @property
    def analyst_rho(self) -> float:
        return zcdp.rho_of(self.analyst_epsilon or self.budget.epsilon, self.budget.delta)

    def honest(self, sites: int) -> int:
        if self.honest_sites is None:
            return max(1, sites - 1)
        return sites if self.honest_sites == "all" else min(self.honest_sites, sites)

    def admit(self, study: Study, site: str, analyst: str, task: Task) -> None:
        """Refuse a job from public facts alone."""
        if self.expired:
            raise _forbidden(f"expired on {self.expires}")
        if not _lists(self.analysts, analyst):
            raise _forbidden(f"does not list the analyst {analyst}")
        if not _lists(self.analyses, task.analysis.name):
            raise _forbidden(f"does not allow the analysis {task.analysis.name}")
        for column in sorted(task.plan.columns):
            if not _lists(self.columns, column) and not isinstance(study.columns[column], Identifier):
                raise _forbidden(f"does not allow the column {column!r}")
        if task.analysis.private:
            return
        if self.unprotected is None:
            raise _forbidden("allows no unprotected release, so the job needs --epsilon")
        if len(study.roster.sites) < self.unprotected.min_sites:
            raise _forbidden(f"allows unprotected releases only among {self.unprotected.min_sites} or more sites")
        if task.plan.pooled and not self.unprotected.pooled:
            raise _forbidden("does not allow exact sums for each time (unprotected.pooled)")
        if site in task.plan.exposes and not self.unprotected.own_values:
            raise _forbidden("does not allow its own exact values to be opened (unprotected.own_values)")

    def admit_cohort(self, census: Census) -> None:
        """Only for an unprotected job, since this refusal depends on the rows."""
        assert self.unprotected is not None
        cohort, cell = self.unprotected.min_cohort, self.unprotected.min_cell
        if census.patients < cohort or (census.patients and census.smallest_cell < cell):
            raise _forbidden(
                f"needs at least {cohort} patients after filters, and {cell} in each group that has any. "
                "Widen the cohort, merge levels, or use --epsilon"
            )


def load_policy(path: Path) -> Policy:
    """`data` comes back as a path that holds from any working directory."""
    if not path.exists():
        raise InputError(f"There is no policy at {path}. A site serves nothing without one.")
    policy = load_yaml(path, Policy)
    return structs.replace(policy, data=str(path.parent.absolute() / Path(policy.data).expanduser()))


def _lists(names: Names, name: str) -> bool:
    return names == "all" or name in names


def _forbidden(cause: str) -> RefusalError:
    return RefusalError("policy", f"Its policy {cause}.")
