"""What a site allows. The file is the site's own: no other party can read or change it."""

import datetime
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, field, structs

from coxveil_core.analyses import registry
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.statistic import Needs
from coxveil_core.study.dictionary import Identifier
from coxveil_core.study.documents import load_yaml
from coxveil_core.study.study import PublicKey, Study
from coxveil_core.study.table import Census
from coxveil_core.wire.jobs import Task
from coxveil_core.wire.rosters import honest_on_roster
from coxveil_site.sources import Layout
from coxveil_site.sources.database import Database, resolve_data
from coxveil_site.sources.layout import declared_layout

Names = tuple[str, ...] | Literal["all"]
Title = Annotated[str, Meta(min_length=1)]
Keys = dict[str, PublicKey | tuple[PublicKey, ...]]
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
    replicates: bool = False


class StudyRules(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """What one study's ethics approval covers. It only narrows the rest of the policy."""

    analysts: Names = "all"
    analyses: Names = "all"
    columns: Names = "all"
    expires: datetime.date | None = None
    epsilon: Epsilon | None = None

    def __post_init__(self) -> None:
        _require_known(self.analyses)


class Policy(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    format: int = 1
    dataset: Annotated[str, Meta(min_length=1, max_length=200)]
    data: str | Database
    layout: Layout = field(default_factory=Layout)
    patient_id: Title | tuple[Title, ...] | None = None
    one_row_per_patient: bool = False
    expires: datetime.date | None = None
    analysts: Names
    analyst_keys: Keys = {}
    analyses: Names = "all"
    columns: Names = "all"
    approval: bool = False
    budget: Allowance
    analyst_epsilon: Epsilon | None = None
    honest_sites: Annotated[int, Meta(ge=1)] | Literal["all"] | None = None
    min_roster: Annotated[int, Meta(ge=1)] | None = None
    selectors: tuple[str, ...] = ()
    selector_keys: Keys = {}
    require_verifier: bool = False
    unprotected: Unprotected | None = None
    studies: dict[str, StudyRules] | None = None

    def __post_init__(self) -> None:
        _require_known(self.analyses)

    def public(self) -> dict[str, Any]:
        """As the ledger records it. A data source may hold a password, and a layout may quote cells."""
        settings = {name: value for name, value in structs.asdict(self).items() if name not in ("data", "layout")}
        return msgspec.json.decode(msgspec.json.encode(settings), type=dict[str, Any])

    def with_declared_layout(self) -> "Policy":
        """With the layout by which its data is read, which may be in a file beside that data."""
        source = Path(self.data) if isinstance(self.data, str) else self.data
        return structs.replace(self, layout=declared_layout(source, self.layout))

    def rules_for(self, study: Study) -> StudyRules | None:
        """None if the policy lists studies and not this one, so that no renaming can shed a study's limits."""
        if self.studies is None:
            return StudyRules()
        return self.studies.get(study.roster.id, self.studies.get(study.name))

    def ambiguity(self, study: Study, approved: Iterable[Study]) -> str:
        """Any coordinator can reuse a name, and a namesake must not get the study's permissions and a fresh cap."""
        namesakes = {other.roster.id for other in approved if other.name == study.name} - {study.roster.id}
        if self.studies is None or study.roster.id in self.studies or not namesakes:
            return ""
        return (
            f"It has approved more than one study named {study.name}. "
            f"To serve this one, its operator must list it in `studies` by its id, {study.roster.id}."
        )

    def study_cap(self, study: Study) -> float | None:
        """As a ρ."""
        rules = self.rules_for(study)
        return None if rules is None or rules.epsilon is None else zcdp.rho_of(rules.epsilon, self.budget.delta)

    def objection(self, study: Study) -> str:
        """Why it allows no job of this study, or nothing."""
        if self.expired:
            return f"Its policy expired on {self.expires}. Its operator must change `expires`."
        if (rules := self.rules_for(study)) is None:
            return f"Its policy does not list the study {study.name}. Its operator must add it to `studies`."
        if _is_past(rules.expires):
            return f"Its policy for {study.name} expired on {rules.expires}. Its operator must change that `expires`."
        if self.require_verifier and not study.roster.verifier:
            return (
                f"Its policy requires a verifier, and the study {study.name} names none. "
                "The coordinator can add one with `coxveil study amend --verifier`."
            )
        return ""

    @property
    def expired(self) -> bool:
        return _is_past(self.expires)

    @property
    def analyst_rho(self) -> float:
        return zcdp.rho_of(self.analyst_epsilon or self.budget.epsilon, self.budget.delta)

    def honest(self, sites: int, absent: int = 0) -> int:
        """How many of a job's `sites` it counts on, when the study has `absent` more."""
        enrolled = sites + absent
        trusted = enrolled if self.honest_sites == "all" else min(self.honest_sites or enrolled - 1, enrolled)
        return honest_on_roster(trusted, absent)

    def admit(self, study: Study, site: str, analyst: str, task: Task) -> None:
        """Refuse a job from public facts alone."""
        if objection := self.objection(study):
            raise RefusalError("policy", objection)
        for rules, scope in self._scopes(study):
            if not _lists(rules.analysts, analyst):
                raise _forbidden(f"{scope}does not list the analyst {analyst}")
        self._admit_roster(site, task)
        for name, node in task.asked.items():
            try:
                for rules, scope in self._scopes(study):
                    if not _lists(rules.analyses, node.step.analysis.name):
                        raise _forbidden(f"{scope}does not allow the analysis {node.step.analysis.name}")
                self._admit_needs(study, site, node.whole_needs(), private=task.analysis.private)
            except RefusalError as refusal:
                if not name:
                    raise
                raise RefusalError("policy", f"{refusal} That is in the step {name!r}.") from refusal
        self._admit_needs(study, site, task.needs, private=task.analysis.private)

    def _admit_roster(self, site: str, task: Task) -> None:
        if site in task.absent:
            raise RefusalError("roster", "It is not on the job's roster.")
        if task.absent and self.min_roster is None:
            raise _forbidden("allows no job that leaves a site out (min_roster)")
        if task.absent and len(task.sites) < (self.min_roster or 0):
            raise _forbidden(f"needs {self.min_roster} sites on a roster, and this has {len(task.sites)} (min_roster)")

    def _scopes(self, study: Study) -> "list[tuple[Policy | StudyRules, str]]":
        """The lists that a job must be on, each with the words that name it in a refusal."""
        return [(self, ""), (self.rules_for(study) or StudyRules(), f"for {study.name} ")]

    def _admit_needs(self, study: Study, site: str, needs: Needs, *, private: bool) -> None:
        for column in sorted(needs.columns):
            for rules, scope in self._scopes(study):
                if not _lists(rules.columns, column) and not isinstance(study.columns[column], Identifier):
                    raise _forbidden(f"{scope}does not allow the column {column!r}")
        if private:
            return
        if self.study_cap(study) is not None:
            raise _forbidden(f"for {study.name} caps its ε, so the job needs --epsilon")
        if self.unprotected is None:
            raise _forbidden("allows no unprotected release, so the job needs --epsilon")
        if len(study.roster.sites) < self.unprotected.min_sites:
            raise _forbidden(f"allows unprotected releases only among {self.unprotected.min_sites} or more sites")
        if needs.pooled and not self.unprotected.pooled:
            raise _forbidden("does not allow exact sums for each time, or exact quantiles (unprotected.pooled)")
        if site in needs.exposes and not self.unprotected.own_values:
            raise _forbidden("does not allow its own exact values to be opened (unprotected.own_values)")
        if needs.replicates and not self.unprotected.replicates:
            raise _forbidden("does not allow exact sums over resampled patients (unprotected.replicates)")

    def admit_cohort(self, census: Census) -> None:
        """Only for an unprotected job, since this refusal depends on the rows."""
        assert self.unprotected is not None
        cohort, cell = self.unprotected.min_cohort, self.unprotected.min_cell
        if census.patients < cohort or (census.patients and census.smallest_cell < cell):
            raise _forbidden(
                f"needs at least {cohort} patients after filters, and {cell} in each group that has any. "
                "Widen the cohort, merge levels, or use --epsilon"
            )
        if census.own_values and not self.unprotected.own_values:
            raise _forbidden(
                "does not allow its own exact values to be opened (unprotected.own_values), and it is the only site "
                "that holds some of the patients compared, or it lacks a column that is imputed"
            )
        if census.smallest_gap and census.smallest_gap < cell and not self.unprotected.replicates:
            raise _forbidden(
                f"does not allow sums that differ by fewer than {cell} patients (unprotected.replicates), as those of "
                "imputation do when so few lack a value. Leave those rows out with a filter such as !is.na(column)"
            )


def load_policy(path: Path) -> Policy:
    """`data` comes back as a path that holds from any working directory."""
    if not path.exists():
        raise InputError(f"There is no policy at {path}. A site serves nothing without one.")
    policy = load_yaml(path, Policy)
    return structs.replace(policy, data=resolve_data(policy.data, path.parent))


def _require_known(analyses: Names) -> None:
    if analyses != "all" and (unknown := sorted(set(analyses) - set(registry.NAMES))):
        raise ValueError(f"there is no analysis {unknown[0]!r}; choose from {', '.join(registry.NAMES)}")


def _is_past(last_day: datetime.date | None) -> bool:
    """A policy holds through its last day, in UTC."""
    return last_day is not None and datetime.datetime.now(datetime.timezone.utc).date() > last_day


def _lists(names: Names, name: str) -> bool:
    return names == "all" or name in names


def _forbidden(cause: str) -> RefusalError:
    return RefusalError("policy", f"Its policy {cause}.")
