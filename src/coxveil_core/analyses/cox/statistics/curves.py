"""Cumulative hazards for the job's profiles, from the baseline of the one site that it names."""

import numpy as np
from msgspec import Struct

from coxveil_core import limits
from coxveil_core.analyses.cox.hazard import Baseline, scaled
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.risk_sets import running_sums
from coxveil_core.analyses.cox.site_model import SiteModel
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import Nothing, Statistic
from coxveil_core.study.data_splines import any_knots

LARGEST_HAZARD = 2.0**40


class Fitted(Struct, frozen=True):
    beta: Floats
    covariance: Floats
    length: int
    knots: dict[str, list[float]] = {}


def curves_layout(points: int) -> Layout:
    return Layout(time=points, hazard=points, se=points)


def hazard_curve(
    baseline: Baseline, times: Floats, centred: Floats, beta: Floats, covariance: Floats, options: CoxOptions
) -> Floats:
    """Rows of times, cumulative hazards and their errors. Beyond `LARGEST_HAZARD` they read as that."""
    x, hazard = centred[:-1], baseline.hazard
    wanted = np.array(options.times, np.float64) if options.times else times[::-1]
    # 36 steps of a twelfth may come to just over 3, and the events there must count at 3.
    passed = np.searchsorted(times[::-1], wanted * (1 + 1e-12), "right")
    with np.errstate(over="ignore", invalid="ignore"):
        risk = np.exp(x @ beta + centred[-1] - baseline.shift)
        steps = (
            hazard.jump * risk,
            hazard.squared * risk**2,
            scaled(np.outer(hazard.jump, x) - baseline.jump_means(), risk),
        )
        cumulative, variance, gradient = (running_sums(step[::-1])[passed] for step in steps)
        se = np.sqrt(np.maximum(variance + ((gradient @ covariance) * gradient).sum(axis=1), 0.0))
    return np.array([wanted, np.fmin(cumulative, LARGEST_HAZARD), np.fmin(se, LARGEST_HAZARD)])


def _curve_lengths(site: SiteModel, _parameters: Nothing) -> Floats:
    options, lengths = site.options, {}
    if site.name == options.baseline_site:
        lengths = {
            part.index: len(options.times) or len(part.event_times()) for part in site.strata if part.event.any()
        }
    knots = any_knots(site.model.covariates.splines)
    return np.array([lengths.get(site.model.encode(profile, knots)[1], 0) for profile in options.profiles], np.float64)


def _curves(site: SiteModel, fitted: Fitted) -> Floats:
    if site.name != site.options.baseline_site:
        return np.zeros(curves_layout(min(fitted.length, limits.SLOTS)).length)
    profiles, curves = [site.model.encode(profile, fitted.knots) for profile in site.options.profiles], {}
    for risks, baseline in site.likelihood.baselines(fitted.beta):
        part = risks.sets.stratum
        for index, (x, stratum, offset) in enumerate(profiles):
            if stratum == part.index:
                centred = np.append(x, offset) - part.centre
                curves[index] = hazard_curve(
                    baseline, part.event_times(), centred, fitted.beta, fitted.covariance, site.options
                )
    time, hazard, se = np.concatenate([curves[index] for index in sorted(curves)], axis=1)
    return curves_layout(len(time)).pack(time=time, hazard=hazard, se=se)


CURVE_LENGTHS: Statistic[SiteModel, Nothing] = Statistic("curve-lengths", Nothing, _curve_lengths)
CURVES: Statistic[SiteModel, Fitted] = Statistic("curves", Fitted, _curves)
