"""From a signed plan to its steps: their options, their shares, and the columns that they take from one another."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec import Struct, structs

from coxveil_core.analyses import registry
from coxveil_core.analyses.plan.options import PlanOptions, PlanStep
from coxveil_core.engine.analysis import AnyAnalysis
from coxveil_core.engine.offers import Offer
from coxveil_core.errors import InputError
from coxveil_core.kernel.statistic import Derived, Scope, Step
from coxveil_core.kernel.steps import Node
from coxveil_core.study.codes import listed, quoted
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.syntax import parse


class StepError(InputError):
    """A fault in one step of a plan, so that the plan's file can name its line."""

    def __init__(self, step: str, cause: object) -> None:
        super().__init__(f"In the step {quoted(step)}: {cause}")
        self.step = step


@dataclass(frozen=True)
class Source:
    """What the earlier step named `step` offers."""

    step: str
    offer: Offer


@dataclass(frozen=True)
class Planned:
    """`sources` are those of the step's derived columns, by name and in their order."""

    analysis: AnyAnalysis
    node: Node
    sources: dict[str, Source]
    follows: str | None = None
    """The earlier step of which it is a `Sequel`."""

    @property
    def after(self) -> list[str]:
        return list(dict.fromkeys(filter(None, [*(source.step for source in self.sources.values()), self.follows])))


def fractions(plan: PlanOptions) -> dict[str, float]:
    """Each step's part of the plan's ρ."""
    whole = sum(step.share for step in plan.steps)
    return {step.name: step.share / whole for step in plan.steps}


def step_options(plan: PlanOptions, step: PlanStep) -> tuple[AnyAnalysis, Any]:
    """The step's analysis and its options, confined to the plan's cohort: what a job of its own would sign."""
    analysis = registry.find(step.analysis)
    if analysis.options is PlanOptions:
        raise InputError("A plan cannot be a step of another. List its steps in this one.")
    try:
        options = msgspec.json.decode(msgspec.json.encode(step.options), type=analysis.options)
    except msgspec.ValidationError as error:
        raise InputError(f"The options are not those of {analysis.name}: {error}.") from error
    if plan.where is None:
        return analysis, options
    if (confined := _confined(options, plan.where)) == options:
        raise InputError(f"{analysis.name} takes no filter, so it cannot keep to the plan's cohort. Run it apart.")
    return analysis, confined


def lay_out(scope: Scope, plan: PlanOptions, *, private: bool) -> dict[str, Planned]:
    """Raises `InputError` unless the whole plan is valid."""
    if plan.where is not None:
        parse_filter(plan.where, scope.dictionary)
    planned: dict[str, Planned] = {}
    meanings: dict[str, str] = {}
    shares = fractions(plan)
    for step in plan.steps:
        try:
            if step.name in planned:
                raise InputError("An earlier step has this name. Give each its own.")
            for column in (column for column, text in step.use.items() if meanings.setdefault(column, text) != text):
                raise InputError(f"{quoted(column)} already stands for {meanings[column]}. Choose another name.")
            analysis, options = step_options(plan, step)
            sources, follows = _sources(step, planned), _followed(analysis, options, planned)
            derived = tuple(_derived(name, source.offer) for name, source in sources.items())
            node = Node.of(Step(analysis, options, derived, share=shares[step.name]), scope, private)
            planned[step.name] = Planned(analysis, node, sources, follows)
            _require_one_scheme(planned)
        except InputError as error:
            raise StepError(step.name, error) from error
    return planned


def _confined(options: Any, cohort: str) -> Any:
    """Options choose their rows by `where`, or by several `filters`."""
    if not isinstance(options, Struct):
        return options
    changes = {name: _confined(value, cohort) for name, value in structs.asdict(options).items()}
    if "where" in changes:
        changes["where"] = _both(cohort, changes["where"])
    elif "filters" in changes:
        changes["filters"] = tuple(_both(cohort, own) for own in changes["filters"] or [None])
    return structs.replace(options, **changes)


def _both(cohort: str, own: str | None) -> str:
    if own is None:
        return cohort
    parse(own, "filter")  # whole by itself, so that its brackets cannot undo the cohort's
    return f"({cohort}) and ({own})"


def _sources(step: PlanStep, earlier: dict[str, Planned]) -> dict[str, Source]:
    """An offered column may itself read derived ones, which then come before it."""
    sources: dict[str, Source] = {}
    for column, text in step.use.items():
        name, _, wanted = text.rpartition(".")
        if (giver := earlier.get(name)) is None:
            raise InputError(f"{quoted(text)} names no earlier step. Write it as step.offer, and put that step first.")
        offers = registry.offers(giver.analysis.name, giver.node.scope, giver.node.step.options)
        if wanted not in offers:
            choice = f"Choose from {listed(offers)}." if offers else "It offers nothing to later steps."
            raise InputError(f"The step {quoted(name)} offers no {quoted(wanted)}. {choice}")
        if offers[wanted].reads & giver.sources.keys():
            sources |= giver.sources
        sources[column] = Source(name, offers[wanted])
    return sources


def _followed(analysis: AnyAnalysis, options: object, earlier: dict[str, Planned]) -> str | None:
    if analysis.sequel is None or (name := analysis.sequel.step(options)) is None:
        return None
    if name not in earlier:
        raise InputError(f"{quoted(name)} names no earlier step. Put that step first.")
    analysis.sequel.check(options, earlier[name].analysis.name, earlier[name].node.step.options)
    return name


def _derived(name: str, offer: Offer) -> Derived:
    return Derived(name, offer.column, offer.reads, offer.length, offer.compute, offer.discrete)


def _require_one_scheme(planned: dict[str, Planned]) -> None:
    if len({one.node.needs.approximate for one in planned.values()}) > 1:
        raise InputError("It runs on another kind of encryption than the steps before it. Run it as a job of its own.")
