"""An exact analysis that also takes `impute`: the chains, then the analysis of each completed cohort, in lockstep."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import structs

from coxveil_core.analyses.imputation.inventory import CHAINS_STEP, Inventory, take_inventory
from coxveil_core.analyses.imputation.options import ImputeOptions
from coxveil_core.analyses.imputation.result import Imputation, PooledTerm
from coxveil_core.analyses.imputation.sampler import Sampler
from coxveil_core.analyses.imputation.steps import completion, imputing_steps
from coxveil_core.analyses.imputation.variables import Equations
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.knots import basis_columns, knot_numbers, knot_search, place_knots, unplaced
from coxveil_core.engine.lockstep import together
from coxveil_core.engine.options import declared
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.kernel.statistic import Needs, Scope, Step
from coxveil_core.kernel.steps import Node as StepNode
from coxveil_core.numerics.inference import nullable
from coxveil_core.numerics.rubin import Combined
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.data_splines import Knots
from coxveil_core.study.model import Model
from coxveil_core.study.regression import Regression
from coxveil_core.study.syntax import Node, parse
from coxveil_core.study.table import Census, Table
from coxveil_core.study.terms import Expansion

Options = TypeVar("Options", bound=ImputeOptions)
Result = TypeVar("Result")
FEWEST, MOST = 2, 200
_COMPLETED_STEP = "imputed"
_OWN_OPTIONS = {"impute": 0, "impute_using": None, "impute_by_site": False}


@dataclass(frozen=True)
class Imputable(Generic[Options, Result]):
    """An analysis's part in imputation. Its result needs `imputation`, `knots`, `left_out` and `warnings`."""

    takes: Collection[str]
    """The options whose results `pool` combines. Any other is refused, so none can be ignored."""
    outcome: Callable[[Scope, Options], Model | Regression]
    """The model without the terms that are imputed."""
    sides: Callable[[Options], list[Node]]
    """The right-hand sides whose columns are imputed."""
    pool: Callable[[Sequence[Result], Options], tuple[Result, Combined]]
    """It builds the result from nothing, so that no figure of one imputation can pass for that of all."""
    by_site: Callable[[Options], bool] = lambda _options: False
    drive: Callable[[Sums, Options, Knots], Result] | None = None
    """In place of the analysis's driver, if that needs the knots."""


def with_imputation(
    analysis: Analysis[Options, Any, Result], imputable: Imputable[Options, Result]
) -> Analysis[Options, Any, Result]:
    """A step that should share its prepared rows must take the `prepare` of the analysis that this returns."""

    def needs(scope: Scope, options: Options) -> Needs:
        if not options.impute:
            if options.impute_using is not None or options.impute_by_site:
                raise InputError("impute_using and impute_by_site need impute. Give the number of imputations.")
            plain_needs = analysis.needs(scope, options)
            return replace(plain_needs, steps={name: sharing(step) for name, step in plain_needs.steps.items()})
        _check(options, analysis.options, imputable.takes)
        plain: Any = structs.replace(options, **_OWN_OPTIONS)  # type: ignore[type-var]
        StepNode.root(whole, plain, scope)
        equations, splines = _equations(imputable, scope, options), unplaced(imputable.sides(options), scope.dictionary)
        steps = imputing_steps(equations, options.impute) | knot_search(splines, equations.outcome.spec.where)
        steps[_COMPLETED_STEP] = Step(whole, plain, basis_columns(splines), draws=completion(equations, options.impute))
        return Needs(frozenset(), 0, exposes=scope.sites if equations.sites else (), imputes=True, steps=steps)

    def sharing(step: Step) -> Step:
        alike = step.analysis.prepare is analysis.prepare
        return replace(step, analysis=replace(step.analysis, prepare=prepare)) if alike else step

    def prepare(table: Table, scope: Scope, options: Options, site: int) -> object:
        return (
            Census(table.patients, table.patients) if options.impute else analysis.prepare(table, scope, options, site)
        )

    def census(data: object) -> Census:
        assert analysis.census is not None
        return data if isinstance(data, Census) else analysis.census(data)

    def run(sums: Sums, options: Options) -> Result:
        if not options.impute:
            return analysis.drive(sums, options)
        drive = imputable.drive or (lambda inner, plain, _knots: analysis.drive(inner, plain))
        return _run(sums, options, imputable, drive)

    whole = replace(analysis, needs=needs, prepare=prepare, census=census, drive=run)
    return whole


def shared_warnings(each: Sequence[Sequence[str]]) -> list[str]:
    """From the warnings of each imputation."""
    counts = Counter(warning for warnings in each for warning in dict.fromkeys(warnings))
    return [text if n == len(each) else f"In {n} of {len(each)} imputations: {text}" for text, n in counts.items()]


def _check(options: Any, kind: type, takes: Collection[str]) -> None:
    if not FEWEST <= options.impute <= MOST:
        raise InputError(f"Imputation takes from {FEWEST} to {MOST} imputations, not {options.impute}. 20 is usual.")
    others = (one for one in declared(kind) if one.field not in {*takes, *_OWN_OPTIONS})
    if refused := [one.argument for one in others if getattr(options, one.field) != one.default]:
        raise InputError(f"impute cannot be combined with {', '.join(refused)}. Leave out one or the other.")


def _equations(imputable: Imputable[Options, Any], scope: Scope, options: Options) -> Equations:
    sides = imputable.sides(options)
    if options.impute_using is not None:
        sides.append(using := parse(options.impute_using.strip().removeprefix("~"), "list of columns for impute_using"))
        if using.marks == ("~",) or any(node.calls("cluster", "strata", "offset", "ns") for node in using.walk()):
            raise InputError("impute_using takes plain terms, as in 'albumin + log(ast)'.")
    by_site = options.impute_by_site or imputable.by_site(options)
    return Equations(scope, imputable.outcome(scope, options), sides, by_site=by_site)


def _run(
    sums: Sums, options: Options, imputable: Imputable[Options, Result], drive: Callable[[Sums, Options, Knots], Result]
) -> Result:
    equations = _equations(imputable, sums.scope, options)
    inventory = take_inventory(sums, equations)
    splines = unplaced(imputable.sides(options), sums.scope.dictionary)
    knots = place_knots(sums, splines) if splines else {}
    samplers = [Sampler(equations, inventory, number) for number in range(options.impute)]

    def chain(sampler: Sampler, branch: Sums) -> None:
        sampler.run(_quiet(enter(branch, CHAINS_STEP), unless=sampler is samplers[0]))

    def analyse(sampler: Sampler, branch: Sums) -> Any:
        inner = enter(branch, _COMPLETED_STEP, numbers=[*sampler.numbers, *knot_numbers(splines, knots)])
        return drive(_quiet(inner, unless=sampler is samplers[0]), sums.steps[_COMPLETED_STEP].options, knots)

    if inventory.columns:
        together(sums, [partial(chain, sampler) for sampler in samplers])
        results = together(sums, [partial(analyse, sampler) for sampler in samplers])
    else:
        results = [analyse(samplers[0], sums)] * options.impute
    if any(sum(result.left_out.values()) != inventory.left_out for result in results):
        raise AnalysisError(
            "The analysis could not use just the rows that were imputed. Check for a filter that keeps missing "
            "values, and for a term that is undefined for some values, in the formula or in impute_using."
        )
    pooled: Any
    pooled, combined = imputable.pool(results, options)
    figures = zip(pooled.coefficients, *nullable(np.array([combined.df, combined.missing_information])), strict=True)
    summary = Imputation(
        imputations=options.impute,
        cycles=max(sampler.cycles for sampler in samplers),
        incomplete=inventory.incomplete,
        columns=list(inventory.columns.values()),
        predictors=equations.predictors,
        terms=[PooledTerm(row.term, df, fmi) for row, df, fmi in figures],
        between=nullable(combined.between),
        complete_df=combined.complete_df,
    )
    warnings = [*pooled.warnings, *_cautions(summary, inventory, samplers, imputable.sides(options))]
    result: Result = structs.replace(pooled, imputation=summary, knots=knots, warnings=warnings)
    return result


def _quiet(sums: Sums, *, unless: bool) -> Sums:
    return sums if unless else replace(sums, report=lambda _text: None)


def _cautions(summary: Imputation, inventory: Inventory, samplers: list[Sampler], sides: list[Node]) -> Iterator[str]:
    if unsettled := sorted({inventory.columns[index].column for one in samplers for index in one.unsettled}):
        yield f"The imputation model for {listed(unsettled)} had not settled. Merge rare levels, or use fewer terms."
    for column in (one for one in summary.columns if one.absent_sites):
        yield (
            f"{quoted(column.column)} is absent at {column.absent_sites} of the sites. Its values there assume that "
            "it follows the other columns as it does elsewhere, which the data cannot show."
        )
    if beyond := list(_beyond_main_effects(sides, {one.column for one in summary.columns})):
        yield (
            f"The imputation models have no interactions or curves, so {listed(beyond)} may look weaker or straighter "
            "than in complete data."
        )
    worst = max(summary.terms, key=lambda one: one.fmi or 0.0, default=None)
    # The chance error of an estimate is √(fmi / M) of its standard error.
    if worst and worst.fmi and summary.columns and worst.fmi > summary.imputations / 25:
        yield (
            f"{worst.fmi:.0%} of the information on {worst.term} is missing, so {summary.imputations} imputations "
            "leave chance in the result. Use more, such as 50."
        )


def _beyond_main_effects(sides: list[Node], imputed: set[str]) -> Iterator[str]:
    for expansion in map(Expansion, sides):
        for term in expansion.terms:
            nodes = [node for label, node in expansion.variables.items() if label in term]
            names = frozenset[str]().union(*(node.names for node in nodes))
            curved = any(part.calls("ns") or "^" in part.marks for node in nodes for part in node.walk())
            if names & imputed and (curved or len(nodes) > 1):
                yield ":".join(map(str, nodes))
