"""An effect's weights, for the later steps of a plan."""

from functools import partial

import numpy as np

from coxveil_core.analyses.effect.comparison import comparison_of
from coxveil_core.analyses.effect.options import EffectOptions
from coxveil_core.analyses.effect.result import EffectResult
from coxveil_core.analyses.effect.weights import Weighting, weight_column
from coxveil_core.arrays import Floats
from coxveil_core.engine.offers import Offer, estimates
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.dictionary import Number

_WEIGHTS = {"overlap": Number(range=(0, 1)), "att": Number(range=(0, 10)), "ate": Number(range=(0, 20))}


def offers(scope: Scope, options: EffectOptions) -> dict[str, Offer]:
    """The weight is missing for a patient whom the effect left out, so a weighted step has the same patients."""
    weight = weight_column(comparison_of(options, scope.dictionary))
    column = _WEIGHTS[options.estimand]
    return {"weights": Offer(column, weight.reads, weight.length, weight.compute, partial(_numbers, options))}


def _numbers(options: EffectOptions, result: EffectResult) -> Floats:
    units = np.array([max(1.0, arm.n + (arm.trimmed or 0)) for arm in result.arms])
    return Weighting.fitted(np.array(estimates(result.propensity)), units, options.stabilise, result.max_weight).numbers
