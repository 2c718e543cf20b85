"""Survival for a profile of covariates, as R's `survfit` predicts it from a Cox model."""

from dataclasses import replace

import numpy as np
from msgspec import Struct

from coxveil_core import limits
from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.cox.hazard import Baseline, scaled
from coxveil_core.analyses.cox.newton import Maximum
from coxveil_core.analyses.cox.options import CoxOptions, Profile
from coxveil_core.analyses.cox.pooled import Pooled
from coxveil_core.analyses.cox.result import Prediction
from coxveil_core.analyses.cox.risk_sets import running_sums
from coxveil_core.analyses.cox.site import Site
from coxveil_core.analyses.cox.survey import Nothing, counts
from coxveil_core.analyses.inference import normal_quantile
from coxveil_core.analyses.query import FLAGS
from coxveil_core.analyses.sums import WIDEST, Sums
from coxveil_core.arrays import Floats
from coxveil_core.errors import AnalysisError
from coxveil_core.study.model import Model

_LARGEST_HAZARD = 2.0**40


class Fitted(Struct, frozen=True):
    beta: Floats
    covariance: Floats
    length: int


def predict_pooled(
    pooled: Pooled, model: Model, options: CoxOptions, fit: Maximum, covariance: Floats
) -> list[Prediction | None]:
    """The driver already holds the pooled baseline. A profile whose stratum has no events gets None."""
    predictions: list[Prediction | None] = []
    for profile in options.profiles:
        x, stratum, offset = model.encode(profile)
        if stratum not in pooled.strata:
            predictions.append(None)
            continue
        index, centred = pooled.strata.index(stratum), np.append(x, offset) - pooled.centre
        # The estimate is one tiny step beyond the last round, so the baseline follows it to first order.
        last, step = fit.point.baselines[index], fit.estimate - fit.point.beta
        baseline = replace(last, shift=last.shift + last.event_means() @ step)
        curve = _curve(baseline, pooled.times[index], centred, fit.estimate, covariance, options)
        predictions.append(_prediction(profile, curve, options))
    return predictions


def predict_at_site(
    sums: Sums, model: Model, options: CoxOptions, beta: Floats, covariance: Floats
) -> list[Prediction | None]:
    """The named site computes the curves, and the others add zeros."""
    lengths = counts(sums, CURVE_LENGTHS, Nothing(), len(options.profiles))
    total = int(lengths.sum())
    if 3 * total + FLAGS > limits.SLOTS:
        raise AnalysisError(f"The predicted curves would have {total:,} points. Give the times to predict at.")
    if not total:
        return [None] * len(lengths)
    bounds = np.repeat([model.time.max, _LARGEST_HAZARD, _LARGEST_HAZARD], total)
    curves = sums.exact(CURVES, Fitted(beta, covariance, total), 3 * total, bounds=bounds, width=WIDEST)
    parts = np.split(curves.reshape(3, total), np.cumsum(lengths)[:-1], axis=1)
    return [
        _prediction(profile, part, options) if part.size else None
        for profile, part in zip(options.profiles, parts, strict=True)
    ]


def _curve(
    baseline: Baseline, times: Floats, centred: Floats, beta: Floats, covariance: Floats, options: CoxOptions
) -> Floats:
    """Rows of times, cumulative hazards and their errors. Beyond `_LARGEST_HAZARD` they read as that."""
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
    return np.array([wanted, np.fmin(cumulative, _LARGEST_HAZARD), np.fmin(se, _LARGEST_HAZARD)])


def _prediction(profile: Profile, curve: Floats, options: CoxOptions) -> Prediction:
    times, hazard, se = curve
    survival, margin = np.exp(-hazard), normal_quantile(options.level) * se
    low, high = np.exp(-hazard - margin), np.exp(np.minimum(margin - hazard, 0.0))
    columns = (values.tolist() for values in (times, survival, survival * se, low, high, hazard))
    return Prediction(profile, options.baseline_site, *columns)


def _curve_lengths(site: Site, _parameters: Nothing) -> Floats:
    options, lengths = site.options, {}
    if site.name == options.baseline_site:
        lengths = {
            part.index: len(options.times) or len(part.event_times()) for part in site.strata if part.event.any()
        }
    return np.array([lengths.get(site.model.encode(profile)[1], 0) for profile in options.profiles], np.float64)


def _curves(site: Site, fitted: Fitted) -> Floats:
    if site.name != site.options.baseline_site:
        return np.zeros(3 * min(fitted.length, limits.SLOTS))
    profiles, curves = [site.model.encode(profile) for profile in site.options.profiles], {}
    for risks, baseline in site.likelihood.baselines(fitted.beta):
        part = risks.sets.stratum
        for index, (x, stratum, offset) in enumerate(profiles):
            if stratum == part.index:
                centred = np.append(x, offset) - part.centre
                curves[index] = _curve(
                    baseline, part.event_times(), centred, fitted.beta, fitted.covariance, site.options
                )
    return np.concatenate([curves[index] for index in sorted(curves)], axis=1).ravel()


CURVE_LENGTHS: Statistic[Site, Nothing] = Statistic("curve-lengths", Nothing, _curve_lengths)
CURVES: Statistic[Site, Fitted] = Statistic("curves", Fitted, _curves)
