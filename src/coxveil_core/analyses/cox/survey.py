"""The opening rounds: counts, and the scale of each column, which sets the fixed-point grid of all that follows.

The study's ranges are only hints, so they are not used. A site marks the band, a factor of 256 wide, in which each
column's largest value lies, and the sum shows the highest band that any site marked.
"""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.cox.cohort import Stratum
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.site import Site, uses_grid
from coxveil_core.analyses.query import site_capacity_bits
from coxveil_core.analyses.sums import WIDEST, P, Sums
from coxveil_core.analyses.time_grid import TimeGrid
from coxveil_core.arrays import Floats, Ints
from coxveil_core.errors import AnalysisError
from coxveil_core.study.design import LEFT_OUT_REASONS
from coxveil_core.study.model import Model

_BAND_BITS = 8
_MIDDLE_BAND = 20
_BANDS = 2 * _MIDDLE_BAND + 1
_COUNTS = 5 + len(LEFT_OUT_REASONS)
_LANES = 64


class Nothing(Struct, frozen=True):
    pass


class Centre(Struct, frozen=True):
    """Like every vector of columns here, it has an entry for each term and a last one for the offset."""

    centre: Floats


@dataclass(frozen=True)
class Survey:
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


def counts(sums: Sums, statistic: Statistic[Site, P], parameters: P, length: int) -> Ints:
    """Whole numbers, on a single prime where they fit."""
    most = 2.0 ** site_capacity_bits(1, len(sums.scope.sites)) - 1
    return sums.exact(statistic, parameters, length, bounds=most, width=1).astype(np.int64)


def take_survey(sums: Sums, model: Model, options: CoxOptions) -> Survey:
    grid, names = TimeGrid(model.time), _names(model)
    marks = _BANDS * (1 + len(names) * (2 if _shares_centre(options) else 1))
    cells = len(model.strata) * grid.points if options.pooled else 0
    totals = counts(sums, SURVEY, Nothing(), _COUNTS + marks + cells)
    rows, events, patients, fractional, off_grid, *left = totals[:_COUNTS].tolist()
    left_out = {reason: count for reason, count in zip(LEFT_OUT_REASONS, left, strict=True) if count}
    if not events:
        reasons = "".join(f"; {count:,} left out, {reason}" for reason, count in left_out.items())
        raise AnalysisError(
            f"There are no events to fit a model to ({rows:,} rows used{reasons}). Check the formula, any filter, "
            "and the event code in the study file."
        )
    if uses_grid(options):
        grid.require_no_misses(off_grid)
    heaviest, reach, size = np.split(totals[_COUNTS : _COUNTS + marks], [_BANDS, _BANDS * (1 + len(names))])
    return Survey(
        rows,
        events,
        patients,
        fractional > 0,
        left_out,
        float(_highest(heaviest, ["the weights"])[0]) if model.has_weights else 1.0,
        _highest(reach, names),
        _highest(size, names if len(size) else []),
        totals[_COUNTS + marks :].reshape(len(model.strata), cells // len(model.strata)),
    )


def shared_centre(sums: Sums, model: Model, survey: Survey) -> tuple[Floats, Floats]:
    """The mean of each column over all rows, and a bound on the distance from it."""
    columns = len(survey.size)
    totals = sums.exact(TOTALS, Nothing(), columns, bounds=survey.rows * survey.size, width=WIDEST)
    centre = totals / survey.rows
    if (survey.size <= 2**_BAND_BITS * survey.reach).all():
        return centre, 2 * survey.size
    return centre, _highest(counts(sums, REACH, Centre(centre), _BANDS * columns), _names(model))


def variances(sums: Sums, survey: Survey, centre: Floats, reach: Floats) -> Floats:
    """Of each term over all rows, unweighted, as R's `ridge` has it."""
    terms = len(centre) - 1
    bounds = survey.rows * np.concatenate([reach[:-1], reach[:-1] ** 2])
    first, second = sums.exact(MOMENTS, Centre(centre), 2 * terms, bounds=bounds, width=WIDEST).reshape(2, terms)
    squares = second - first**2 / survey.rows
    return np.where(squares > 1e-9 * second, squares / max(survey.rows - 1, 1), 0.0)


def _survey(site: Site, _parameters: Nothing) -> Floats:
    heaviest = max((part.weights.max() for part in site.strata if part.weights is not None), default=0.0)
    parts = [
        [site.rows, site.events, site.census.patients, site.fractional, site.off_grid],
        [site.left_out.get(reason, 0) for reason in LEFT_OUT_REASONS],
        _mark(np.array([heaviest])),
        _mark(_reach(site, None)),
    ]
    if _shares_centre(site.options):
        parts.append(_mark(_reach(site, np.zeros(site.terms + 1))))
    if site.options.pooled:
        events = np.zeros((len(site.model.strata), site.grid.points))
        for part in site.strata:
            events[part.index] = np.bincount(site.grid.index(part.stop[part.event]), minlength=site.grid.points)
        parts.append(events.ravel())
    return np.concatenate([np.asarray(part, np.float64) for part in parts])


def _totals(site: Site, _parameters: Nothing) -> Floats:
    totals = np.zeros(site.terms + 1)
    for part in site.strata:
        totals += np.append(part.x.sum(axis=0), 0.0 if part.offset is None else part.offset.sum())
        totals += len(part.x) * part.centre
    return totals


def _moments(site: Site, parameters: Centre) -> Floats:
    moments = np.zeros((2, site.terms))
    for part in site.strata:
        move, total = (part.centre - parameters.centre)[:-1], part.x.sum(axis=0)
        moments[0] += total + len(part.x) * move
        moments[1] += np.einsum("ij,ij->j", part.x, part.x) + move * (2 * total + len(part.x) * move)
    return moments.ravel()


def _shares_centre(options: CoxOptions) -> bool:
    return options.pooled or (options.ridge > 0 and options.ridge_scale)


def _names(model: Model) -> list[str]:
    return [*model.terms, "the offset"]


def _reach(site: Site, centre: Floats | None) -> Floats:
    reach: Floats = np.zeros(site.terms + 1)
    for part in site.strata:
        reach = np.maximum(reach, _largest(part) + (0.0 if centre is None else np.abs(part.centre - centre)))
    return reach


def _largest(stratum: Stratum) -> Floats:
    # numpy reduces long rows much faster than short ones, so several rows are laid side by side.
    x, offset = stratum.x, stratum.offset
    runs, terms = len(x) // _LANES, x.shape[1]
    wide = x[: runs * _LANES].reshape(runs, _LANES * terms)
    lanes = np.maximum(wide.max(axis=0, initial=0.0), -wide.min(axis=0, initial=0.0)).reshape(_LANES, terms)
    largest = np.vstack([lanes, np.abs(x[runs * _LANES :])]).max(axis=0)
    return np.append(largest, 0.0 if offset is None else np.abs(offset).max())


def _mark(values: Floats) -> Floats:
    bands = -(-np.frexp(np.minimum(values, 1e300))[1] // _BAND_BITS) + _MIDDLE_BAND
    marks = np.zeros((len(values), _BANDS))
    marks[np.arange(len(values)), np.clip(bands, 0, _BANDS - 1)] = values > 0
    return marks.ravel()


def _highest(marks: Ints, names: list[str]) -> Floats:
    """The top of each column's highest marked band, or zero."""
    bounds = np.zeros(len(names))
    for column, (name, marked) in enumerate(zip(names, marks.reshape(-1, _BANDS), strict=True)):
        if marked.any():
            band = int(np.flatnonzero(marked)[-1])
            if band in (0, _BANDS - 1):
                raise AnalysisError(
                    f"The values of {name} are too {'large' if band else 'small'} to work with. Change the unit, so "
                    "that they vary by between 1e-45 and 1e45."
                )
            bounds[column] = 2.0 ** (_BAND_BITS * (band - _MIDDLE_BAND))
    return bounds


SURVEY: Statistic[Site, Nothing] = Statistic("survey", Nothing, _survey)
TOTALS: Statistic[Site, Nothing] = Statistic("totals", Nothing, _totals)
REACH: Statistic[Site, Centre] = Statistic("reach", Centre, lambda site, at: _mark(_reach(site, at.centre)))
MOMENTS: Statistic[Site, Centre] = Statistic("moments", Centre, _moments)
