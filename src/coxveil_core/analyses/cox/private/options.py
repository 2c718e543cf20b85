"""The models that a private fit takes."""

import numpy as np

from coxveil_core import limits
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.cox.prediction import check_predictions
from coxveil_core.analyses.cox.private.sizing import MOST_INTERVALS
from coxveil_core.engine.options import wrong_mode
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Scope
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.study.model import Model, ModelSpec, parse_model

MOST_TERMS = 200
MOST_TIMES = 24
MOST_BASELINES = 2000
MOST_BASELINE_TERMS = 20_000
"""Terms times baselines, or times strata where they are pooled. It keeps every round within a job's limits."""


def private_model(scope: Scope, options: CoxOptions) -> Model:
    model = parse_model(ModelSpec(options.formula, where=options.where), scope.dictionary)
    if model.clustered:
        raise wrong_mode(["cluster()"], private=True)
    normal_quantile(options.level)
    require_private_terms(model, 1 if options.pooled else len(scope.sites))
    check_predictions(scope, model, options)
    if keeps_baseline(options):
        _require_few_times(model, options, 1 if options.pooled else len(scope.sites))
    return model


def keeps_baseline(options: CoxOptions) -> bool:
    return options.baseline or bool(options.profiles)


def _require_few_times(model: Model, options: CoxOptions, sites: int) -> None:
    if not 0 < len(set(options.times) - {0}) <= MOST_TIMES:
        raise InputError(
            f"A private fit predicts survival at stated times. Give from 1 to {MOST_TIMES} `times` above zero. Each "
            "adds noise, so give only those that you need."
        )
    if 2 * sites * len(model.strata) * (len(options.times) + MOST_INTERVALS) > limits.PATIENT_SLOTS:
        raise InputError("There are too many private baselines to keep. Use fewer strata or times, or pool the sites.")


def require_private_terms(model: Model, sites: int) -> None:
    """`sites` counts those with a baseline of their own."""
    terms, baselines = len(model.terms), sites * len(model.strata)
    if not terms:
        raise InputError("A private fit needs at least one term after the ~. For survival alone, use `coxveil km`.")
    unhinted = [term for term, hint in zip(model.terms, model.ranges, strict=True) if not np.isfinite(hint).all()]
    if unhinted:
        raise InputError(
            f"A private fit starts from a rough public range of each term, and has none for {', '.join(unhinted)}. "
            "In the study file give each number a `range: [low, high]` from general knowledge, not from the rows. "
            "A transform must be finite over it: log() needs a low above 0."
        )
    if terms > MOST_TERMS or baselines > MOST_BASELINES or terms * baselines > MOST_BASELINE_TERMS:
        raise InputError(
            f"{terms} terms and {baselines:,} baselines (sites × strata) are too many for a private fit, which takes "
            f"{MOST_TERMS} terms, {MOST_BASELINES:,} baselines, and a product of {MOST_BASELINE_TERMS:,}. "
            "Use fewer terms or strata, or pool the sites' baselines."
        )
