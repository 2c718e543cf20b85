"""A generalised linear model under the lasso or an elastic net. The intercept is not penalised."""

import math
from functools import partial

import numpy as np

from coxveil_core.analyses.glm.fitting import Fitting
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.result import INTERCEPT, GlmResult
from coxveil_core.analyses.glm.statistics import DEVIANCES, WEIGHTED_MOMENTS, Centre
from coxveil_core.arrays import Floats
from coxveil_core.engine.lasso.driver import select
from coxveil_core.engine.lasso.problem import DEVIANCE_ROOM, Problem
from coxveil_core.engine.lasso.steps import FITTING_STEP
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.numerics.inference import coefficients, nullable
from coxveil_core.numerics.moments import deviations, moment_bounds
from coxveil_core.numerics.newton import Point


def fit_lasso(sums: Sums, options: GlmOptions) -> GlmResult:
    fitting = Fitting(sums, options)
    problem = _problem(enter(sums, FITTING_STEP), fitting)
    found = select(sums, options, problem, lambda fold: _problem(fold, Fitting(fold, options)), fitting.coefficients)
    model, terms = fitting.model, [INTERCEPT, *fitting.model.terms]
    unknown = np.full((len(terms), len(terms)), np.nan)
    return GlmResult(
        coefficients=coefficients(terms, fitting.coefficients(found.solution.estimate), unknown),
        covariance=nullable(unknown),
        n=fitting.inventory.rows,
        family=options.family,
        response=model.response_in_words,
        level=options.level,
        warnings=found.warnings,
        deviance=max(0.0, -2 * found.solution.loglik),
        null_deviance=fitting.null_deviance,
        df_residual=max(0, fitting.inventory.rows - 1 - int(np.count_nonzero(found.solution.estimate[1:]))),
        converged=found.solution.converged,
        left_out=fitting.inventory.left_out,
        captions=model.captions(),
        lasso=found.selection,
    )


def _problem(sums: Sums, fitting: Fitting) -> Problem[Point]:
    inventory, misfit = fitting.inventory, fitting.null_deviance
    centre, bounds = inventory.means[:-2], moment_bounds(inventory.weight, 2 * inventory.size[:-2])
    totals = sums.exact(WEIGHTED_MOMENTS, Centre(centre), len(bounds), bounds=bounds, width=WIDEST)
    return Problem(
        null=fitting.null,
        intercepts=1,
        deviations=deviations(totals, centre)[1],
        rows=inventory.rows,
        weight=inventory.weight,
        alpha=fitting.options.alpha,
        scored=inventory.weight,
        unit=(misfit if fitting.linear else fitting.null.sums.weight) / inventory.rows,
        evaluator=fitting.evaluator,
        deviances=partial(_deviances, fitting),
        response_deviation=math.sqrt(misfit / inventory.weight) if fitting.linear else None,
    )


def _deviances(fitting: Fitting, sums: Sums, estimates: Floats) -> Floats:
    at = fitting.at(estimates)
    return sums.exact(DEVIANCES, at, len(estimates), bounds=DEVIANCE_ROOM * fitting.null_deviance, width=WIDEST)
