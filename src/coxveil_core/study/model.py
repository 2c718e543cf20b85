"""From a formula and the study's dictionary to each site's design matrix. Nothing is derived from the data."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from coxveil_core.arrays import Bools, Ints
from coxveil_core.study.design import LEFT_OUT_REASONS as LEFT_OUT_REASONS
from coxveil_core.study.design import Design as Design
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.events import Events
from coxveil_core.study.expressions import compile_expression
from coxveil_core.study.predictors import ModelSpec as ModelSpec
from coxveil_core.study.predictors import Predictors, SameColumns
from coxveil_core.study.response import split_formula
from coxveil_core.study.table import Table
from coxveil_core.study.time_scale import TimeScale


class Model(Predictors):
    """A survival model.

    `causes`, `outcomes`, `competing` and `composite` are those of `Events`. Only a `reversible` model, which is one
    for curves, may count censoring as the event or ask for causes apart, since in any other that is a mistake.
    """

    def __init__(self, spec: ModelSpec, dictionary: Dictionary, *, reversible: bool = False) -> None:
        self.response, side = split_formula(spec.formula)
        self.time = TimeScale(self.response, dictionary)
        self._events = events = Events(self.response.status, dictionary)
        self.causes, self.outcomes = events.causes, events.outcomes
        self.competing, self.composite = events.competing, events.composite
        if 0 in self.outcomes and not reversible:
            raise events.refusal("holds for the code that means censored")
        if self.response.multistate and self.competing and not reversible:
            raise events.refusal('asks for a multi-state model. Fit one cause at a time, as in `status == "relapse"`')
        self._response_tests = [
            compile_expression(test, dictionary) for test in self.response.covariate_tests(dictionary)
        ]
        self.has_start = self.response.entry is not None
        super().__init__(spec, side, self.response.columns, dictionary)

    def design(self, table: Table) -> Design:
        """A row's fate and values depend on that row alone, and no value makes it raise."""
        values = table.columns
        with np.errstate(all="ignore"):
            start, stop = self.time.evaluate(values, table.rows)
            occurs, known = self._events.evaluate(values, table.rows)
            followed = np.isfinite(stop) & known & (start is None or np.isfinite(start))
            lasting = start is None or start < stop

        def groups(kept: Bools) -> Iterator[Ints]:
            return ((test.evaluate(values)[kept] == 1).astype(np.int64) for test in self._response_tests)

        rows = self._rows(table, followed, lasting, groups)
        kept, event = rows.kept, occurs[rows.kept]
        return Design(
            **vars(rows),
            stop=stop[kept],
            start=None if start is None else start[kept],
            event=event,
            cause=self._events.cause(values, kept, event),
        )


def parse_model(spec: ModelSpec, dictionary: Dictionary) -> Model:
    """Shared between callers, so treat it as read-only. Replicates and blocks of rows ask for one model many times."""
    return _shared_model(spec, SameColumns(dictionary))


@lru_cache(maxsize=32)
def _shared_model(spec: ModelSpec, columns: SameColumns) -> Model:
    return Model(spec, columns.dictionary)
