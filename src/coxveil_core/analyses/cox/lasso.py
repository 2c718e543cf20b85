"""A Cox model under the lasso or an elastic net."""

from functools import partial

import numpy as np

from coxveil_core.analyses.cox.baseline import BaselineHazard
from coxveil_core.analyses.cox.concordance import concordance
from coxveil_core.analyses.cox.fitting import Fitting
from coxveil_core.analyses.cox.keeping import baseline_cautions, keep_baselines
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.result import CoxResult
from coxveil_core.analyses.cox.statistics.inventory import Centre
from coxveil_core.analyses.cox.statistics.selection import DEVIANCES, WEIGHTED_MOMENTS, Betas
from coxveil_core.analyses.cox.stratified import CoxPoint
from coxveil_core.arrays import Floats
from coxveil_core.engine.lasso.driver import select
from coxveil_core.engine.lasso.problem import DEVIANCE_ROOM, Problem
from coxveil_core.engine.lasso.steps import FITTING_STEP
from coxveil_core.engine.steps import enter
from coxveil_core.engine.sums import WIDEST, Sums
from coxveil_core.numerics.inference import chi_squared, coefficients, nullable
from coxveil_core.numerics.moments import deviations, moment_bounds
from coxveil_core.numerics.newton import Maximum
from coxveil_core.study.captions import captions_of
from coxveil_core.study.time_grid import TimeGrid


def fit_lasso(sums: Sums, options: CoxOptions) -> CoxResult:
    fitting = Fitting(sums, options)
    problem = _problem(enter(sums, FITTING_STEP), fitting)
    found = select(sums, options, problem, lambda fold: _problem(fold, Fitting(fold, options)))
    model, inventory, solution, warnings = fitting.model, fitting.inventory, found.solution, found.warnings
    estimate, untested = solution.estimate, chi_squared(0, 0)
    unknown, baselines = np.full((len(estimate), len(estimate)), np.nan), list[BaselineHazard]()
    if options.baseline:
        kept, variance = np.flatnonzero(estimate), np.zeros_like(unknown)
        best = Maximum(solution.point, kept, estimate, variance, solution.iterations, solution.converged, kept[:0])
        baselines = keep_baselines(enter(sums, "baseline"), fitting, best)
        warnings += baseline_cautions(baselines, options)
    return CoxResult(
        coefficients=coefficients(model.terms, estimate, unknown),
        loglik=solution.loglik,
        n=inventory.rows,
        events=inventory.events,
        warnings=warnings,
        null_loglik=fitting.null.sums.loglik,
        covariance=nullable(unknown),
        naive_covariance=None,
        likelihood_ratio=untested,
        wald=untested,
        score=untested,
        robust_score=None,
        ties=options.ties,
        robust=False,
        pooled=options.pooled,
        level=options.level,
        iterations=solution.iterations,
        converged=solution.converged,
        left_out=inventory.left_out,
        concordance=concordance(enter(sums, "concordance"), estimate, inventory) if options.concordance else None,
        rounded_up_to=TimeGrid(model.time).rounds_up_to if options.pooled else None,
        captions=captions_of(model, sums.scope.dictionary),
        baselines=baselines,
        lasso=found.selection,
    )


def _problem(sums: Sums, fitting: Fitting) -> Problem[CoxPoint]:
    assert fitting.shared is not None
    inventory, null, (centre, reach) = fitting.inventory, fitting.null.sums, fitting.shared
    bounds = moment_bounds(inventory.rows * inventory.heaviest, reach[:-1])
    totals = sums.exact(WEIGHTED_MOMENTS, Centre(centre), len(bounds), bounds=bounds, width=WIDEST)
    weight, spread = deviations(totals, centre[:-1])
    return Problem(
        null=fitting.null,
        intercepts=0,
        deviations=spread,
        rows=inventory.rows,
        weight=weight,
        alpha=fitting.options.alpha,
        scored=null.weight,
        unit=null.weight / inventory.events,
        evaluator=lambda inner: fitting.method_on(inner).evaluate,
        deviances=partial(_deviances, DEVIANCE_ROOM * (abs(null.loglik) + null.weight)),
    )


def _deviances(bound: float, sums: Sums, estimates: Floats) -> Floats:
    return sums.exact(DEVIANCES, Betas(estimates), len(estimates), bounds=bound, width=WIDEST)
