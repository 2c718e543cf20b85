"""The analyses that a job may name. Each is imported when first used, so that `coxveil --help` can read this."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, NamedTuple

from coxveil_core.errors import InputError

if TYPE_CHECKING:
    from coxveil_core.engine.analysis import AnyAnalysis
    from coxveil_core.engine.offers import Offer
    from coxveil_core.kernel.statistic import Scope


class Family(NamedTuple):
    """A folder here, and the module of the same name among the analyst's analyses, which declares the command."""

    folder: str
    command: str
    summary: str
    analyses: dict[str, str]
    """Where in the folder each analysis is, by the name that jobs and policies give it."""
    opens: str = ""
    """What its analyst gets, for an officer who knows no statistics. By default, the summary."""


FAMILIES = (
    Family(
        "cox",
        "fit",
        "Fit a Cox model, exactly or privately.",
        {"cox": "analysis:COX", "private-cox": "private.analysis:PRIVATE_COX"},
        "How strongly each listed characteristic goes with the risk of the event.",
    ),
    Family(
        "glm",
        "glm",
        "Fit a logistic, Poisson or linear model.",
        {"glm": "analysis:GLM", "private-glm": "private.analysis:PRIVATE_GLM"},
        "How strongly each listed characteristic goes with an outcome.",
    ),
    Family(
        "effect",
        "effect",
        "Estimate a treatment's effect by propensity weighting.",
        {"effect": "analysis:EFFECT", "private-effect": "private.analysis:PRIVATE_EFFECT"},
        "How a treatment changes the risk of the event, once the two arms are weighted to be alike.",
    ),
    Family(
        "validate",
        "validate",
        "Measure how well a Cox model predicts.",
        {"validate": "analysis:VALIDATE", "private-validate": "private.analysis:PRIVATE_VALIDATE"},
        "How closely the risks that a model predicts match what happened, overall and in groups of similar risk.",
    ),
    Family(
        "curves",
        "km",
        "Estimate Kaplan-Meier or Aalen-Johansen curves.",
        {"km": "analysis:KM", "private-km": "private.analysis:PRIVATE_KM"},
        "For each group of patients, the share who have had the event as time goes on.",
    ),
    Family(
        "describe",
        "describe",
        "Tabulate the cohort.",
        {"describe": "analysis:DESCRIBE", "private-describe": "analysis:PRIVATE_DESCRIBE"},
        "A table of counts and averages, for each group of patients.",
    ),
    Family(
        "count",
        "count",
        "Count patients, or draw a histogram.",
        {
            "count": "analysis:COUNT",
            "private-count": "analysis:PRIVATE_COUNT",
            "randomized-count": "analysis:RANDOMIZED_COUNT",
        },
        "The number of patients who meet each condition.",
    ),
    Family(
        "select",
        "select",
        "Choose privately among candidates.",
        {"select": "analysis:SELECT"},
        "Which of several rules or values fits the patients best.",
    ),
    Family(
        "sample",
        "sample",
        "Sample the posterior of the hazard ratios.",
        {"sample": "analysis:SAMPLE", "private-sample": "analysis:PRIVATE_SAMPLE"},
        "Many plausible values for how strongly each listed characteristic goes with the risk of the event.",
    ),
    Family(
        "sweep",
        "sweep",
        "Repeat the published noisy-likelihood experiment.",
        {"sweep": "analysis:SWEEP"},
        "One model of the risk of the event, fitted many times to show how noise changes it.",
    ),
    Family(
        "synthesize",
        "synthesize",
        "Learn a private synthetic cohort, for rehearsals.",
        {"synthesize": "analysis:SYNTHESIZE"},
        "Made-up patients who resemble the real ones in the listed characteristics, and about how many each site has.",
    ),
    Family(
        "plan",
        "plan",
        "Check or run a plan: several analyses as one job.",
        {"plan": "analysis:PLAN", "private-plan": "analysis:PRIVATE_PLAN"},
    ),
)
_HOMES = {name: f"{family.folder}.{home}" for family in FAMILIES for name, home in family.analyses.items()}
NAMES = tuple(_HOMES)


def find(name: str) -> "AnyAnalysis":
    if name not in _HOMES:
        raise InputError(f"There is no analysis named {name[:80]!r}. Choose from {', '.join(NAMES)}.")
    module, attribute = _HOMES[name].split(":")
    analysis: AnyAnalysis = getattr(import_module(f"{__package__}.{module}"), attribute)
    return analysis


def offers(name: str, scope: "Scope", options: object) -> "dict[str, Offer]":
    """What a later step of a plan may use of this analysis, if its folder has an `offers.py`."""
    homes = (f"{__package__}.{family.folder}.offers" for family in FAMILIES if name in family.analyses)
    return next((import_module(home).offers(scope, options) for home in homes if find_spec(home)), {})


def examples() -> list[tuple[str, Any]]:
    """The `EXAMPLES` beside each family's options: analyses by name, with options that suit the lymphoma example."""
    modules = (import_module(f"{__package__}.{family.folder}.options") for family in FAMILIES)
    return [example for module in modules for example in getattr(module, "EXAMPLES", ())]
