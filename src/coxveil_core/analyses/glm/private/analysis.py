"""A private GLM as a job: what it needs from the sites, and what it tells the analyst."""

import math

import numpy as np
from msgspec import structs

from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.private.fit import ROUNDS, GlmFit, fit_privately
from coxveil_core.analyses.glm.private.statistics import STATISTICS, Observations
from coxveil_core.analyses.glm.private.survey import Outline
from coxveil_core.analyses.glm.result import INTERCEPT, GlmResult
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.options import wrong_mode
from coxveil_core.engine.sums import Sums
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Needs, Scope
from coxveil_core.numerics.hints import require_ranges
from coxveil_core.numerics.inference import coefficients, normal_quantile
from coxveil_core.study.model import ModelSpec
from coxveil_core.study.regression import Regression, parse_regression
from coxveil_core.study.table import Table

MOST_TERMS = 200
_RESPONSES = {"binomial": (0, 1), "poisson": (0, math.inf), "gaussian": (-math.inf, math.inf)}


def outline_of(model: Regression, options: GlmOptions) -> Outline:
    """Raises `InputError` for a model that has no private form."""
    if model.clustered:
        raise wrong_mode(["cluster()"], private=True)
    if model.is_category and options.family != "binomial":
        raise InputError(f"The response, {model.response_label}, is a category. Use the binomial family.")
    if len(model.terms) > MOST_TERMS:
        raise InputError(f"A private fit takes {MOST_TERMS} terms, and this has {len(model.terms)}. Use fewer.")
    require_ranges(model.terms, model.ranges)
    low, high = model.response_range
    least, most = _RESPONSES[options.family]
    if options.family == "gaussian":
        require_ranges([model.response_label], np.array([model.response_range]))
    elif low < least or high > most:
        raise InputError(
            f"A {options.family} response lies between {least} and {most}, but by the study {model.response_label} "
            f"ranges from {low:g} to {high:g}. Choose another family, or compare it with a value, as in `y > 1 ~ x`."
        )
    known = math.isfinite(high - low)
    return Outline(options.family, model.ranges, model.has_offset, (low, high) if known else None, tuple(model.terms))


def _model(scope: Scope, options: GlmOptions) -> Regression:
    return parse_regression(ModelSpec(options.formula, where=options.where), scope.dictionary)


def _needs(scope: Scope, options: GlmOptions) -> Needs:
    model = _model(scope, options)
    normal_quantile(options.level)
    outline_of(model, options)
    return Needs(model.columns, ROUNDS)


def _prepare(table: Table, scope: Scope, options: GlmOptions, _site: int) -> Observations:
    """A row whose response is impossible in the family is left out, since a refusal would tell of it."""
    design, (least, most) = _model(scope, options).design(table), _RESPONSES[options.family]
    kept = (design.y >= least) & (design.y <= most)
    offset = None if design.offset is None else design.offset[kept]
    return Observations.of(design.x[kept], design.y[kept], offset, design.patient[kept])


def fit_and_summarise(sums: Sums, options: GlmOptions) -> tuple[GlmFit, GlmResult]:
    model = _model(sums.scope, options)
    fit = fit_privately(sums, outline_of(model, options), sums.rho)
    return fit, GlmResult(
        coefficients=coefficients((INTERCEPT, *model.terms), fit.beta, fit.errors.whole, options.level),
        covariance=fit.errors.whole.tolist(),
        n=max(0, round(fit.patients)),
        family=options.family,
        response=model.response_in_words,
        level=options.level,
        warnings=fit.warnings(list(model.terms)),
        dispersion=fit.dispersion,
        noise_shares=fit.errors.noise_share.tolist(),
        captions=model.captions(),
    )


def _drive(sums: Sums, options: GlmOptions) -> GlmResult:
    fit, result = fit_and_summarise(sums, options)
    if sums.known is None:
        return result
    columns = _model(sums.scope, options).columns
    return structs.replace(result, n=sums.known.complete_cases(fit.patients, fit.patients_sd, columns))


PRIVATE_GLM = Analysis(
    name="private-glm",
    private=True,
    options=GlmOptions,
    result=GlmResult,
    needs=_needs,
    prepare=_prepare,
    statistics=STATISTICS,
    drive=_drive,
)
