"""Two minimal analyses, which sum one column, for testing what lies under the one operation."""

import sys

import numpy as np
from msgspec import Struct

from coxveil_core.analyses import registry
from coxveil_core.arrays import pack
from coxveil_core.engine.analysis import Analysis
from coxveil_core.kernel.mechanisms import GRID_STEPS, Exact, Gaussian
from coxveil_core.kernel.query import Query
from coxveil_core.kernel.statistic import Needs, PatientStatistic, Statistic
from coxveil_core.study.table import Census


class Options(Struct):
    column: str = "x"
    rounds: int = 3
    length: int = 4
    selects: bool = False
    approximate: bool = False
    pooled: bool = False
    exposes: tuple[str, ...] = ()


class Scale(Struct):
    factor: float = 1.0
    length: int = 4


class Result(Struct):
    sums: list[list[float]]


def vectors(x, scale):
    return np.outer(x * scale.factor, np.arange(1, scale.length + 1))


TOTAL = Statistic("total", Scale, lambda x, scale: vectors(x, scale).sum(axis=0))
EACH = PatientStatistic("each", Scale, vectors)


def needs(scope, options):
    return Needs(
        frozenset({options.column}),
        options.rounds,
        options.pooled,
        options.exposes,
        options.selects,
        options.approximate,
    )


def prepare(table, scope, options, site):
    return table.columns[options.column]


def drive_exact(sums, options):
    ask = sums.approximate if options.approximate else sums.exact
    scales = [Scale(round_ + 1.0, options.length) for round_ in range(options.rounds)]
    return Result([ask(TOTAL, scale, options.length).tolist() for scale in scales])


def drive_private(sums, options):
    scale, share = Scale(1.0, options.length), sums.rho / options.rounds
    if options.selects:
        return Result([[sums.select(EACH, Scale(0.01, options.length), options.length, bound=1.0, rho=sums.rho)]])
    asked = (sums.gaussian(EACH, scale, options.length, clip=100.0, rho=share) for _ in range(options.rounds))
    return Result([noisy.values.tolist() for noisy in asked])


EXACT = Analysis(
    name="probe",
    private=False,
    options=Options,
    result=Result,
    needs=needs,
    prepare=prepare,
    statistics=(TOTAL,),
    drive=drive_exact,
    census=lambda x: Census(len(x), len(x)),
)
PRIVATE = Analysis(
    name="private-probe",
    private=True,
    options=Options,
    result=Result,
    needs=needs,
    prepare=prepare,
    statistics=(EACH,),
    drive=drive_private,
)


def exact_query(factor=1.0, length=4, exponent=0, width=2):
    grid = np.full(length, exponent, "<i2").tobytes()
    return Query("total", pack(Scale(factor, length)), length, Exact(width), exponents=grid)


def private_query(rho=0.01, honest_sites=2, factor=1.0, mechanism=None):
    sigma = GRID_STEPS / (2 * honest_sites * rho * (1 - 1e-9)) ** 0.5
    return Query("each", pack(Scale(factor)), 4, mechanism or Gaussian(100.0, sigma))


# The registry resolves names under its own package, so this module stands in there. `registry.NAMES` stays as it was.
sys.modules[f"{registry.__package__}.probe"] = sys.modules[__name__]
registry._HOMES.update({"probe": "probe:EXACT", "private-probe": "probe:PRIVATE"})
