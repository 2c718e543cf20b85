"""The opening round: counts, and the scale and mean of each column. The study's ranges are only hints."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.glm.options import FamilyName
from coxveil_core.analyses.glm.statistics import SURVEY, TOTALS, Survey, survey_layout
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.errors import AnalysisError, NotEvaluableError
from coxveil_core.kernel.statistic import Nothing
from coxveil_core.numerics.bands import highest
from coxveil_core.study.design import LEFT_OUT_REASONS
from coxveil_core.study.regression import Regression

_USUAL_TOTAL = 2.0**48
"""Totals up to this ride along with the counts, which saves a round unless a column's unit is extreme."""


@dataclass(frozen=True)
class Inventory:
    """`size` and `means` cover each term, the offset and the response."""

    rows: int
    patients: int
    clusters: int
    fractional: bool
    """Whether some count, or number of successes, is not whole."""
    left_out: dict[str, int]
    weight: float
    heaviest: float
    size: Floats
    """A bound on the distance from zero."""
    means: Floats


def take_inventory(sums: Sums, model: Regression, family: FamilyName) -> Inventory:
    layout, with_totals = survey_layout(len(model.terms)), True
    try:
        found = layout.unpack(sums.exact(SURVEY, Survey(True), layout.length, bounds=_USUAL_TOTAL, width=WIDEST))
    except NotEvaluableError:
        found, with_totals = layout.unpack(sums.counts(SURVEY, Survey(False), layout.length).astype(np.float64)), False
    left_out = {reason: int(n) for reason, n in zip(LEFT_OUT_REASONS, found["left_out"], strict=True) if n}
    rows = int(found["rows"])
    if not rows:
        reasons = "; ".join(f"{count:,} left out, {reason}" for reason, count in left_out.items()) or "no site has any"
        raise AnalysisError(f"There are no rows to fit a model to ({reasons}). Check the formula and any filter.")
    if found["invalid"]:
        raise _invalid(model.response_label, family, f"{int(found['invalid']):,} of {rows:,} rows")
    bands = highest(found["size"], [*model.terms, "the offset", model.response_label, "the weights"])
    size, heaviest, totals = bands[:-1], float(bands[-1]) if model.has_weights else 1.0, found["totals"]
    bounds = heaviest * np.append(size, 1.0)
    if not with_totals or ((bounds > 0) & (bounds < 1)).any():
        totals = sums.exact(TOTALS, Nothing(), len(bounds), bounds=rows * bounds, width=WIDEST)
    counts = int(found["patients"]), int(found["clusters"]), bool(found["fractional"])
    return Inventory(rows, *counts, left_out, float(totals[-1]), heaviest, size, totals[:-1] / totals[-1])


def _invalid(response: str, family: FamilyName, rows: str) -> AnalysisError:
    if family == "poisson":
        return AnalysisError(
            f"A Poisson model needs counts, but {response} is negative in {rows}. If that is a code for a missing "
            "value, declare it or filter those rows out. Otherwise use the gaussian family."
        )
    return AnalysisError(
        f"A binomial response must lie between 0 and 1, but {response} does not in {rows}. Write a test, as in "
        "`I(x == 2) ~ ...`, or give successes as a proportion, with the numbers of trials as weights."
    )
