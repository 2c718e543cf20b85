"""What curves to draw."""

from typing import Annotated

from msgspec import Struct

from coxveil_core.analyses.curves.estimator import Interval
from coxveil_core.engine.options import BOTH, Cuts, Formula, Level, Option, Weights, Where
from coxveil_core.numerics.inference import LEVEL
from coxveil_core.study.model import ModelSpec


class CurveModel(ModelSpec, frozen=True):
    formula: Formula
    weights: Weights = None
    where: Where = None


class CurveOptions(Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    model: CurveModel
    cuts: Cuts = {}
    times: Annotated[
        tuple[float, ...] | None, Option("Tabulate survival and the numbers at risk at these times.", BOTH, "T,...")
    ] = None
    interval: Annotated[
        Interval | None, Option("The scale of the intervals, R's conf.type. By default log, or plain with ε.", BOTH)
    ] = None
    level: Level = LEVEL
    robust: Annotated[bool, Option("Jackknife errors. Fractional weights and cluster() imply them.")] = False
    rmst: Annotated[
        float | None,
        Option("Give the mean survival up to this time and the risk by then, with differences by group.", BOTH, "T"),
    ] = None
