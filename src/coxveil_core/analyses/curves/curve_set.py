"""From a formula to its curves, and from a site's rows to steps of the time grid."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.curves.options import CurveOptions
from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.study.codes import quoted
from coxveil_core.study.design import Design
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.groups import Groups, ordered_points, round_steps
from coxveil_core.study.model import Model
from coxveil_core.study.response import split_formula
from coxveil_core.study.table import Table
from coxveil_core.study.terms import Expansion
from coxveil_core.study.time_grid import TimeGrid
from coxveil_core.study.variables import Factor, compile_variable, named_levels

MAX_CURVES = 256
MAX_TIMES = 1000


@dataclass(frozen=True)
class GridRows:
    """A design's rows on the grid. `cause` counts from 1 among the set's causes, and is 0 for a censored row."""

    design: Design
    curve: Ints
    start: Ints | None
    stop: Ints
    cause: Ints
    off_grid: Bools


class CurveSet:
    """There is a curve for each group within each stratum. The log-rank test compares groups within strata."""

    def __init__(self, options: CurveOptions, dictionary: Dictionary) -> None:
        self.options, self.z = options, normal_quantile(options.level)
        self.model = model = Model(options.model, dictionary, reversible=True)
        self.grid = TimeGrid(model.time)
        self.competing = model.competing
        self.causes: tuple[str | None, ...] = model.causes if self.competing else (None,)
        self.composite = [] if self.competing else list(model.composite)
        self._terms = _terms(options, dictionary)
        levels = [named_levels(term) if isinstance(term, Factor) else term.labels for term in self._terms]
        if math.prod(map(len, levels)) * len(model.strata) > MAX_CURVES:
            raise InputError(f"That makes more than {MAX_CURVES} curves. Use fewer groups or strata.")
        self.groups = [", ".join(parts) or "all" for parts in itertools.product(*levels)]
        stratified = model.strata != ("all",)
        self.labels = [
            (f"{group}, {stratum}" if levels else stratum) if stratified else group
            for group, stratum in itertools.product(self.groups, model.strata)
        ]
        if options.times is not None:
            times = ordered_points(options.times, "The times")
            if times[0] < 0 or times[-1] > model.time.max or len(times) > MAX_TIMES:
                raise InputError(f"Give at most {MAX_TIMES:,} times, from 0 to the study's {model.time.max:g}.")
        if options.rmst is not None and not 0 < options.rmst <= model.time.max:
            raise InputError(f"A restricted mean needs a time above 0, and at most the study's {model.time.max:g}.")

    def rows(self, table: Table) -> GridRows:
        design = self.model.design(table)
        kept = table.take(design.rows)
        group: Ints = np.zeros(kept.rows, np.int64)
        for term in self._terms:
            if isinstance(term, Factor):
                group = group * len(term.levels) + term.evaluate(kept.columns).astype(np.int64)
            else:
                group = group * len(term) + term.index(kept)
        stop, off_grid, start = self.grid.index(design.stop), self.grid.misses(design.stop), None
        if design.start is not None:
            # Rounding up may leave a row no time at all. One that ends in an event is at risk for it.
            start = np.minimum(self.grid.index(design.start), stop - design.event)
            off_grid = off_grid | self.grid.misses(design.start)
        cause = design.cause if self.competing else design.event.astype(np.int64)
        return GridRows(design, group * len(self.model.strata) + design.stratum, start, stop, cause, off_grid)

    def cautions(self) -> list[str]:
        if 0 not in self.model.outcomes:
            return []
        return ["The formula counts censoring as the event, so these curves show follow-up and not survival."]

    def risk_times(self, last: float) -> Floats:
        """The times asked for, or else round ones up to `last`."""
        times = self.options.times
        return np.unique(round_steps(0, last, 10) if times is None else times).astype(np.float64)


def _terms(options: CurveOptions, dictionary: Dictionary) -> list[Factor | Groups]:
    expansion = Expansion(split_formula(options.model.formula)[1])
    if any(len(term) > 1 for term in expansion.terms):
        raise InputError("Curves take no interactions. Join the terms with `+`, for a curve for each combination.")
    terms: list[Factor | Groups] = []
    unused = set(options.cuts)
    for node in (expansion.variables[label] for (label,) in expansion.terms):
        if node.calls("offset"):
            raise InputError("Curves take no offset(). Leave it out.")
        if node.calls("strata", "cluster"):
            continue
        variable = compile_variable(node, dictionary)
        if isinstance(variable, Factor):
            terms.append(variable)
        elif node.kind == "name":
            cuts = {name: points for name, points in options.cuts.items() if name == node.value}
            terms.append(Groups([node.value], cuts, dictionary, missing=False))
            unused.discard(node.value)
        else:
            raise InputError(f"{quoted(node)} makes no groups. Use a column, or a condition such as I(age > 60).")
    for name in unused:
        raise InputError(f"There are cut points for {quoted(name)}, which is not a numeric term of the formula.")
    return terms
