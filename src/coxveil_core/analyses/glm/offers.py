"""A generalised linear model's predictions, for the later steps of a plan."""

import numpy as np

from coxveil_core.analyses.glm.options import GlmOptions
from coxveil_core.analyses.glm.statistics import model_of
from coxveil_core.arrays import Floats
from coxveil_core.engine.offers import Offer, estimates, linear_predictor
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Number
from coxveil_core.study.table import Table

_LOG_SCALE, _PROBABILITY, _ANY_NUMBER = Number(range=(-10, 10)), Number(range=(0, 1)), Number()


def offers(scope: Scope, options: GlmOptions) -> dict[str, Offer]:
    """R's `predict`, on the scale of the link and of the response. A derived column cannot tell the site."""
    if options.site_intercepts:
        return {}
    covariates, family = model_of(scope, options).covariates, options.family
    origin = np.zeros(len(covariates.names))

    def score(table: Table, coefficients: Floats) -> Floats:
        predictor: Floats = coefficients[0] + linear_predictor(covariates, table, coefficients[1:], origin)
        return predictor

    def fitted(table: Table, coefficients: Floats) -> Floats:
        predictor = score(table, coefficients)
        if family == "gaussian":
            return predictor
        exponential: Floats = np.exp(np.clip(predictor, -300, 300))
        return exponential / (1 + exponential) if family == "binomial" else exponential

    reads, length = covariates.columns, len(origin) + 1
    return {
        "score": Offer(_ANY_NUMBER if family == "gaussian" else _LOG_SCALE, reads, length, score, estimates),
        "fitted": Offer(_PROBABILITY if family == "binomial" else _ANY_NUMBER, reads, length, fitted, estimates),
    }
