"""What a valid file holds, for the site's own staff to compare with what they expect."""

from collections.abc import Iterator

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.study.codes import quoted
from coxveil_core.study.dictionary import Category, Column, Dictionary, Event, Identifier, Number, Time
from coxveil_core.study.table import Table
from coxveil_core.study.time_grid import TimeGrid

_MOST_LEVELS = 8
_TINY_SITE = 10


def contents(table: Table, name: str, column: Column) -> tuple[int, str]:
    """The number of missing values, and a description of the rest."""
    if isinstance(column, Identifier):
        return 0, f"{table.patients:,} patients"
    values = _present(table, name)
    if isinstance(column, Event | Category):
        labels = column.labels if isinstance(column, Category) else ("censored", *column.names)
        counts = np.bincount(values.astype(np.int64), minlength=len(labels))
        text = ", ".join([f"{label}: {count:,}" for label, count in zip(labels, counts, strict=True)][:_MOST_LEVELS])
        text += ", ..." * (len(labels) > _MOST_LEVELS)
    else:
        text = f"{values.min():g} to {values.max():g}, median {np.median(values):g}" if len(values) else ""
    return table.rows - len(values), text


def doubts(table: Table, dictionary: Dictionary, *, thorough: bool) -> Iterator[str]:
    """Things that are allowed, but often point to a wrong unit or code.

    Unless `thorough`, it passes over what sound cohorts often show: a tiny site without events, and a study whose
    resolution is too coarse for most times, which an analysis that needs the grid reports for itself.
    """
    for name, column in dictionary.items():
        if isinstance(column, Identifier):
            continue
        values, subject = _present(table, name), f"The column {quoted(name)}"
        if not len(values):
            yield f"{subject} has no values, so an analysis that needs it leaves out all of this site's rows."
        elif isinstance(column, Event) and not values.any() and (thorough or len(values) > _TINY_SITE):
            yield f"{subject} records no events. Check its codes."
        elif isinstance(column, Number) and column.range:
            low, high = column.range
            if outside := np.count_nonzero((values < low) | (values > high)):
                yield (
                    f"{subject} lies outside the study's range of {low:g} to {high:g} in {outside:,} of its rows. "
                    "Check its unit, and look for codes that mean missing."
                )
        elif isinstance(column, Time):
            off_grid = np.count_nonzero(TimeGrid(column).misses(values))
            if off_grid and (thorough or 2 * off_grid <= len(values)):
                yield (
                    f"{subject} is off the study's resolution of {column.resolution:g} in {off_grid:,} of its rows. "
                    "Only analyses that pool the sites' risk sets refuse that."
                )


def _present(table: Table, name: str) -> Floats:
    return np.extract(~np.isnan(table.columns[name]), table.columns[name])
