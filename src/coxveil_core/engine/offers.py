"""What an analysis offers the later steps of a plan. It declares them in `offers.py`, in its own folder."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np

from coxveil_core.arrays import Floats
from coxveil_core.kernel.rowwise import require_shapes
from coxveil_core.study.covariates import Covariates
from coxveil_core.study.dictionary import Number
from coxveil_core.study.table import Table

INDICATOR = Number(range=(0, 1), levels=(0, 1))


@dataclass(frozen=True)
class Offer:
    """A `Derived` column with no name yet, and with the same duty. `numbers` takes its inputs from the result."""

    column: Number
    reads: frozenset[str]
    length: int
    compute: Callable[[Table, Floats], Floats]
    numbers: Callable[[Any], Iterable[float]]
    discrete: bool = False


def estimates(result: Any) -> list[float]:
    """A model's coefficients. An aliased term has none, and adds nothing to a score."""
    return [row.estimate or 0.0 for row in result.coefficients]


def linear_predictor(covariates: Covariates, table: Table, coefficients: Floats, origin: Floats) -> Floats:
    """With any offset, and NaN for a row that lacks a value. BLAS would add in an order that depends on other rows."""
    require_shapes((coefficients, origin.shape))
    with np.errstate(all="ignore"):
        coded = covariates.evaluate(table.columns, table.rows)
        total = np.zeros(table.rows) if coded.offset is None else coded.offset.copy()
        for coefficient, column, centre in zip(coefficients, coded.x, origin, strict=True):
            total += coefficient * (column - centre)
    return np.where(coded.defined & np.isfinite(total), total, np.nan)
