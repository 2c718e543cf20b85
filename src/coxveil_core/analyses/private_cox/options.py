"""A private fit takes the exact fit's options, and refuses by name those that have no private form."""

import numpy as np

from coxveil_core.analyses.analysis import Scope
from coxveil_core.analyses.cox.options import CoxOptions
from coxveil_core.analyses.inference import normal_quantile
from coxveil_core.errors import InputError
from coxveil_core.study.model import Model, ModelSpec, parse_model

MOST_TERMS = 200
MOST_BASELINES = 2000
MOST_BASELINE_TERMS = 20_000
"""Terms times baselines, or times strata where they are pooled. It keeps every round within a job's limits."""


def private_model(scope: Scope, options: CoxOptions) -> Model:
    """`ties` is accepted and has no effect, because the private model needs no rule for ties."""
    model = parse_model(ModelSpec(options.formula, options.weights, options.where), scope.dictionary)
    asked = {
        "case weights": model.has_weights,
        "robust standard errors": options.robust,
        "cluster()": model.clustered,
        "a ridge penalty": options.ridge != 0,
        "concordance": options.concordance,
        "the proportional-hazards test (zph)": options.zph is not None,
        "tests of nested models": bool(options.nested),
        "predicted survival": bool(options.profiles or options.times) or options.baseline_site is not None,
    }
    if refused := [name for name, wanted in asked.items() if wanted]:
        raise InputError(
            f"There is no private form of {', '.join(refused)}. Leave that out, or fit without ε if the sites allow it."
        )
    normal_quantile(options.level)
    require_private_terms(model, 1 if options.pooled else len(scope.sites))
    return model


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
