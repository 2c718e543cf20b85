"""A site's half of an analysis: what it needs, and the statistics that it computes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, Generic, TypeVar

from msgspec import Struct

from coxveil_core.arrays import Floats
from coxveil_core.kernel.mechanisms import Laplace, Mechanism
from coxveil_core.study.dictionary import Dictionary, Number
from coxveil_core.study.table import Census, Table

Options = TypeVar("Options")
Data = TypeVar("Data")
Parameters = TypeVar("Parameters")


@dataclass(frozen=True)
class Scope:
    """The public facts of a study that an analysis may use."""

    dictionary: Dictionary
    sites: tuple[str, ...]


@dataclass(frozen=True)
class Needs:
    """What a job needs from the sites. Each site derives it from the signed options and holds it to its policy."""

    columns: frozenset[str]
    rounds: int
    """The most rounds that the driver may ask for."""
    pooled: bool = False
    """Whether it opens exact sums per time on the study's grid."""
    exposes: tuple[str, ...] = ()
    """Sites whose own exact values it opens."""
    selects: bool = False
    """Whether it would use the study's selector."""
    approximate: bool = False
    """Whether it runs on CKKS."""
    accepts: Callable[[Mechanism], bool] = lambda mechanism: not isinstance(mechanism, Laplace)
    """Binds the aggregator to noise that the options promise beyond the job's ρ, such as a pure or a local ε.

    Laplace noise leaves no bound for a site that stands alone, so a job must ask for it.
    """
    replicates: int = 0
    """How many resampled copies of the cohort it opens exact sums of."""
    slots: int = 0
    """The values in its largest round, as far as public facts tell. A job that cannot fit is refused unspent."""
    width: int = 1
    """The primes that this round takes."""
    quantiles: bool = False
    """Whether its `pooled` sums are counts in narrow ranges of a column, and not at times."""
    may_expose: bool = False
    """Whether it asks a site for its own values once the sums show that no other site fills a group."""
    imputes: bool = False
    """Whether it opens like sums over the patients who have each column, and over all."""
    steps: "Mapping[str, Step]" = field(default_factory=dict)
    """The other analyses that its driver may call, by name. `Node.whole_needs` adds in what they need."""


class Nothing(Struct, frozen=True):
    """The parameters of a statistic that takes none."""


@dataclass(frozen=True)
class Statistic(Generic[Data, Parameters]):
    """A site's half of an analysis. `parameters` is a msgspec struct, chosen by an aggregator that nobody trusts.

    `compute` returns the site's vector.
    """

    name: str
    parameters: type[Parameters]
    compute: Callable[[Data, Parameters], Floats]
    per_patient: ClassVar[bool] = False


@dataclass(frozen=True)
class PatientStatistic(Statistic[Data, Parameters]):
    """The only kind that a private job may use. The proof of privacy rests on what it promises.

    `compute` returns a matrix with at most one row for each patient. Each row must depend on that patient and the
    parameters alone, to the last bit: a hostile threshold can turn a rounding difference into a whole vector, so
    BLAS may not sum over a row. It runs on blocks of patients, and first on an empty block, where it must return
    shape (0, length).
    """

    per_patient: ClassVar[bool] = True


@dataclass(frozen=True, kw_only=True)
class SiteHalf(Generic[Options, Data]):
    """`options` is a msgspec struct that survives JSON.

    `needs` validates the options from public facts, raising `InputError`. `prepare` runs at a site once per job, on
    the needed columns, and is given the site's position in `scope.sites`. In a `private` analysis it runs on each
    block of patients instead, and every statistic is per patient. An unprotected analysis has a `census`.
    """

    name: str
    private: bool
    options: type[Options]
    needs: Callable[[Scope, Options], Needs]
    prepare: Callable[[Table, Scope, Options, int], Data]
    statistics: tuple[Statistic[Data, Any], ...]
    census: Callable[[Data], Census] | None = None


@dataclass(frozen=True)
class Derived:
    """A column that a site computes for one step, and that never leaves it. The recipe follows from the signed job.

    `compute` takes the columns that it `reads` and `length` public numbers, which the aggregator chooses, and gives a
    value or NaN for each row. It has the duty of a `PatientStatistic`: a patient's values depend on that patient's
    rows and the numbers alone, to the last bit.
    """

    name: str
    column: Number
    reads: frozenset[str]
    length: int
    compute: Callable[[Table, Floats], Floats]
    discrete: bool = False
    """The numbers pick a rule or are compared with patients' values, so a verifier allows them no rounding."""


@dataclass(frozen=True)
class Draws:
    """Columns that a site draws at random for one step, such as imputed ones. They never leave it.

    `compute` takes the columns that it `reads`, `length` public numbers, a secret seed of the site and the job, and
    the site's position. It gives columns in place of some that it read, and those that it `adds`. A row's values
    depend on other patients' rows, so no private job may have any.
    """

    reads: frozenset[str]
    length: int
    compute: Callable[[Table, Floats, int, int], Mapping[str, Floats]]
    adds: frozenset[str] = frozenset()
    times: int = 1
    """How often the driver may run the step, each time with other numbers."""


@dataclass(frozen=True)
class Step:
    """An analysis within a job, in the job's mode. With `replicates`, it runs on that many resampled cohorts."""

    analysis: SiteHalf[Any, Any]
    options: Any
    derived: tuple[Derived, ...] = ()
    replicates: int = 0
    share: float | None = None
    """Its part of the job's ρ. If the job's own steps have one, sites hold each to it and to its own rounds."""
    folded: bool = False
    """Whether the replicates are K folds: 1 to K each leave one out, and K + 1 to 2K are those folds themselves."""
    draws: Draws | None = None
    """They come before the derived columns, and so do their numbers."""

    @property
    def length(self) -> int:
        """Of the public numbers that it takes."""
        return sum(one.length for one in self.derived) + (self.draws.length if self.draws else 0)

    @property
    def added(self) -> frozenset[str]:
        """The columns that it has beside those around it."""
        return frozenset(one.name for one in self.derived).union(self.draws.adds if self.draws else ())

    def scope(self, outer: Scope) -> Scope:
        if not self.derived:
            return outer
        return Scope({**outer.dictionary, **{one.name: one.column for one in self.derived}}, outer.sites)
