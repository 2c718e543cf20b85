"""Survival for a profile of covariates, as R's `survfit` predicts it from a Cox model."""

from dataclasses import replace

import numpy as np

from coxveil_core.analyses.cox.baseline import survival_columns
from coxveil_core.analyses.cox.options import CoxOptions, Profile
from coxveil_core.analyses.cox.pooled import Pooled
from coxveil_core.analyses.cox.result import Prediction
from coxveil_core.analyses.cox.statistics.curves import (
    CURVE_LENGTHS,
    CURVES,
    LARGEST_HAZARD,
    Fitted,
    curves_layout,
    hazard_curve,
)
from coxveil_core.analyses.cox.stratified import CoxPoint
from coxveil_core.arrays import Floats
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.errors import AnalysisError, InputError
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.statistic import Nothing, Scope
from coxveil_core.numerics.newton import Maximum
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.data_splines import Knots, any_knots
from coxveil_core.study.model import Model

MAX_PROFILES = 200
MAX_TIMES = 10_000


def check_predictions(scope: Scope, model: Model, options: CoxOptions) -> None:
    site = options.baseline_site
    if not (options.profiles or options.baseline):
        if site is not None or options.times:
            raise InputError(
                "A baseline site and prediction times are for predicted survival. Add a profile, or keep the baseline."
            )
        return
    if options.pooled == (site is not None) and (options.pooled or options.profiles):
        raise InputError("Predicted survival needs one baseline: either pool the fit, or name a baseline site.")
    if site is not None and site not in scope.sites:
        raise InputError(f"There is no site named {quoted(site)}. Choose from {listed(scope.sites)}.")
    if len(options.profiles) > MAX_PROFILES or len(options.times) > MAX_TIMES:
        raise InputError(f"One fit may predict for at most {MAX_PROFILES} profiles at {MAX_TIMES:,} times.")
    if not all(0 <= time <= model.time.max for time in options.times):
        raise InputError(f"Prediction times must lie between 0 and the study's horizon, {model.time.max:g}.")
    for profile in options.profiles:
        model.encode(profile, any_knots(model.covariates.splines))


def predict_pooled(
    pooled: Pooled, model: Model, options: CoxOptions, fit: Maximum[CoxPoint], covariance: Floats, knots: Knots
) -> list[Prediction | None]:
    """The driver already holds the pooled baseline. A profile whose stratum has no events gets None."""
    predictions: list[Prediction | None] = []
    for profile in options.profiles:
        x, stratum, offset = model.encode(profile, knots)
        if stratum not in pooled.strata:
            predictions.append(None)
            continue
        index, centred = pooled.strata.index(stratum), np.append(x, offset) - pooled.centre
        # The estimate is one tiny step beyond the last round, so the baseline follows it to first order.
        last, step = fit.point.baselines[index], fit.estimate - fit.point.beta
        baseline = replace(last, shift=last.shift + last.event_means() @ step)
        curve = hazard_curve(baseline, pooled.times[index], centred, fit.estimate, covariance, options)
        predictions.append(_prediction(profile, curve, options))
    return predictions


def predict_at_site(
    sums: Sums, model: Model, options: CoxOptions, beta: Floats, covariance: Floats, knots: Knots
) -> list[Prediction | None]:
    """The named site computes the curves, and the others add zeros."""
    lengths = sums.counts(CURVE_LENGTHS, Nothing(), len(options.profiles))
    total = int(lengths.sum())
    layout = curves_layout(total)
    if layout.length + FLAGS > sums.capacity:
        raise AnalysisError(f"The predicted curves would have {total:,} points. Give the times to predict at.")
    if not total:
        return [None] * len(lengths)
    bounds = layout.pack(time=model.time.max, hazard=LARGEST_HAZARD, se=LARGEST_HAZARD)
    fitted = Fitted(beta, covariance, total, {label: list(points) for label, points in knots.items()})
    curves = layout.unpack(sums.exact(CURVES, fitted, len(bounds), bounds=bounds, width=WIDEST))
    parts = np.split(np.array(list(curves.values())), np.cumsum(lengths)[:-1], axis=1)
    return [
        _prediction(profile, part, options) if part.size else None
        for profile, part in zip(options.profiles, parts, strict=True)
    ]


def _prediction(profile: Profile, curve: Floats, options: CoxOptions) -> Prediction:
    times, hazard, se = curve
    columns = (values.tolist() for values in (times, *survival_columns(hazard, se, options.level), hazard))
    return Prediction(profile, options.baseline_site, *columns)
