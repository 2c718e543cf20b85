"""A Cox fit of imputed cohorts."""

from collections.abc import Sequence
from statistics import fmean

import numpy as np
from msgspec import structs

from coxveil_core.analyses.cox.baseline import BaselineHazard, survival_columns
from coxveil_core.analyses.cox.driver import drive
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.result import (
    Comparison,
    Concordance,
    CoxResult,
    Prediction,
    ProportionalHazards,
    TermTest,
)
from coxveil_core.analyses.imputation.analysis import Imputable, shared_warnings
from coxveil_core.analyses.imputation.variables import only_clusters
from coxveil_core.errors import AnalysisError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.numerics.algebra import independent, invert
from coxveil_core.numerics.inference import nullable
from coxveil_core.numerics.rubin import Combined, centred, combined_test, pointwise
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.response import split_formula


def pool(fits: Sequence[CoxResult], options: CoxOptions) -> tuple[CoxResult, Combined]:
    """Log-likelihoods are means over the imputations."""
    first = fits[0]
    estimates = np.array([[row.estimate for row in fit.coefficients] for fit in fits], np.float64)
    df = first.events - np.count_nonzero(np.isfinite(estimates).all(axis=0))
    combined = Combined.of(estimates, [fit.covariance for fit in fits], float(df))
    naive = Combined.of(estimates, [fit.naive_covariance for fit in fits], float(df)) if first.robust else None
    robust_scores = [fit.robust_score for fit in fits if fit.robust_score]
    result = CoxResult(
        coefficients=combined.coefficients([row.term for row in first.coefficients], first.level),
        loglik=fmean(fit.loglik for fit in fits),
        n=first.n,
        events=first.events,
        warnings=shared_warnings([fit.warnings for fit in fits]),
        null_loglik=fmean(fit.null_loglik for fit in fits),
        covariance=nullable(combined.total),
        naive_covariance=nullable(naive.total) if naive else None,
        likelihood_ratio=combined_test([fit.likelihood_ratio for fit in fits]),
        wald=combined.wald(),
        score=combined_test([fit.score for fit in fits]),
        robust_score=combined_test(robust_scores) if len(robust_scores) == len(fits) else None,
        ties=first.ties,
        robust=first.robust,
        pooled=first.pooled,
        level=first.level,
        iterations=max(fit.iterations for fit in fits),
        converged=all(fit.converged for fit in fits),
        left_out=first.left_out,
        concordance=_concordance([fit.concordance for fit in fits if fit.concordance]),
        proportional_hazards=_checks([fit.proportional_hazards for fit in fits]),
        comparisons=[_comparison(each) for each in zip(*(fit.comparisons for fit in fits), strict=True)],
        predictions=_predictions(fits, options.level),
        baselines=_baselines(fits, combined),
        rounded_up_to=first.rounded_up_to,
        captions=first.captions,
        empty_references=list(dict.fromkeys(term for fit in fits for term in fit.empty_references)),
    )
    return result, combined


def _concordance(each: Sequence[Concordance]) -> Concordance | None:
    if not each:
        return None
    figures = np.array([structs.astuple(one) for one in each], np.float64)
    estimate, se = nullable(np.array(pointwise(figures[:, :1], figures[:, 1:2])).T)[0]
    return Concordance(estimate, se, *figures[:, 2:].mean(axis=0).tolist())


def _checks(tables: Sequence[ProportionalHazards | None]) -> ProportionalHazards | None:
    each = [table for table in tables if table]
    if len(each) < len(tables):
        return None
    tests = [{row.term: row.test for row in table.terms} for table in each]
    shared = [term for term in tests[0] if all(term in one for one in tests)]
    terms = [TermTest(term, combined_test([one[term] for one in tests])) for term in shared]
    overall = combined_test([table.overall for table in each])
    return ProportionalHazards(each[0].transform, terms, overall, each[0].rounded_up_to)


def _comparison(each: Sequence[Comparison]) -> Comparison:
    first, loglik = each[0], fmean(one.loglik or 0.0 for one in each)
    return Comparison(first.formula, first.dropped, loglik, combined_test([one.test for one in each]), first.kind)


def _predictions(fits: Sequence[CoxResult], level: float) -> list[Prediction]:
    """Cumulative hazards are pooled on the log scale."""
    _require_alike([[(one.profile, one.time) for one in fit.predictions] for fit in fits])
    pooled = []
    for each in zip(*(fit.predictions for fit in fits), strict=True):
        hazards = np.array([one.cumulative_hazard for one in each])
        errors = np.array([np.divide(one.se, np.maximum(one.survival, 1e-300)) for one in each])
        begun = (hazards > 0).all(axis=0)
        hazards = np.where(begun, hazards, 1.0)
        log_hazard, spread = pointwise(np.log(hazards), errors / hazards)
        hazard = np.exp(log_hazard) * begun
        names = "survival", "se", "ci_low", "ci_high", "cumulative_hazard"
        columns = zip(names, (*survival_columns(hazard, hazard * spread, level), hazard), strict=True)
        pooled.append(structs.replace(each[0], **{name: values.tolist() for name, values in columns}))
    return pooled


def _baselines(fits: Sequence[CoxResult], combined: Combined) -> list[BaselineHazard]:
    """They give any patient's log cumulative hazard the very estimate and variance of Rubin's rules.

    That variance is a quadratic in the terms, as is each imputation's. Its least value and where that lies are kept.
    """
    _require_alike([[(one.site, one.stratum, one.time) for one in fit.baselines] for fit in fits])
    betas = np.nan_to_num(np.array([[row.estimate for row in fit.coefficients] for fit in fits], np.float64))
    covariances = np.nan_to_num(np.array([fit.covariance for fit in fits], np.float64))
    total, weight = np.nan_to_num(combined.total), (1 + 1 / len(fits)) / (len(fits) - 1)
    free = independent(total, total.diagonal(), np.arange(len(total)))
    precision, pooled = invert(total, total.diagonal(), free)[0], []
    for each in zip(*(fit.baselines for fit in fits), strict=True):
        origin, away = centred(np.array([one.mean for one in each]).reshape(len(fits), -1, len(total)))
        at_origin = np.array([one.log_hazard for one in each], np.float64) + betas @ origin.T
        level, moves = centred(at_origin)
        pulls, moves = away @ covariances, np.nan_to_num(moves)
        slope = weight * moves.T @ centred(betas)[1] - pulls.mean(axis=0)
        within = np.array([one.variance for one in each]) + (pulls * away).sum(axis=2)
        least = within.mean(axis=0) + weight * (moves**2).sum(axis=0) - ((slope @ precision) * slope).sum(axis=1)
        (log_hazard,) = nullable((level - origin @ np.nan_to_num(combined.estimate))[None])
        figures = {"variance": np.maximum(least, 0.0).tolist(), "mean": (origin - slope @ precision).tolist()}
        pooled.append(BaselineHazard(each[0].site, each[0].stratum, each[0].time, log_hazard, **figures))
    return pooled


def _require_alike(grids: Sequence[object]) -> None:
    if any(grid != grids[0] for grid in grids):
        raise AnalysisError(
            "The strata are imputed, so their event times differ between imputations. Give the times to predict at."
        )


def _outcome(scope: Scope, options: CoxOptions) -> Model:
    return parse_model(ModelSpec(only_clusters(options.formula), None, options.where), scope.dictionary)


_FITTING = "formula", "where", "ties", "robust", "pooled", "ridge_scale", "level"
IMPUTABLE = Imputable[CoxOptions, CoxResult](
    takes=(*_FITTING, "concordance", "zph", "nested", "profiles", "baseline", "baseline_site", "times"),
    outcome=_outcome,
    sides=lambda options: [split_formula(options.formula)[1]],
    pool=pool,
    drive=drive,
)
