"""A Cox fit's risk score, for the later steps of a plan."""

import numpy as np

from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.engine.offers import Offer, estimates, linear_predictor
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Number
from coxveil_core.study.model import ModelSpec, parse_model

_LOG_HAZARD_RATIO = Number(range=(-5, 5))


def offers(scope: Scope, options: CoxOptions) -> dict[str, Offer]:
    """The score is the log hazard ratio against a patient at the reference levels and the middle of each range."""
    covariates = parse_model(ModelSpec(options.formula), scope.dictionary).covariates
    if not covariates.names or options.periods:
        return {}
    low, high = covariates.ranges.T
    origin = np.where(np.isfinite(low) & np.isfinite(high) & ((low != 0) | (high != 1)), low / 2 + high / 2, 0.0)
    risk = Offer(
        _LOG_HAZARD_RATIO,
        covariates.columns,
        len(origin),
        lambda table, coefficients: linear_predictor(covariates, table, coefficients, origin),
        estimates,
    )
    return {"risk": risk}
