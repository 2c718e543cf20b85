"""The opening rounds: who lacks what, the consent of a site that stands alone, and each predictor's scale."""

from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.imputation.result import ImputedColumn
from coxveil_core.analyses.imputation.statistics import CONSENT, MOMENTS, SURVEY, moments_layout, survey_layout
from coxveil_core.analyses.imputation.variables import MOST_LEVELS, Equations
from coxveil_core.arrays import Floats
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.statistic import Nothing
from coxveil_core.numerics.bands import highest
from coxveil_core.study.codes import quoted

CHAINS_STEP, CONSENT_STEP = "imputation", "sole holder of missing values"
_CONSTANT = 1e-13


@dataclass(frozen=True)
class Inventory:
    """`columns` are the variables that lack a value, by index. Indicators have a `spread` of 1."""

    rows: int
    left_out: int
    incomplete: int
    columns: dict[int, ImputedColumn]
    centre: Floats
    spread: Floats


def take_inventory(sums: Sums, equations: Equations) -> Inventory:
    chains, layout = enter(sums, CHAINS_STEP), survey_layout(equations)
    survey = layout.unpack(chains.counts(SURVEY, Nothing(), layout.length).astype(np.float64))
    rows = int(survey["rows"])
    if not rows:
        raise AnalysisError("There are no rows to impute. Check the filter, and whether the response is missing.")
    if survey["patients"] < rows:
        raise AnalysisError(
            "Some patients have several rows, and imputation would give each row its own value. Use one row for each "
            "patient, or do not impute."
        )
    if (sole := survey["holders"] == 1).any() and len(sums.scope.sites) > 1:
        enter(sums, CONSENT_STEP, numbers=sole.ravel()).counts(CONSENT, Nothing(), 1)

    names = ["the response"] * equations.width
    for variable in equations.variables:
        names[variable.block] = [variable.name] * variable.width
    size, layout = highest(survey["size"], names), moments_layout(equations)
    bounds = 2 * rows * layout.pack(incomplete=1, missing=1, count=1, first=size, second=size**2)
    found = layout.unpack(chains.exact(MOMENTS, Nothing(), layout.length, bounds=bounds, width=WIDEST))
    columns = _incomplete(equations, rows, found["missing"], survey["lacking"])
    centre, squares = found["first"] / found["count"], found["second"] / found["count"]
    variance = squares - centre**2
    spread = np.sqrt(np.where(variance > _CONSTANT * squares, variance, np.where(squares > 0, squares, 1.0)))
    for block in (equations.site_block, *(one.block for one in equations.variables if one.discrete)):
        spread[block] = 1.0
    centre[0] = 0.0
    return Inventory(rows, int(survey["left_out"]), int(found["incomplete"]), columns, centre, spread)


def _incomplete(equations: Equations, rows: int, missing: Floats, lacking: Floats) -> dict[int, ImputedColumn]:
    columns = {}
    for index in np.flatnonzero(missing).tolist():
        variable, seen = equations.variables[index], rows - int(missing[index])
        name = quoted(variable.name)
        if not seen:
            raise AnalysisError(f"No site has a value of {name} in these rows, so it cannot be imputed. Drop it.")
        if not variable.outputs:
            raise AnalysisError(
                f"{name} has missing values, and only a category with 2 to {MOST_LEVELS} levels can be imputed. "
                f'Leave those rows out with the filter "!is.na({variable.scale.node})".'
            )
        if seen <= equations.width:
            raise AnalysisError(
                f"Only {seen:,} rows have {name}, too few for an imputation model with {equations.width - 1} "
                "predictors. Drop it, or use fewer terms."
            )
        counts = int(missing[index]), int(lacking[index])
        columns[index] = ImputedColumn(variable.name, str(variable.scale.node), variable.method, *counts)
    return columns
