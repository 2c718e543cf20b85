"""Each site adds noise to its negative log-likelihood, and an optimiser sees only the total.

Every query is a round of its own, so the queries printed are the unprotected releases that each ledger records.
"""

import math

import numpy as np

from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.site_model import SiteModel, model_of
from coxveil_core.analyses.sweep.optimisers import bfgs, hessian, most_queries, nelder_mead
from coxveil_core.analyses.sweep.options import Optimiser, SweepOptions, SweepResult, SweepRun
from coxveil_core.analyses.sweep.statistic import NEGATIVE_LOGLIK, Trial
from coxveil_core.arrays import Floats
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import AnalysisError, InputError, NotEvaluableError
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.promised_noise import adds_one_of
from coxveil_core.kernel.statistic import Needs, Scope
from coxveil_core.numerics import accountants

SEARCHES = {"bfgs": bfgs, "nelder-mead": nelder_mead}
_QUERIES_A_REPORT = 100


def cox_options(options: SweepOptions) -> CoxOptions:
    return CoxOptions(options.formula, where=options.where, ties=options.ties)


def _needs(scope: Scope, options: SweepOptions) -> Needs:
    model = model_of(scope, cox_options(options))
    if not model.terms:
        raise InputError("The formula has no terms to estimate. Put at least one after the ~.")
    if not options.sigmas or not options.optimisers:
        raise InputError("A sweep needs at least one σ and one optimiser.")
    for sigma in options.sigmas:
        if sigma != 0 and not 1e-12 <= sigma <= 1e4:
            raise InputError(f"σ must be 0, or lie between 1e-12 and 1e4, not {sigma}.")
    if not 1e-12 <= options.sensitivity <= 1e12:
        raise InputError(f"The assumed sensitivity must be a positive number, not {options.sensitivity}.")
    zcdp.require_delta(options.delta)
    if options.reference is not None and len(options.reference.estimates) != len(model.terms):
        raise InputError(f"The reference fit must have {len(model.terms)} coefficients, one for each term.")
    each_sigma = sum(most_queries(SEARCHES[name], len(model.terms)) for name in options.optimisers)
    accepts = adds_one_of(options.sigmas, len(scope.sites))
    return Needs(model.columns, each_sigma * len(options.sigmas), approximate=True, accepts=accepts)


def _drive(sums: Sums, options: SweepOptions) -> SweepResult:
    terms = list(model_of(sums.scope, cox_options(options)).terms)
    runs = [_run(sums, options, name, sigma, len(terms)) for name in options.optimisers for sigma in options.sigmas]
    warnings = [
        f"Without noise, {run.optimiser} used up its queries before it converged. Try covariates of a similar scale."
        for run in runs
        if not run.sigma and not run.converged
    ]
    return SweepResult(
        terms=terms,
        reference=options.reference,
        assumed_sensitivity=options.sensitivity,
        delta=options.delta,
        runs=runs,
        warnings=warnings,
    )


def _run(sums: Sums, options: SweepOptions, name: Optimiser, sigma: float, terms: int) -> SweepRun:
    first_round, not_evaluable = sums.rounds, 0

    def objective(beta: Floats) -> float:
        nonlocal not_evaluable
        if (asked := sums.rounds - first_round) and asked % _QUERIES_A_REPORT == 0:
            sums.report(f"{name} at σ = {sigma:g}: {asked} queries so far")
        try:
            return float(sums.approximate(NEGATIVE_LOGLIK, Trial(beta), 1, sigma=sigma)[0])
        except NotEvaluableError:
            not_evaluable += 1
            return math.inf

    if not math.isfinite(value := objective(np.zeros(terms))):
        raise AnalysisError("A site's log-likelihood at zero is too large for CKKS. Use `coxveil fit`, or fewer rows.")
    found = SEARCHES[name](objective, np.zeros(terms), value)
    se = _standard_errors(hessian(objective, found.point))
    queries = sums.rounds - first_round
    sums.report(f"{name} at σ = {sigma:g}: done after {queries} queries")
    reference = options.reference.estimates if options.reference else ()
    errors = [abs(ours - true) for ours, true in zip(found.point.tolist(), reference, strict=False) if true is not None]
    rho = accountants.gaussian_rho(sigma / options.sensitivity) if sigma else None
    return SweepRun(
        optimiser=name,
        sigma=sigma,
        queries=queries,
        not_evaluable=not_evaluable,
        converged=found.converged,
        estimates=found.point.tolist(),
        se=se,
        largest_error=max(errors, default=None),
        assumed_rho_per_query=rho,
        assumed_rho=rho and rho * queries,
        assumed_epsilon=rho and accountants.simple_zcdp(rho * queries, options.delta),
    )


def _standard_errors(curvature: Floats) -> list[float] | None:
    if not np.isfinite(curvature).all():
        return None
    values, vectors = np.linalg.eigh(curvature)
    return np.sqrt(vectors**2 @ (1 / values)).tolist() if values.min() > 0 else None


SWEEP: Analysis[SweepOptions, SiteModel, SweepResult] = Analysis(
    name="sweep",
    private=False,
    options=SweepOptions,
    result=SweepResult,
    needs=_needs,
    prepare=lambda table, scope, options, site: SiteModel(table, scope, cox_options(options), site),
    statistics=(NEGATIVE_LOGLIK,),
    drive=_drive,
    census=lambda site: site.census,
)
