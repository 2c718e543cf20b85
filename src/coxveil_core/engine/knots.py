"""Two steps for a model with `ns(x, df = 4)`: find the knots, then fit with the basis as derived columns."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np
from msgspec import Struct, structs

from coxveil_core.arrays import Floats
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.quantiles import ROUNDS, quantiles
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.statistic import Derived, Needs, Options, Scope, SiteHalf, Statistic, Step
from coxveil_core.numerics.order import Ranges, Series, range_counts
from coxveil_core.study.codes import quoted
from coxveil_core.study.data_splines import STATED_KNOTS, DataSpline, Knots, are_knots, data_splines
from coxveil_core.study.dictionary import Dictionary, Number
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.syntax import Node
from coxveil_core.study.table import Census, Table

Result = TypeVar("Result", bound=Struct)
_BASIS = Number()


@dataclass(frozen=True)
class _Wanted:
    splines: Sequence[DataSpline]
    where: str | None


@dataclass(frozen=True)
class _Samples:
    series: list[Series]
    census: Census


def with_knots(
    analysis: Analysis[Options, Any, Result],
    formulas: Callable[[Options], tuple[Iterable[Node], str | None]],
    drive: Callable[[Sums, Options, Knots], Result] | None = None,
    stated: Callable[[Options], Knots | None] = lambda _options: None,
) -> Analysis[Options, Any, Result]:
    """The same exact analysis, which now also takes knots from the data. Its result needs a field `knots`.

    `formulas` gives the right-hand sides and the filter. `drive` replaces its driver, if that needs the knots itself.
    A step that should share its prepared rows must take the `prepare` of the analysis that this returns. Knots that
    are `stated` are not searched for, so a private analysis may have those.
    """

    def wanted(scope: Scope, options: Options) -> _Wanted:
        sides, where = formulas(options)
        return _Wanted(unplaced(sides, scope.dictionary), where)

    def needs(scope: Scope, options: Options) -> Needs:
        if not (asked := wanted(scope, options)).splines:
            return analysis.needs(scope, options)
        bases = basis_columns(asked.splines)
        search = knot_search(asked.splines, asked.where) if stated(options) is None else {}
        return Needs(frozenset(), 0, steps={**search, "model": Step(whole, options, bases)})

    def prepare(table: Table, scope: Scope, options: Options, site: int) -> object:
        if wanted(scope, options).splines:
            return _Samples([], Census(table.patients, table.patients))
        return analysis.prepare(table, scope, options, site)

    def census(data: object) -> Census:
        assert analysis.census is not None
        return data.census if isinstance(data, _Samples) else analysis.census(data)

    def run(sums: Sums, options: Options) -> Result:
        if not (splines := wanted(sums.scope, options).splines):
            return analysis.drive(sums, options)
        if (knots := stated(options)) is None:
            knots = place_knots(sums, splines)
        inner = enter(sums, "model", numbers=knot_numbers(splines, knots))
        return structs.replace(drive(inner, options, knots) if drive else analysis.drive(inner, options), knots=knots)

    whole = replace(analysis, needs=needs, prepare=prepare, census=census, drive=run)
    return whole


def with_bases(sides: Iterable[Node], dictionary: Dictionary) -> Dictionary:
    """The columns as the model's step sees them."""
    return {**dictionary, **{name: _BASIS for spline in unplaced(sides, dictionary) for name in spline.columns}}


def unplaced(sides: Iterable[Node], dictionary: Dictionary) -> list[DataSpline]:
    return [spline for spline in data_splines(sides, dictionary) if spline.columns[0] not in dictionary]


def knot_search(splines: Sequence[DataSpline], where: str | None) -> dict[str, Step]:
    """The step that `place_knots` needs, if there are splines."""
    return {"knots": Step(_SEARCH, _Wanted(splines, where))} if splines else {}


def basis_columns(splines: Sequence[DataSpline]) -> tuple[Derived, ...]:
    return tuple(
        Derived(name, _BASIS, spline.reads, spline.df + 1, partial(_basis, spline, index))
        for spline in splines
        for index, name in enumerate(spline.columns)
    )


def knot_numbers(splines: Sequence[DataSpline], knots: Knots) -> list[float]:
    """For the `basis_columns`."""
    return [knot for spline in splines for _ in spline.columns for knot in knots[spline.label]]


def _basis(spline: DataSpline, index: int, table: Table, knots: Floats) -> Floats:
    return np.asarray(spline.basis(table.columns, knots.tolist())[index])


def place_knots(sums: Sums, splines: Sequence[DataSpline]) -> dict[str, list[float]]:
    sums.report("Placing the knots")
    placed, search = {}, enter(sums, "knots")
    for spline, found in zip(splines, quantiles(search, _COUNTS, [one.probabilities for one in splines]), strict=True):
        if found is None:
            raise AnalysisError(f"No row has a value from which to place the knots of {quoted(spline.label)}.")
        placed[spline.label] = knots = spline.knots(found)
        if not are_knots(knots):
            raise AnalysisError(
                f"The knots of {quoted(spline.label)} would be {', '.join(f'{knot:g}' for knot in knots)}, and must "
                f"rise. Many patients may share a value. Lower `df`, or state the knots, as in {STATED_KNOTS}."
            )
    return placed


def _search_needs(scope: Scope, asked: _Wanted) -> Needs:
    filtered = frozenset[str]() if asked.where is None else parse_filter(asked.where, scope.dictionary).columns
    return Needs(filtered.union(*(spline.reads for spline in asked.splines)), ROUNDS, pooled=True, quantiles=True)


def _samples(table: Table, scope: Scope, asked: _Wanted, _site: int) -> _Samples:
    if asked.where is not None:
        table = table.take(np.flatnonzero(parse_filter(asked.where, scope.dictionary).mask(table)))
    samples = [spline.sample(table.columns) for spline in asked.splines]
    patients = min(table.take(np.flatnonzero(np.isfinite(sample))).patients for sample in samples)
    return _Samples(list(map(Series.of, samples)), Census(patients, patients))


_COUNTS = Statistic[_Samples, Ranges]("range-counts", Ranges, lambda site, asked: range_counts(site.series, asked))
_SEARCH = SiteHalf(
    name="knots",
    private=False,
    options=_Wanted,
    needs=_search_needs,
    prepare=_samples,
    statistics=(_COUNTS,),
    census=lambda site: site.census,
)
