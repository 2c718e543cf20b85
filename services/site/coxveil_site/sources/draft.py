"""A first version of a study's dictionary, proposed from a sample."""

from collections.abc import Mapping

import numpy as np

from coxveil_core.study.dictionary import Category, Column, Number, Time
from coxveil_site.sources.formats import DataSource
from coxveil_site.sources.guesses import rounded_up
from coxveil_site.sources.inference import Sample
from coxveil_site.sources.layout import Layout

_ROWS_PER_LEVEL = 2


def draft_dictionary(
    sources: Mapping[str, DataSource], formula: str | None, layouts: Mapping[str, Layout | None]
) -> tuple[dict[str, Column], list[str]]:
    """The proposed columns, with round ranges, and the names of those left out."""
    sample = Sample(sources, formula, layouts)
    sample.adopt_id()
    columns: dict[str, Column] = {}
    left_out = list(sample.left_out)
    for name, column in sample.dictionary.items():
        values = sample.values.get(name, np.empty(0))
        values = values[np.isfinite(values)]
        if isinstance(column, Category) and len(column.levels) > max(2, len(values) / _ROWS_PER_LEVEL):
            left_out.append(name)  # Names, dates and notes must not end up in a public file as levels.
        elif isinstance(column, Number) and column.levels and set(column.levels) <= {0, 1}:
            columns[name] = Number((0.0, 1.0), (0, 1))
        elif isinstance(column, Number) and len(values):
            low, high = -rounded_up(-float(values.min()), 1) + 0.0, rounded_up(float(values.max()), 1)
            # A sample need not show every value, so only a factor or a 0/1 column gets levels.
            levels = column.levels if name in sample.factors else None
            columns[name] = Number((low, high) if -np.inf < low < high < np.inf else None, levels)
        elif isinstance(column, Time):
            columns[name] = Time(rounded_up(column.max, 1), column.resolution, column.round_up)
        else:
            columns[name] = column
    return columns, left_out
