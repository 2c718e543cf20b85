"""Tests of a private fit. Each is a χ² test whose covariance adds the noise to the sampling variance."""

import numpy as np

from coxveil_core.analyses.cox.options import Transform
from coxveil_core.analyses.cox.private.fit import Fit
from coxveil_core.analyses.cox.private.newton import occupied_widths
from coxveil_core.analyses.cox.private.statistics import TREND, TrendAt
from coxveil_core.analyses.cox.result import Comparison, ProportionalHazards, TermTest
from coxveil_core.arrays import Floats, Ints
from coxveil_core.engine.blocks import gaussian_blocks
from coxveil_core.engine.sums import Sums
from coxveil_core.numerics.inference import ChiSquared, chi_squared
from coxveil_core.study.model import Model

TREND_SHARE = 0.2
"""The part of the budget that the test of proportional hazards takes from the fit."""
_VARIANCE_TREND = 0.15
"""How much the covariates' variance is expected to change with time. Only by that does the fit's error move a trend."""


def check_proportional_hazards(sums: Sums, model: Model, fit: Fit, transform: Transform) -> ProportionalHazards:
    """One round: the score for adding x·g(t) to the model, as in R's `cox.zph`, with g constant in each interval."""
    frame, events = fit.frame, fit.cell_events.sum(axis=0)
    g = _transformed(fit, transform)
    g = g - np.average(g, weights=events)
    g /= max(float(np.abs(g).max()), 1e-100)
    clip = frame.bounds.reach * frame.bounds.events
    released = gaussian_blocks(sums, TREND, TrendAt(frame, fit.hazard, g), clip=clip, rho=sums.rho)

    to_terms, squares = frame.axes.to_terms, float(np.average(g**2, weights=events))
    back = np.linalg.inv(to_terms)
    # Here too little information would make the test too eager, so the estimate is raised by its error.
    information = events.sum() * (fit.shape.matrix + np.diag(fit.shape.errors.diagonal()) / 2)
    misfit = _VARIANCE_TREND**2 * information @ back @ fit.errors.whole @ back.T @ information
    identity = np.eye(len(back))
    variance = squares * (information + misfit) + (fit.leak * squares + released.sd**2) * identity
    score, variance = back.T @ released["trend"], back.T @ variance @ back

    assign = np.array(model.assign)
    rows = [
        TermTest(model.labels[label], _test(score, variance, np.flatnonzero(assign == label)))
        for label in np.unique(assign)
    ]
    return ProportionalHazards(transform, rows, _test(score, variance, np.arange(len(score))))


def compare(model: Model, fit: Fit, formula: str, kept: Ints) -> Comparison:
    """A Wald test of the dropped terms, which releases nothing more.

    It goes by the estimate before shrinkage, whose mean is zero under the null whatever the other terms' effects.
    """
    dropped = np.setdiff1d(np.arange(len(model.terms)), kept)
    test = _test(fit.unshrunk, fit.unshrunk_covariance, dropped)
    return Comparison(formula, [model.terms[index] for index in dropped], None, test, "private-wald")


def _transformed(fit: Fit, transform: Transform) -> Floats:
    """g at the middle of each interval."""
    events, widths = fit.cell_events.sum(axis=0), occupied_widths(fit.frame.cuts)
    if transform == "rank":
        return np.asarray(np.cumsum(events) - events / 2)
    if transform == "km":
        hazards = np.exp(np.average(fit.hazard.log_rates, axis=0, weights=fit.cell_events)) * widths
        return np.asarray(-np.expm1(hazards / 2 - np.cumsum(hazards)))
    middles: Floats = fit.frame.cuts[:-1] + widths / 2
    return np.log(middles) if transform == "log" else middles


def _test(values: Floats, covariance: Floats, chosen: Ints) -> ChiSquared:
    scale = np.sqrt(covariance.diagonal()[chosen])
    standard, correlations = values[chosen] / scale, covariance[np.ix_(chosen, chosen)] / np.outer(scale, scale)
    return chi_squared(float(standard @ np.linalg.solve(correlations, standard)), len(chosen))
