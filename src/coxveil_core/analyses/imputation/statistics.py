"""The sums from which the imputation models are fitted."""

from dataclasses import dataclass
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from coxveil_core.analyses.imputation import exposure
from coxveil_core.analyses.imputation.chain import Incomplete, log_shares
from coxveil_core.analyses.imputation.variables import MOST_PREDICTORS, Equations, Variable
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Nothing, Statistic
from coxveil_core.numerics.algebra import triangle_length, upper
from coxveil_core.numerics.bands import BANDS, mark
from coxveil_core.study.table import Census


@dataclass(frozen=True)
class SeededRows:
    rows: Incomplete
    seed: int


class Cycle(Struct, frozen=True):
    """`numbers` complete the rows. The `fitted` variables' models are then summed, discrete ones at `modes`."""

    numbers: Floats
    modes: Floats
    fitted: Annotated[tuple[int, ...], Meta(max_length=MOST_PREDICTORS)]


def survey_layout(equations: Equations) -> Layout:
    """`holders` and `lacking` count sites, and nothing here counts the rows that lack a value."""
    return Layout(
        rows=(),
        patients=(),
        left_out=(),
        holders=exposure.count_groups(equations),
        lacking=len(equations.variables),
        size=(equations.width, BANDS),
    )


def moments_layout(equations: Equations) -> Layout:
    """Of each predictor, over the rows that have it."""
    width = equations.width
    return Layout(incomplete=(), missing=len(equations.variables), count=width, first=width, second=width)


def model_layout(equations: Equations, variable: Variable) -> Layout:
    if not variable.discrete:
        return Layout(products=triangle_length(equations.width))
    size = variable.outputs * (equations.width - variable.width)
    return Layout(score=size, information=triangle_length(size))


def _survey(site: SeededRows, _parameters: Nothing) -> Floats:
    rows = site.rows
    return survey_layout(rows.equations).pack(
        rows=len(rows.rows),
        patients=rows.patients,
        left_out=rows.table.rows - len(rows.rows),
        holders=exposure.held(rows),
        lacking=exposure.lacks(rows),
        size=mark(np.nan_to_num(np.abs(rows.x)).max(axis=0, initial=0.0)),
    )


def _moments(site: SeededRows, _parameters: Nothing) -> Floats:
    x, missing = site.rows.x, site.rows.missing
    return moments_layout(site.rows.equations).pack(
        incomplete=missing.any(axis=1).sum(),
        missing=missing.sum(axis=0),
        count=np.isfinite(x).sum(axis=0),
        first=np.nansum(x, axis=0),
        second=np.nansum(x**2, axis=0),
    )


def _models(site: SeededRows, cycle: Cycle) -> Floats:
    equations, z = site.rows.equations, site.rows.draw(cycle.numbers, site.seed)
    centre, sums = equations.layout.unpack(cycle.numbers)["centre"], []
    for index in cycle.fitted:
        variable, seen = equations.variables[index], z[~site.rows.missing[:, index]]
        if variable.discrete:
            shares = centre[variable.block]
            odds = np.hstack([np.zeros((len(seen), 1)), seen @ cycle.modes[equations.models[index]].T])
            odds += log_shares(shares)
            blocks = _multinomial(seen[:, equations.others(variable)], seen[:, variable.block] + shares, odds)
        else:
            blocks = {"products": upper(seen.T @ seen)}
        sums.append(model_layout(equations, variable).pack(**blocks))
    return np.concatenate(sums)


def _multinomial(x: Floats, indicators: Floats, odds: Floats) -> dict[str, Floats]:
    chances = np.exp(odds - odds.max(axis=1, keepdims=True))
    chances = (chances / chances.sum(axis=1, keepdims=True))[:, 1:]
    weighted = [x * chance[:, None] for chance in chances.T]
    every, width = np.hstack(weighted), x.shape[1]
    information = -every.T @ every
    for level, one in enumerate(weighted):
        block = slice(level * width, (level + 1) * width)
        information[block, block] += one.T @ x
    return {"score": ((indicators - chances).T @ x).ravel(), "information": upper(information)}


SURVEY = Statistic[SeededRows, Nothing]("gaps", Nothing, _survey)
MOMENTS = Statistic[SeededRows, Nothing]("observed moments", Nothing, _moments)
MODELS = Statistic[SeededRows, Cycle]("imputation models", Cycle, _models)
CONSENT = Statistic[Census, Nothing]("consent", Nothing, lambda _site, _parameters: np.ones(1))
