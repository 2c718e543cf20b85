"""Each kind of prediction, as an estimate, a standard error and an interval."""

import numpy as np

from coxveil.analyst.predicting.model import SavedModel, Terms
from coxveil_core.analyses.cox.baseline import TIME_TOLERANCE, BaselineHazard, cumulative_hazards, survival_columns
from coxveil_core.arrays import Floats
from coxveil_core.errors import InputError
from coxveil_core.numerics.inference import half_width
from coxveil_core.study.codes import listed, quoted

_NO_BASELINE = (
    "This fit kept no baseline hazard, which that type needs. Fit again with --baseline --times T,... (in Python or "
    "a plan, `baseline` and `times`). The types lp and risk need none."
)


def linear(model: SavedModel, x: Floats, offset: Floats, level: float) -> list[Floats]:
    """`x` has a column for every coefficient. A linear model's interval is Student's, and is for the mean."""
    quantile = half_width(level, model.outcome.result.get("t_df"))
    eta, se = x @ model.beta + offset, np.sqrt(np.maximum(((x @ model.covariance) * x).sum(axis=1), 0.0))
    return [eta, se, eta - quantile * se, eta + quantile * se]


def transformed(columns: list[Floats], family: str | None) -> list[Floats]:
    """By the inverse of the link, which is exp for a Cox model. The standard error is the delta method's."""
    if family == "gaussian":
        return columns
    eta, se, low, high = columns
    if family == "binomial":
        mean, rest, low, high = (np.exp(-np.logaddexp(0.0, -values)) for values in (eta, -eta, low, high))
        return [mean, se * mean * rest, low, high]
    return [np.exp(eta), se * np.exp(eta), np.exp(low), np.exp(high)]


def with_intercept(model: SavedModel, x: Floats, site: str | None) -> Floats:
    intercepts = np.zeros((len(x), model.intercepts))
    if model.intercepts > 1:
        rows = zip(model.outcome.sites, model.outcome.result["coefficients"], strict=False)
        known = [name for name, row in rows if row["estimate"] is not None]
        intercepts[:, model.outcome.sites.index(_chosen(site, known, "an intercept"))] = 1.0
    else:
        intercepts[:] = 1.0
    return np.hstack([intercepts, x])


def baselines_of(model: SavedModel, site: str | None) -> list[BaselineHazard]:
    if not model.baselines:
        raise InputError(_NO_BASELINE)
    sites = list(dict.fromkeys(kept.site for kept in model.baselines if kept.site is not None))
    if not sites and site is not None:
        raise InputError("This fit has one baseline for all sites. Leave the site out.")
    chosen = _chosen(site, sites, "a baseline hazard") if sites else None
    return [kept for kept in model.baselines if kept.site == chosen]


def times_of(model: SavedModel, baselines: list[BaselineHazard], times: tuple[float, ...]) -> Floats:
    """A baseline that was kept at stated times is unknown between them."""
    stated = sorted(set(model.outcome.options.get("times", ())))
    if not times and not stated:
        raise InputError("Give the times to predict survival at.")
    if not all(0 <= time < np.inf for time in times):
        raise InputError("Times must be finite, and not negative.")
    for time in times if stated else ():
        if not np.isclose(time, stated, rtol=TIME_TOLERANCE / 2, atol=0).any():
            raise InputError(
                f"This fit kept its baseline hazard only at {', '.join(f'{one:.15g}' for one in stated[:12])}"
                f"{', ...' * (len(stated) > 12)}. To predict at {time:.15g}, fit again with that among the times."
            )
    return np.array(times or stated, dtype=np.float64)


def survival(
    model: SavedModel, terms: Terms, baselines: list[BaselineHazard], times: Floats, level: float
) -> list[Floats]:
    """By row and time. A row whose stratum has no baseline gets NaN."""
    hazard, se = np.full((2, len(terms.x), len(times)), np.nan)
    by_stratum, periods = {kept.stratum: kept for kept in baselines}, model.periods
    for stratum in np.unique(terms.stratum[terms.defined]):
        rows = terms.defined & (terms.stratum == stratum)
        names = enumerate(periods.strata[stratum * periods.count : (stratum + 1) * periods.count])
        if pieces := [
            (by_stratum[name], periods.terms_in(terms.x[rows], at)) for at, name in names if name in by_stratum
        ]:
            hazard[rows], se[rows] = cumulative_hazards(pieces, terms.offset[rows], model.beta, model.covariance, times)
    return survival_columns(hazard, se, level, log_log=model.outcome.privacy is not None)


def complement(columns: list[Floats]) -> list[Floats]:
    """What a Fine-Gray model calls survival is one minus the cumulative incidence."""
    estimate, se, low, high = columns
    return [1 - estimate, se, 1 - high, 1 - low]


def _chosen(site: str | None, sites: list[str], what: str) -> str:
    if site is None and len(sites) > 1:
        raise InputError(f"Each site has {what} of its own. Name the site to predict for: {listed(sites)}.")
    if site is not None and site not in sites:
        raise InputError(f"No site named {quoted(site)} has {what} in this fit. Choose from {listed(sites)}.")
    return site or sites[0]
