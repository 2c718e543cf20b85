"""Terms whose coefficients change at stated times, as after R's `survSplit` and an interaction with `strata(period)`.

Each row is repeated for every period that it reaches, and each period is a stratum. A stratum's events all lie within
its period, so no row needs a later start.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, pairwise

import numpy as np

from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study import bounds
from coxveil_core.study.codes import listed, number_text, quoted
from coxveil_core.study.covariates import Covariates
from coxveil_core.study.design import Design
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.syntax import parse
from coxveil_core.study.table import Table
from coxveil_core.study.terms import too_many_terms

MOST_CUTS = 20
_SLACK = 1 + 1e-12
"""A time that rounding put just past a cut still ends in the period before it."""


class Periods:
    """`cuts` are those of all terms together. With none, there is one period and nothing changes.

    Each coefficient is that of the covariates' column `source`, over the times in its `span`, or else always.
    """

    def __init__(self, covariates: Covariates, asked: Mapping[str, Sequence[float]]) -> None:
        own = {_label(covariates, text): _rising(text, cuts) for text, cuts in asked.items()}
        self.cuts = sorted({cut for cuts in own.values() for cut in cuts})
        self.count = len(self.cuts) + 1
        if len(own) < len(asked):
            raise InputError("Give the periods of each term once.")
        if len(self.cuts) > MOST_CUTS or len(covariates.strata) * self.count > bounds.STRATA:
            raise InputError(f"Periods may have {MOST_CUTS} cuts in all, and make {bounds.STRATA:,} strata. Use fewer.")
        columns = [
            (column, span)
            for index, label in enumerate(covariates.labels)
            for span in (_spans(own[label]) if label in own else [None])
            for column in np.flatnonzero(np.equal(covariates.assign, index)).tolist()
        ]
        if len(columns) > bounds.COEFFICIENTS:
            raise too_many_terms()
        self.source: list[int] = [column for column, _ in columns]
        self.spans = [span for _, span in columns]
        self.terms = tuple(covariates.names[at] + (f":{_name(span)}" if span else "") for at, span in columns)
        spans = _spans(self.cuts)
        self.strata = tuple(f"{one}, {_name(span)}" if own else one for one in covariates.strata for span in spans)
        active = [[span is None or span[0] <= start < span[1] for span in self.spans] for start, _ in spans]
        self._active = np.array(active, dtype=np.bool_)

    def terms_in(self, x: Floats, period: Ints | int) -> Floats:
        """From the covariates' columns to the coefficients'."""
        return np.where(self._active[period], x.take(np.array(self.source, dtype=np.int64), axis=1), 0.0)

    def split(self, design: Design) -> tuple[Design, Ints]:
        """With the row that each new one came from."""
        cuts = np.array(self.cuts)
        last = np.searchsorted(cuts * _SLACK, design.stop)
        first = 0 if design.start is None else np.minimum(np.searchsorted(cuts / _SLACK, design.start, "right"), last)
        rows = np.repeat(np.arange(len(last)), last - first + 1)
        period = last[rows] - (np.searchsorted(rows, rows, "right") - 1 - np.arange(len(rows)))
        ends = period == last[rows]

        def groupings() -> Iterator[Ints]:
            return (group[rows] * self.count + period for group in chain([design.stratum], design.groupings()))

        optional = {name: getattr(design, name) for name in ("offset", "weights", "cluster", "start")}
        split = replace(
            design,
            **{name: values[rows] for name, values in optional.items() if values is not None},
            x=self.terms_in(design.x[rows], period),
            stratum=design.stratum[rows] * self.count + period,
            patient=design.patient[rows],
            stop=np.where(ends, design.stop[rows], np.append(cuts, np.inf)[period]),
            event=design.event[rows] & ends,
            cause=design.cause[rows] * ends,
            groupings=groupings,
        )
        return split, rows


class PeriodModel(Model):
    """Its `terms` and `strata` are those of the `periods`, but its `design` is still to be split by them."""

    def __init__(self, spec: ModelSpec, dictionary: Dictionary, asked: Mapping[str, Sequence[float]]) -> None:
        super().__init__(spec, dictionary)
        self.periods = periods = Periods(self.covariates, asked)
        self.terms, self.strata = periods.terms, periods.strata
        self.ranges = self.ranges[periods.source].reshape(-1, 2)
        self.assign = tuple(self.assign[column] for column in periods.source)
        self.whole = parse_model(spec, dictionary)
        """The same model with no periods."""

    def design(self, table: Table) -> Design:
        return self.whole.design(table)


def _label(covariates: Covariates, text: str) -> str:
    label = text if text in covariates.labels else str(parse(text, "formula"))
    if label not in covariates.labels:
        raise InputError(
            f"Periods are for a term of the formula, not {quoted(text)}. It has {listed(covariates.labels)}."
        )
    return label


def _rising(text: str, cuts: Sequence[float]) -> Sequence[float]:
    if not cuts or not all(low * _SLACK**2 < high for low, high in _spans(cuts)):
        raise InputError(f"The periods of {quoted(text)} need one or more finite times, above zero and rising.")
    return cuts


def _spans(cuts: Sequence[float]) -> list[tuple[float, float]]:
    return list(pairwise([0.0, *map(float, cuts), math.inf]))


def _name(span: tuple[float, float]) -> str:
    return f"({number_text(span[0])},{number_text(span[1])}{']' if span[1] < math.inf else ')'}"
