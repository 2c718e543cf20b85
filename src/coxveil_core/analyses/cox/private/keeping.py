"""A private fit's baseline hazard at stated times.

The fit's own baseline is coarse, and smoothed by priors. One more round compares it with the events in cells that end
at those times, which corrects it and gives it an error that is known.
"""

import math

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.baseline import BaselineHazard, cumulative_hazards, survival_columns
from coxveil_core.analyses.cox.cautions import outside
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.private.fit import Fit
from coxveil_core.analyses.cox.private.piecewise import Hazard
from coxveil_core.analyses.cox.private.tallies import EVENTS_GAIN, TALLIES, TalliesAt
from coxveil_core.analyses.cox.result import Prediction
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import gaussian_blocks
from coxveil_core.engine.sums import Sums
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.model import Model

BASELINE_SHARE = 0.15
"""The part of the budget that the baseline takes from the fit."""
_LEVEL_SD, _CELL_SD = 0.5, 0.5
"""How far the fit's log rates may be off: all of a group's together, and each cell's apart."""
_CLEAR = 4.0
"""The fit's own cuts divide a cell only where a typical group has this many times the noise in events."""
_VAGUE = 0.35
"""A standard error of the log cumulative hazard at which its 95% interval spans a factor of four."""


def keep_baselines(sums: Sums, model: Model, fit: Fit, options: CoxOptions) -> list[BaselineHazard]:
    frame, times = fit.frame, np.unique(options.times)
    # Few patients reach a cap far above the share with an event, and a lower cap takes less noise.
    cap = float(np.clip(3.0 * fit.events / max(fit.patients, 1.0), 0.7, 2.5))
    cuts = _cuts(fit, times, sums.noise_sd(TalliesAt(frame, fit.hazard, cap).clip, sums.rho))
    overlap = _overlap(fit, cuts)
    fitted = np.maximum(np.exp(fit.hazard.log_rates) @ overlap, 1e-300)
    hazard = Hazard(fit.hazard.beta, np.log(fitted / np.maximum(overlap.sum(axis=0), 1e-100)), fit.hazard.clock)
    cells = structs.replace(frame, cuts=cuts, periods=1, drift=np.zeros((len(cuts) - 1, len(fit.beta))))
    at = TalliesAt(cells, hazard, cap)
    released = gaussian_blocks(sums, TALLIES, at, clip=at.clip, rho=sums.rho, own_from=frame.own_from("residuals"))

    to_axes = np.linalg.inv(frame.axes.to_terms)
    # Errors in the coefficients also move the level at second order, since exp is convex.
    spread = to_axes @ fit.errors.whole @ to_axes.T @ fit.shape.matrix
    convexity = np.trace(spread) ** 2 / 4 + np.trace(spread @ spread) / 2
    guessed = fit.cell_events @ (overlap / np.maximum(_overlap(fit, frame.cuts).diagonal(), 1e-100)[:, None])
    reached = cuts[1:] <= times[:, None]
    kept = []
    for group, centre in enumerate(frame.centres):
        site = None if frame.pooled else sums.scope.sites[group // frame.strata]
        if options.baseline_site not in (None, site):
            continue
        seen = released["residuals"][group], released["events"][group] / EVENTS_GAIN
        log_ratios, covariance = _correction(*seen, guessed[group], released.sd)
        parts = reached * fitted[group] * np.exp(log_ratios)
        totals = np.maximum(parts.sum(axis=1), 1e-300)
        shares = parts / totals[:, None]
        drift = (np.exp(fit.hazard.log_rates[group])[:, None] * overlap / fitted[group]).T @ frame.drift
        log_hazard = np.log(totals) - centre @ hazard.beta - frame.axes.origin @ fit.beta
        kept.append(
            BaselineHazard(
                site,
                model.strata[group % frame.strata],
                times.tolist(),
                [float(value) if time else None for time, value in zip(times, log_hazard, strict=True)],
                (((shares @ covariance) * shares).sum(axis=1) + convexity).tolist(),
                (frame.axes.origin + (centre + shares @ drift) @ to_axes).tolist(),
            )
        )
    return kept


def predictions(
    kept: list[BaselineHazard], model: Model, fit: Fit, options: CoxOptions, dictionary: Dictionary
) -> list[Prediction]:
    """For the job's profiles. They follow from the baselines, and so cost nothing more."""
    by_stratum, times, found = {one.stratum: one for one in kept}, np.array(options.times, dtype=np.float64), []
    for profile in options.profiles:
        x, stratum, offset = model.encode(profile)
        pieces = [(by_stratum[model.strata[stratum]], x[None])]
        (hazard,), (se,) = cumulative_hazards(pieces, np.array([offset]), fit.beta, fit.errors.whole, times)
        columns = (one.tolist() for one in (times, *survival_columns(hazard, se, options.level, log_log=True), hazard))
        curve = Prediction(profile, options.baseline_site, *columns)
        found.append(structs.replace(curve, outside=outside(profile, dictionary)))
    return found


def vagueness(kept: list[BaselineHazard]) -> list[str]:
    if not any(variance > _VAGUE**2 for one in kept for variance in one.variance):
        return []
    return [
        "At this ε the baseline hazard is poorly known at some times, and predicted survival has wide intervals. A "
        "pooled baseline, fewer strata and fewer times all leave less noise."
    ]


def _cuts(fit: Fit, times: Floats, noise: float) -> Floats:
    edges, events = fit.frame.cuts, np.append(0, np.cumsum(fit.cell_events.mean(axis=0)))
    cuts = {0.0, *times.tolist()}
    for edge, before in zip(edges[1:-1].tolist(), events[1:-1], strict=True):
        nearest = np.abs(np.interp(sorted(cuts), edges, events) - before).min()
        if edge < times[-1] and nearest > _CLEAR * noise:
            cuts.add(edge)
    return np.array(sorted(cuts))


def _overlap(fit: Fit, cuts: Floats) -> Floats:
    """The time that each of the fit's intervals shares with each cell, by the fit's clock."""
    own, clock = fit.frame.cuts, fit.hazard.clock
    if clock is not None:
        own, cuts = np.interp(own, *clock), np.interp(cuts, *clock)
    return np.asarray(np.maximum(np.minimum.outer(own[1:], cuts[1:]) - np.maximum.outer(own[:-1], cuts[:-1]), 0.0))


def _correction(residuals: Floats, events: Floats, guessed: Floats, sd: float) -> tuple[Floats, Floats]:
    """Each cell's log(observed / expected), shrunk against the noise alone, and its whole covariance."""
    noise, doubt = sd * math.hypot(1 / EVENTS_GAIN, 0.5), guessed / 2 + sd
    trust = doubt**2 / (doubt**2 + noise**2)
    # Halfway between observed and expected.
    size = np.maximum(guessed + trust * (events - residuals / 2 - guessed), max(sd / 2, 1.0))
    measured = 2 * np.arctanh(np.clip(residuals / (2 * size), -0.9, 0.9))
    error = (sd**2 + trust * (noise * measured) ** 2) / size**2
    prior = _LEVEL_SD**2 + _CELL_SD**2 * np.eye(len(size))
    gain = np.linalg.solve(prior + np.diag(error), prior).T
    return gain @ measured, prior - gain @ prior + np.diag(1 / size)
