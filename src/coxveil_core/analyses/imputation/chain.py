"""A site's incomplete rows, and the values that it draws for them.

A completed cohort follows from the site's seed and one set of public models, so a site keeps nothing between rounds.
"""

from collections.abc import Callable

import numpy as np

from coxveil_core.analyses.imputation.variables import ADJUSTED_HAZARD, EVENT, HAZARD, Equations, Variable
from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.study.design import Design
from coxveil_core.study.model import Model
from coxveil_core.study.table import Table

SWEEPS = 10
"""Passes over the variables, so that the values of a row that lacks several come to agree."""
_REDRAWS = 50
_EMPTY = 1e-12
_POISSON_STEPS = 8


class Incomplete:
    """The rows that the analysis can use once they are filled. `x` has their predictors, and NaN in the gaps."""

    def __init__(self, equations: Equations, table: Table, site: int) -> None:
        self.equations, self.table = equations, table
        design = equations.outcome.design(table)
        with np.errstate(all="ignore"):
            usable = ~equations.undefined(table.columns, table.rows)[design.rows]
            self.rows: Ints = design.rows[usable]
            values = [table.columns[one.name][self.rows] for one in equations.variables]
            coded = [one.encode(column) for one, column in zip(equations.variables, values, strict=True)]
        self.patients = len(np.unique(design.patient[usable]))
        self.missing: Bools = np.isnan(np.column_stack(values))
        for block, lacking in zip(coded, self.missing.T, strict=True):
            block[lacking] = np.nan
        response = _survival(design, usable) if isinstance(design, Design) else design.y[usable, None]
        sites = np.tile(np.arange(equations.sites) == site, (len(self.rows), 1))
        self.x: Floats = np.hstack([np.ones((len(self.rows), 1)), response, design.x[usable], sites, *coded])

    def draw(self, numbers: Floats, seed: int, attempt: int = 0) -> Floats:
        """All the predictors, standardised, with the gaps filled by the chained equations that `numbers` hold."""
        equations, given = self.equations, self.equations.layout.unpack(numbers)
        # To truncate would let a difference that a verifier takes for rounding repeat another imputation's draws.
        rng = np.random.default_rng([seed, int(np.rint(given["imputation"])), int(np.rint(given["cycle"])), attempt])
        z = np.nan_to_num((self.x - given["centre"]) / given["spread"])
        if isinstance(equations.outcome, Model):
            adjusted = _adjusted(self.x[:, HAZARD], self.x[:, EVENT], z[:, given["complete"] > 0.5])
            z[:, ADJUSTED_HAZARD] = (adjusted - given["centre"][ADJUSTED_HAZARD]) / given["spread"][ADJUSTED_HAZARD]
        gaps = zip(equations.variables, equations.models, given["noise"], self.missing.T, strict=True)
        redraws = [
            _redraw(variable, z, np.flatnonzero(rows), given["coefficients"][model], noise, given["centre"], rng)
            for variable, model, noise, rows in gaps
            if rows.any()
        ]
        for sweep in range(SWEEPS if len(redraws) > 1 else 1):
            for redraw in redraws:
                redraw(sweep)
        return np.asarray(z)

    def completed(self, numbers: Floats, seed: int) -> dict[str, Floats]:
        """The table's columns. A row is drawn again while a term is undefined for it, as beyond the breaks of cut()."""
        equations, given = self.equations, self.equations.layout.unpack(numbers)
        columns = {one.name: self.table.columns[one.name].copy() for one in equations.variables}
        wanted = self.missing
        with np.errstate(all="ignore"):
            for attempt in range(_REDRAWS):
                x = self.draw(numbers, seed, attempt) * given["spread"] + given["centre"]
                for one, rows in zip(equations.variables, wanted.T, strict=True):
                    columns[one.name][self.rows[rows]] = one.decode(x[rows, one.block])
                undefined = equations.undefined({**self.table.columns, **columns}, self.table.rows)[self.rows]
                if not (wanted := self.missing & undefined[:, None]).any():
                    break
        return columns


def log_shares(shares: Floats) -> Floats:
    """Of every level, from the shares of all but the first. They are a model's offsets, so an empty level stays so."""
    every = np.append(1 - shares.sum(), shares)
    return np.where(every > _EMPTY, np.log(np.maximum(every, _EMPTY)), -np.inf)


def _redraw(
    variable: Variable, z: Floats, rows: Ints, model: Floats, noise: float, centre: Floats, rng: np.random.Generator
) -> Callable[[int], None]:
    """What fills the variable in these rows of `z`, in the sweep that it is given."""
    block = variable.block
    if not variable.discrete:
        errors = noise * rng.standard_normal((SWEEPS, len(rows)))

        def draw_number(sweep: int) -> None:
            z[rows, block.start] = z.take(rows, axis=0) @ model[0] + errors[sweep]

        return draw_number

    # The level with the highest log odds plus Gumbel noise is a draw from the multinomial.
    levels, slopes = len(variable.levels), np.vstack([np.zeros(z.shape[1]), model]).T
    luck = log_shares(centre[block]) + rng.gumbel(size=(SWEEPS, len(rows), levels))
    codes = np.eye(levels)[:, 1:] - centre[block]

    def draw_level(sweep: int) -> None:
        z[rows, block] = codes.take((z.take(rows, axis=0) @ slopes + luck[sweep]).argmax(axis=1), axis=0)

    return draw_level


def _survival(design: Design, usable: Bools) -> Floats:
    """White and Royston's predictors, for the event and for all that compete with it. The hazard is adjusted later."""
    start = None if design.start is None else design.start[usable]
    event, competing = design.event[usable], ((design.cause > 0) & ~design.event)[usable]
    hazard, competing_hazard = (_hazard(start, design.stop[usable], one) for one in (event, competing))
    return np.column_stack([event, hazard, hazard, competing, competing_hazard])


def _adjusted(hazard: Floats, event: Floats, covariates: Floats) -> Floats:
    """Each row's expected events, by the site's Poisson model with the log hazard as offset and unit normal priors.

    Surviving a long time says more about a patient who is known to be at high risk. Without this, imputed columns'
    effects come out too weak.
    """
    x = np.column_stack([np.ones(len(hazard)), covariates])
    beta = np.zeros(x.shape[1])
    for _ in range(_POISSON_STEPS):
        expected = hazard * np.exp(x @ beta)
        step = np.linalg.solve((x.T * expected) @ x + np.eye(len(beta)), (event - expected) @ x - beta)
        beta += step / max(1.0, np.abs(x @ step).max(initial=0.0) / 2)
    return np.asarray(hazard * np.exp(x @ beta))


def _hazard(start: Floats | None, stop: Floats, event: Bools) -> Floats:
    """The site's Nelson–Aalen estimate, over each row's time at risk."""
    times, counts = np.unique(stop[event], return_counts=True)
    entered = len(stop) if start is None else np.searchsorted(np.sort(start), times)
    hazard = np.append(0.0, np.cumsum(counts / (entered - np.searchsorted(np.sort(stop), times))))
    before = 0.0 if start is None else hazard[np.searchsorted(times, start, "right")]
    return np.asarray(hazard[np.searchsorted(times, stop, "right")] - before)
