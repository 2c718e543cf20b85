"""The opening rounds: counts, and the scale of each column, which sets the fixed-point grid of all that follows.

The study's ranges are only hints, so they are not used.
"""

from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.site_model import uses_grid
from coxveil_core.analyses.cox.statistics.inventory import (
    MOMENTS,
    OPENING,
    REACH,
    SURVEY,
    TOTALS,
    Centre,
    moments_layout,
    opening_layout,
    survey_layout,
)
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.errors import AnalysisError, NotEvaluableError
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.statistic import Nothing
from coxveil_core.numerics.bands import BAND_BITS, BANDS, highest
from coxveil_core.numerics.derivatives import Derivatives
from coxveil_core.study.design import LEFT_OUT_REASONS
from coxveil_core.study.model import Model
from coxveil_core.study.time_grid import TimeGrid

_SHORT_OPENING = 2_000
"""The values up to which one wide round is cheaper than a narrow and a wide one."""
_GUESSED_BOUND = 2.0**48
_LEAST_PRECISE = 2.0**-9
"""Times the number of sites, the smallest sum that the guessed bound leaves all its digits."""


class NoEventsError(AnalysisError):
    def __init__(self, message: str, patients: int) -> None:
        super().__init__(message)
        self.patients = patients


@dataclass(frozen=True)
class Inventory:
    rows: int
    events: int
    patients: int
    fractional: bool
    left_out: dict[str, int]
    heaviest: float
    """A bound on the weights."""
    reach: Floats
    """A bound on each column's distance from the centres that the sites chose."""
    size: Floats
    """A bound on each column's distance from zero, if the job needs a centre that all sites share."""
    grid_events: Ints
    """For a pooled fit, the events in each stratum at each point of the grid."""
    null: Derivatives | None = None
    """A stratified fit's derivatives at zero, if the first round has brought them."""
    unsplit_rows: int = 0
    """Fewer than `rows` where periods have split them."""


def take_inventory(sums: Sums, model: Model, options: CoxOptions, *, with_null: bool = False) -> Inventory:
    survey, null = _first_round(sums, model, options, with_null)
    totals, names = survey_layout(model, options).unpack(survey), _names(model)
    left_out = {reason: int(n) for reason, n in zip(LEFT_OUT_REASONS, totals["left_out"], strict=True) if n}
    if not totals["events"]:
        reasons = "".join(f"; {count:,} left out, {reason}" for reason, count in left_out.items())
        raise NoEventsError(
            f"There are no events to fit a model to ({int(totals['rows']):,} rows used{reasons}). Check the formula, "
            "any filter, and the event code in the study file.",
            int(totals["patients"]),
        )
    if uses_grid(options):
        TimeGrid(model.time).require_no_misses(int(totals["off_grid"]))
    reach, least = highest(totals["reach"], names), _LEAST_PRECISE * len(sums.scope.sites)
    if null is not None and null.squares[reach[:-1] > 0].min(initial=null.weight) < least:
        null = None
    return Inventory(
        int(totals["rows"]),
        int(totals["events"]),
        int(totals["patients"]),
        bool(totals["fractional"]),
        left_out,
        float(highest(totals["heaviest"], ["the weights"])[0]) if model.has_weights else 1.0,
        reach,
        highest(totals["size"], names if len(totals["size"]) else []),
        totals["grid_events"].astype(np.int64),
        null,
        int(totals["unsplit_rows"][0] if options.periods else totals["rows"]),
    )


def _first_round(sums: Sums, model: Model, options: CoxOptions, with_null: bool) -> tuple[Floats, Derivatives | None]:
    """The scale of the derivatives is not yet known, but four primes are wide enough for a guess."""
    layout = opening_layout(model, options)
    if with_null and layout.length <= min(_SHORT_OPENING, sums.capacity - FLAGS):
        with suppress(NotEvaluableError):
            both = layout.unpack(sums.exact(OPENING, Nothing(), layout.length, bounds=_GUESSED_BOUND, width=WIDEST))
            return both["survey"], Derivatives.of(both["null"], len(model.terms))
    return sums.counts(SURVEY, Nothing(), survey_layout(model, options).length).astype(np.float64), None


def shared_centre(sums: Sums, model: Model, inventory: Inventory) -> tuple[Floats, Floats]:
    """The mean of each column over all rows, and a bound on the distance from it."""
    columns = len(inventory.size)
    totals = sums.exact(TOTALS, Nothing(), columns, bounds=inventory.rows * inventory.size, width=WIDEST)
    centre = totals / inventory.rows
    if (inventory.size <= 2**BAND_BITS * inventory.reach).all():
        return centre, 2 * inventory.size
    return centre, highest(sums.counts(REACH, Centre(centre), BANDS * columns), _names(model))


def variances(sums: Sums, inventory: Inventory, centre: Floats, reach: Floats) -> Floats:
    """Of each term over all rows, unweighted, as R's `ridge` has it."""
    layout = moments_layout(len(centre) - 1)
    bounds = inventory.rows * layout.pack(first=reach[:-1], second=reach[:-1] ** 2)
    first, second = layout.unpack(
        sums.exact(MOMENTS, Centre(centre), layout.length, bounds=bounds, width=WIDEST)
    ).values()
    squares = second - first**2 / inventory.rows
    return np.where(squares > 1e-9 * second, squares / max(inventory.rows - 1, 1), 0.0)


def _names(model: Model) -> list[str]:
    return [*model.terms, "the offset"]
