"""What to count."""

from typing import Annotated, Literal

from msgspec import Struct

from coxveil_core.engine.options import BOTH, PRIVATE, By, Cuts, Level, Option
from coxveil_core.kernel.zcdp import DEFAULT_DELTA
from coxveil_core.numerics.inference import LEVEL

CountMechanism = Literal["gaussian", "laplace", "randomized"]


class CountOptions(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """Each filter is one query, and `by` makes each a histogram."""

    filters: Annotated[
        tuple[str, ...],
        Option("Whom to count, as in 'age >= 60'. By default, everyone.", BOTH, "FILTER", positional=True),
    ] = ()
    by: By = ()
    cuts: Cuts = {}
    level: Level = LEVEL


class PrivateCountOptions(CountOptions, frozen=True, kw_only=True):
    mechanism: Annotated[Literal["gaussian", "laplace"], Option("The noise.", PRIVATE, derived=True)] = "gaussian"
    delta: Annotated[float, Option("It serves only to compare compositions.", PRIVATE, derived=True)] = DEFAULT_DELTA


class RandomizedCountOptions(CountOptions, frozen=True, kw_only=True):
    local_epsilon: Annotated[float, Option("It covers all of one patient's answers together.", derived=True)]
