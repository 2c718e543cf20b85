"""A generalised linear model of imputed cohorts."""

from collections.abc import Sequence
from statistics import fmean

from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.result import GlmResult
from coxveil_core.analyses.imputation.analysis import Imputable, shared_warnings
from coxveil_core.analyses.imputation.variables import only_clusters
from coxveil_core.kernel.statistic import Scope
from coxveil_core.numerics.inference import nullable
from coxveil_core.numerics.rubin import Combined
from coxveil_core.study.model import ModelSpec
from coxveil_core.study.regression import Regression, parse_regression
from coxveil_core.study.response import split_sides


def pool(fits: Sequence[GlmResult]) -> tuple[GlmResult, Combined]:
    """Deviances and the dispersion are means over the imputations."""
    first = fits[0]
    df = min(fit.df_residual or 0 for fit in fits)
    estimates = [[row.estimate for row in fit.coefficients] for fit in fits]
    combined = Combined.of(estimates, [fit.covariance for fit in fits], first.clusters - 1 if first.clusters else df)
    result = GlmResult(
        coefficients=combined.coefficients([row.term for row in first.coefficients], first.level),
        covariance=nullable(combined.total),
        n=fmean(fit.n for fit in fits),
        family=first.family,
        response=first.response,
        level=first.level,
        warnings=shared_warnings([fit.warnings for fit in fits]),
        deviance=fmean(fit.deviance or 0.0 for fit in fits),
        null_deviance=fmean(fit.null_deviance or 0.0 for fit in fits),
        df_residual=df,
        dispersion=fmean(fit.dispersion or 0.0 for fit in fits) or None,
        robust=first.robust,
        clusters=first.clusters,
        intercepts=first.intercepts,
        converged=all(fit.converged for fit in fits),
        separated=list(dict.fromkeys(term for fit in fits for term in fit.separated)),
        empty_references=list(dict.fromkeys(term for fit in fits for term in fit.empty_references)),
        left_out=first.left_out,
        captions=first.captions,
    )
    return result, combined


def _outcome(scope: Scope, options: GlmOptions) -> Regression:
    return parse_regression(ModelSpec(only_clusters(options.formula), None, options.where), scope.dictionary)


IMPUTABLE = Imputable[GlmOptions, GlmResult](
    takes=("formula", "family", "where", "robust", "site_intercepts", "level"),
    outcome=_outcome,
    sides=lambda options: [split_sides(options.formula, "")[1]],
    pool=lambda fits, _options: pool(fits),
    by_site=lambda options: options.site_intercepts,
)
