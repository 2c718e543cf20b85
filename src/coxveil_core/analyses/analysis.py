"""What an analysis is made of."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from coxveil_core.arrays import Floats
from coxveil_core.privacy.mechanisms import Laplace, Mechanism
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.table import Census, Table

if TYPE_CHECKING:
    from coxveil_core.analyses.sums import Sums

Options = TypeVar("Options")
Data = TypeVar("Data")
Parameters = TypeVar("Parameters")
Result = TypeVar("Result")


@dataclass(frozen=True)
class Scope:
    """The public facts of a study that an analysis may use."""

    dictionary: Dictionary
    sites: tuple[str, ...]


@dataclass(frozen=True)
class Plan:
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


@dataclass(frozen=True)
class Statistic(Generic[Data, Parameters]):
    """A site's half of an analysis. `parameters` is a msgspec struct, chosen by an aggregator that nobody trusts.

    `compute` returns the site's vector. With `per_patient` it returns a matrix, with at most one row for each
    patient, and each row must depend on that patient and the parameters alone, to the last bit: a hostile
    threshold can turn a rounding difference into a whole vector, so BLAS may not sum over a row. Such a statistic
    runs on blocks of patients, and first on an empty block, where it must return shape (0, length).
    """

    name: str
    parameters: type[Parameters]
    compute: Callable[[Data, Parameters], Floats]
    per_patient: bool = False


@dataclass(frozen=True)
class Analysis(Generic[Options, Data, Result]):
    """`options` and `result` are msgspec structs that survive JSON: no arrays, and None in place of NaN.

    `plan` validates the options from public facts, raising `InputError`. `prepare` runs at a site once per job, on
    the planned columns, and is given the site's position in `scope.sites`. In a `private` analysis it runs on each
    block of patients instead, and every statistic is per patient. An unprotected analysis has a `census`. `drive`
    must be a function of the sums and `sums.rng` alone, because a restarted aggregator replays it.
    """

    name: str
    private: bool
    options: type[Options]
    result: type[Result]
    plan: Callable[[Scope, Options], Plan]
    prepare: Callable[[Table, Scope, Options, int], Data]
    statistics: tuple[Statistic[Data, Any], ...]
    drive: "Callable[[Sums, Options], Result]"
    census: Callable[[Data], Census] | None = None


AnyAnalysis = Analysis[Any, Any, Any]
