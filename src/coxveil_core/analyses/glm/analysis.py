"""The exact generalised linear model: what it needs from the sites, and its statistics."""

from coxveil_core.analyses.glm.driver import drive
from coxveil_core.analyses.glm.imputed import IMPUTABLE
from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.result import GlmResult
from coxveil_core.analyses.glm.statistics import (
    DERIVATIVES,
    DEVIANCES,
    START,
    STATISTICS,
    SURVEY,
    TOTALS,
    WEIGHTED_MOMENTS,
    SiteModel,
    count_intercepts,
    model_of,
    survey_layout,
)
from coxveil_core.analyses.imputation.analysis import with_imputation
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.knots import with_knots
from coxveil_core.engine.lasso.options import check_lasso
from coxveil_core.engine.lasso.steps import lasso_steps
from coxveil_core.engine.sums import WIDEST
from coxveil_core.errors import InputError
from coxveil_core.kernel.query import FLAGS
from coxveil_core.kernel.statistic import Needs, Scope, SiteHalf
from coxveil_core.numerics.derivatives import derivatives_layout
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.numerics.newton import MAX_EVALUATIONS
from coxveil_core.study.response import split_sides

_OTHER_ROUNDS = 9
"""The opening rounds, and that of robust errors."""


def needs(scope: Scope, options: GlmOptions) -> Needs:
    model = model_of(scope, options)
    normal_quantile(options.level)
    if model.is_category and options.family != "binomial":
        raise InputError(f"The response, {model.response_label}, is a category. Use the binomial family.")
    check_lasso(options, model, compatible={"family"})
    terms, searches = len(model.terms), 2 if model.has_offset else 1
    longest = max(survey_layout(terms).length, derivatives_layout(count_intercepts(scope, options) + terms).length + 1)
    return Needs(
        model.columns,
        rounds=2 * (_OTHER_ROUNDS + searches * MAX_EVALUATIONS),  # any may be asked for again, with more room
        exposes=scope.sites if options.site_intercepts else (),
        slots=longest + FLAGS,
        width=WIDEST,
        steps=lasso_steps(_LASSO, options),
    )


_FIT: Analysis[GlmOptions, SiteModel, GlmResult] = Analysis(
    name="glm",
    private=False,
    options=GlmOptions,
    result=GlmResult,
    needs=needs,
    prepare=SiteModel,
    statistics=STATISTICS,
    drive=drive,
    census=lambda site: site.census,
)
_COMPLETE_CASES = with_knots(_FIT, lambda options: (split_sides(options.formula, "y ~ age + sex")[1:], options.where))
GLM = with_imputation(_COMPLETE_CASES, IMPUTABLE)
_LASSO = SiteHalf(
    name="lasso",
    private=False,
    options=GlmOptions,
    needs=lambda scope, options: Needs(model_of(scope, options).columns, _OTHER_ROUNDS),
    prepare=GLM.prepare,
    statistics=(SURVEY, TOTALS, START, DERIVATIVES, WEIGHTED_MOMENTS, DEVIANCES),
    census=lambda site: site.census,
)
