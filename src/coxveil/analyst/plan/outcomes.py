"""A plan's outcome, as those of its steps."""

import msgspec
from msgspec import structs

from coxveil.analyst.arguments import every_option
from coxveil_core.analyses.plan.options import PlanOptions
from coxveil_core.analyses.plan.result import PlanResult
from coxveil_core.analyses.plan.steps import step_options
from coxveil_core.engine.outcome import Outcome, Privacy


def plan_options(outcome: Outcome) -> PlanOptions:
    return msgspec.convert(outcome.options, PlanOptions)


def step_outcomes(outcome: Outcome) -> dict[str, Outcome]:
    """Of the steps that finished. Each has the plan's job and receipts, and the options that the analyst signed."""
    plan, ran, outcomes = plan_options(outcome), msgspec.convert(outcome.result, PlanResult).steps, {}
    for step in plan.steps:
        if (found := ran.get(step.name)) is not None and found.result is not None:
            outcomes[step.name] = structs.replace(
                outcome,
                analysis=step.analysis,
                options=every_option(step_options(plan, step)[1]),
                result=found.result,
                rounds=found.rounds,
                privacy=outcome.privacy and _of_step(outcome.privacy, found.rho_spent),
            )
    return outcomes


def _of_step(whole: Privacy, spent: float) -> Privacy:
    """The guarantee stays the plan's, since a step may build on what the others released."""
    return structs.replace(whole, rho_spent=spent)
