"""Who is compared with whom: the two arms, the confounders, and the one set of rows that every step uses."""

import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.arrays import Bools, Floats, Ints, pack, unpack
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.covariates import Covariates
from coxveil_core.study.design import Design
from coxveil_core.study.dictionary import Dictionary, Identifier, Number
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.predictors import SameColumns
from coxveil_core.study.response import split_sides
from coxveil_core.study.syntax import Node, parse
from coxveil_core.study.table import Table
from coxveil_core.study.terms import Expansion
from coxveil_core.study.variables import Factor, compile_variable, named_levels

_SPECIALS = "strata", "cluster", "offset"


@dataclass(frozen=True)
class Compared:
    """The rows that are complete for outcome, treatment and confounders, and the units that get a weight.

    A unit is a row. With start–stop rows it is a patient, whose earliest row gives the arm and the confounders, so
    that splitting follow-up changes nothing. `baseline` is each unit's row in `design`, and `unit` each row's unit.
    """

    design: Design
    baseline: Ints
    unit: Ints
    treated: Bools
    x: Floats
    """The confounders: a row for each term, and a column for each unit."""
    other_values: int
    """The rows that were left out because their treatment is a number other than 0 or 1."""

    @property
    def arm(self) -> Ints:
        """Of each row of `design`: 0 for control and 1 for treated."""
        return self.design.x[:, 0].astype(np.int64)

    @property
    def switched(self) -> Bools:
        """The rows that are not in their unit's arm."""
        return np.asarray(self.arm != self.treated[self.unit])


class Comparison:
    """Public facts only. `labels` names the control arm and then the treated. `term` is R's name for the contrast."""

    def __init__(self, options: EffectOptions, dictionary: Dictionary) -> None:
        self.options = options
        self.outcome: Model = parse_model(ModelSpec(options.formula, None, options.where), dictionary)
        self.response, side = split_sides(options.formula, "Surv(time, status) ~ arm")
        self.treatment = _treatment(side, self.outcome)
        self._factor, self.labels = _arms(self.treatment, dictionary)
        self.term = self.outcome.terms[0]
        self.adjustment = parse_adjustment(options.adjust)
        self.confounders = Covariates(self.adjustment, dictionary)
        if not self.confounders.names:
            raise InputError("There is nothing to adjust for. Name the confounders, as in --adjust 'age + sex'.")
        for name in sorted(self.adjustment.names.intersection([*self.treatment.names, *self.response.names])):
            raise InputError(f"{quoted(name)} is part of the treatment or the outcome, so it cannot be a confounder.")
        self.columns = self.outcome.columns | self.confounders.columns
        identifiers = (name for name, column in dictionary.items() if isinstance(column, Identifier))
        self.cluster = self.outcome.covariates.cluster or next(identifiers, None)
        """A patient's rows are one cluster, unless the analyst names another."""
        _check_numbers(options, self.outcome)

    def formula(self, *, strata: bool = True) -> str:
        """For the weighted steps. Without `strata` it is for curves, which need the treatment as a factor."""
        given = Expansion(split_sides(self.options.formula, "")[1]).variables.values()
        terms = [self.treatment, *(node for node in given if node.calls("strata"))] if strata else [self._factor]
        terms += [Node("call", "cluster", (Node("name", self.cluster),), ("",))] if self.cluster else []
        return f"{self.response} ~ {' + '.join(map(str, terms))}"

    def rows(self, table: Table) -> Compared:
        """A patient's fate and values depend on that patient's rows alone, and no value makes it raise."""
        with np.errstate(all="ignore"):
            coded = self.confounders.evaluate(table.columns, table.rows)
        design = self.outcome.design(table)
        baseline, unit = _units(design)
        in_an_arm = (design.x[:, 0] == 0) | (design.x[:, 0] == 1)
        known = (coded.defined[design.rows] & in_an_arm)[baseline][unit] & in_an_arm
        if not known.all():
            design = self._without(table, design, ~known)
            baseline, unit = _units(design)
        treated, x = design.x[baseline, 0] == 1, coded.x.take(design.rows[baseline], axis=1)
        return Compared(design, baseline, unit, treated, x, int(np.count_nonzero(~in_an_arm)))

    def _without(self, table: Table, design: Design, lacking: Bools) -> Design:
        """Blanking the outcome has the model count these rows among those with a missing value."""
        columns = dict(table.columns)
        for name in self.outcome.response.columns:
            columns[name] = columns[name].copy()
            columns[name][design.rows[lacking]] = np.nan
        return self.outcome.design(Table(columns, table.rows, table.patient))


def comparison_of(options: EffectOptions, dictionary: Dictionary) -> Comparison:
    """Shared between callers, so treat it as read-only. Replicates and blocks of rows ask for it many times."""
    return _shared(pack(options), SameColumns(dictionary))


@lru_cache(maxsize=32)
def _shared(options: bytes, columns: SameColumns) -> Comparison:
    return Comparison(unpack(options, EffectOptions), columns.dictionary)


def _units(design: Design) -> tuple[Ints, Ints]:
    if design.start is None or design.patients == len(design.stop):
        each = np.arange(len(design.stop))
        return each, each
    order = np.lexsort((design.stop, design.start, design.patient))
    return order[np.searchsorted(design.patient[order], np.arange(design.patients))], design.patient


def _treatment(side: Node, outcome: Model) -> Node:
    expansion = Expansion(side)
    plain = [node for node in expansion.variables.values() if not node.calls("strata", "cluster")]
    if len(plain) != 1 or outcome.has_offset or outcome.labels != (str(plain[0]),):
        raise InputError(
            "The formula must have the treatment as its one term, as in Surv(time, status) ~ arm, with strata() or "
            "cluster() if need be. Name the confounders in --adjust."
        )
    return plain[0]


def _arms(treatment: Node, dictionary: Dictionary) -> tuple[Node, tuple[str, str]]:
    variable = compile_variable(treatment, dictionary)
    column = dictionary[treatment.value] if treatment.kind == "name" else None
    if isinstance(variable, Factor) and len(variable.levels) == 2:
        control, treated = named_levels(variable)
        return treatment, (control, treated)
    if isinstance(variable, Factor):
        raise InputError(
            f"The treatment {quoted(treatment)} has the levels {listed(variable.levels)}, and an effect compares two. "
            f"Choose them, control first, as in factor({treatment}, levels = c(…, …))."
        )
    if len(variable.suffixes) > 1 or (isinstance(column, Number) and column.levels not in (None, (0, 1))):
        raise InputError(not_two_arms(treatment))
    return parse(f"factor({treatment}, levels = c(0, 1))", "treatment"), (f"{treatment}=0", f"{treatment}=1")


def not_two_arms(treatment: Node) -> str:
    return (
        f"The treatment {quoted(treatment)} has values other than 0 and 1, and an effect compares two arms. Make it a "
        f"condition, as in I({treatment} > 1), or choose two values, as in factor({treatment}, levels = c(1, 2))."
    )


def parse_adjustment(text: str) -> Node:
    side = parse(text.strip().removeprefix("~"), "list of confounders")
    if side.marks == ("~",):
        raise InputError("The confounders are a formula's right-hand side alone, as in 'age + sex'.")
    if any(part.bare.kind == "number" for part in side.parts if side.kind == "chain" and side.marks[0] in "+-"):
        raise InputError("The propensity model always has an intercept. Leave the number out of the confounders.")
    for node in Expansion(side).variables.values():
        if node.calls(*_SPECIALS):
            raise InputError(f"The confounders take no {node.value}(). Write plain terms, as in 'age + sex'.")
    return side


def _check_numbers(options: EffectOptions, outcome: Model) -> None:
    normal_quantile(options.level)
    if not 0 <= options.trim < 0.5:
        raise InputError(
            f"The trimming limit must be at least 0 and below 0.5, not {options.trim}. A usual one is 0.1."
        )
    if options.max_weight is not None and not 0 < options.max_weight < math.inf:
        raise InputError(f"The largest weight must be a positive number, not {options.max_weight}.")
    if options.stabilise and options.estimand != "ate":
        raise InputError(f"Only ATE weights are stabilised. Leave that out for the estimand {options.estimand}.")
    if options.rmst is not None and not options.curves:
        raise InputError("The differences at a time come from the curves. Leave out --rmst or --no-curves.")
    if options.rmst is not None and not 0 < options.rmst <= outcome.time.max:
        raise InputError(f"The time for --rmst must be above 0 and at most the study's horizon, {outcome.time.max:g}.")
