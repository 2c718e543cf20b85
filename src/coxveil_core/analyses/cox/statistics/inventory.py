"""Counts, and the band, a factor of 256 wide, in which each column's largest value lies at a site."""

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.cohort import Stratum
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Nothing, Statistic
from coxveil_core.numerics.bands import BANDS, mark
from coxveil_core.numerics.derivatives import derivatives_layout
from coxveil_core.study.design import LEFT_OUT_REASONS
from coxveil_core.study.model import Model
from coxveil_core.study.time_grid import TimeGrid

_LANES = 64


class Centre(Struct, frozen=True):
    """Like every vector of columns here, it has an entry for each term and a last one for the offset."""

    centre: Floats


def survey_layout(model: Model, options: CoxOptions) -> Layout:
    columns = len(model.terms) + 1
    return Layout(
        rows=(),
        unsplit_rows=1 if options.periods else 0,
        events=(),
        patients=(),
        fractional=(),
        off_grid=(),
        left_out=len(LEFT_OUT_REASONS),
        heaviest=(1, BANDS),
        reach=(columns, BANDS),
        size=(columns if _shares_centre(options) else 0, BANDS),
        grid_events=(len(model.strata), TimeGrid(model.time).points if options.pooled else 0),
    )


def opening_layout(model: Model, options: CoxOptions) -> Layout:
    """The survey, and in the same round the derivatives at zero."""
    return Layout(survey=survey_layout(model, options).length, null=derivatives_layout(len(model.terms)).length)


def moments_layout(terms: int) -> Layout:
    return Layout(first=terms, second=terms)


def _survey(site: SiteModel, _parameters: Nothing) -> Floats:
    layout = survey_layout(site.model, site.options)
    heaviest = max((part.weights.max() for part in site.strata if part.weights is not None), default=0.0)
    events = np.zeros(layout.shapes["grid_events"])
    for part in site.strata if site.options.pooled else ():
        events[part.index] = np.bincount(site.grid.index(part.stop[part.event]), minlength=site.grid.points)
    return layout.pack(
        rows=site.rows,
        unsplit_rows=site.unsplit_rows,
        events=site.events,
        patients=site.census.patients,
        fractional=site.fractional,
        off_grid=site.off_grid,
        left_out=[site.left_out.get(reason, 0) for reason in LEFT_OUT_REASONS],
        heaviest=mark(np.array([heaviest])),
        reach=mark(_reach(site, None)),
        size=mark(_reach(site, np.zeros(site.terms + 1))) if _shares_centre(site.options) else 0,
        grid_events=events,
    )


def _opening(site: SiteModel, parameters: Nothing) -> Floats:
    null = site.likelihood.derivatives(np.zeros(site.terms))
    return opening_layout(site.model, site.options).pack(survey=_survey(site, parameters), null=null.vector())


def _totals(site: SiteModel, _parameters: Nothing) -> Floats:
    totals = np.zeros(site.terms + 1)
    for part in site.strata:
        totals += np.append(part.x.sum(axis=0), 0.0 if part.offset is None else part.offset.sum())
        totals += len(part.x) * part.centre
    return totals


def _moments(site: SiteModel, parameters: Centre) -> Floats:
    moments = np.zeros((2, site.terms))
    for part in site.strata:
        move, total = (part.centre - parameters.centre)[:-1], part.x.sum(axis=0)
        moments[0] += total + len(part.x) * move
        moments[1] += np.einsum("ij,ij->j", part.x, part.x) + move * (2 * total + len(part.x) * move)
    return moments_layout(site.terms).pack(first=moments[0], second=moments[1])


def _shares_centre(options: CoxOptions) -> bool:
    return options.pooled or options.lasso is not None or (options.ridge > 0 and options.ridge_scale)


def _reach(site: SiteModel, centre: Floats | None) -> Floats:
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


SURVEY: Statistic[SiteModel, Nothing] = Statistic("survey", Nothing, _survey)
OPENING: Statistic[SiteModel, Nothing] = Statistic("opening", Nothing, _opening)
TOTALS: Statistic[SiteModel, Nothing] = Statistic("totals", Nothing, _totals)
REACH: Statistic[SiteModel, Centre] = Statistic("reach", Centre, lambda site, at: mark(_reach(site, at.centre)).ravel())
MOMENTS: Statistic[SiteModel, Centre] = Statistic("moments", Centre, _moments)
