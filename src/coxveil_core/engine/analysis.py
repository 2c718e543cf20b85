"""A whole analysis: the sites' half and the driver."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import msgspec
import numpy as np

from coxveil_core.engine.options import require_mode
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.statistic import Data, Needs, Options, Scope, SiteHalf

Result = TypeVar("Result")


@dataclass(frozen=True)
class Sequel(Generic[Options]):
    """How an analysis builds on the whole result of an earlier step of a plan, and not only on a column from it."""

    step: Callable[[Options], str | None]
    check: Callable[[Options, str, Any], None]
    """Given that step's analysis and options, it raises `InputError` unless they suit."""
    complete: Callable[[Options, Any, Any], Options]
    """The driver's options, given that step's options and result. Sites know only the signed ones."""


@dataclass(frozen=True, kw_only=True)
class Analysis(SiteHalf[Options, Data], Generic[Options, Data, Result]):
    """`result` is a msgspec struct that survives JSON: no arrays, and None in place of NaN.

    `drive` must be a function of the sums and `sums.rng` alone, because a restarted aggregator replays it.
    """

    result: type[Result]
    drive: Callable[[Sums, Options], Result]
    sequel: Sequel[Options] | None = None

    def __post_init__(self) -> None:
        # Every party, and every step, derives its needs first. So this is where none can miss a misplaced option.
        needs = self.needs

        def needs_in_mode(scope: Scope, options: Options) -> Needs:
            require_mode(options, self.private)
            return needs(scope, options)

        object.__setattr__(self, "needs", needs_in_mode)


AnyAnalysis = Analysis[Any, Any, Any]


def encode_result(result: object) -> bytes:
    return msgspec.json.encode(result, enc_hook=_plain)


def _plain(value: object) -> object:
    if isinstance(value, np.generic):
        return value.item()
    raise NotImplementedError(f"a result cannot hold a {type(value).__name__}")
