"""A job in plain words, for an officer who knows no statistics. It follows from the signed job, and reads no row."""

from collections.abc import Iterator
from typing import Any

import msgspec
from msgspec import Struct

from coxveil_core.analyses import registry
from coxveil_core.analyses.plan.options import PlanOptions
from coxveil_core.kernel import zcdp
from coxveil_core.kernel.steps import Node
from coxveil_core.wire.jobs import Task


class StepExplanation(Struct, frozen=True, kw_only=True):
    """A job that is no plan has one step, with no name."""

    name: str
    analysis: str
    opens: str
    """What the analyst gets."""
    settings: dict[str, str]
    """The analyst's formula, filter and other options."""
    reads: tuple[str, ...]
    uses: dict[str, str]
    """The columns that it takes from earlier steps, each with its source."""
    share: float | None
    """Its part of a private plan's budget."""


class Explanation(Struct, frozen=True, kw_only=True):
    """`title`, `purpose`, `cohort` and the steps' names and settings are the analyst's text. Show them only as text."""

    title: str
    purpose: str
    cohort: str
    """The filter for all steps of a plan, if it has one."""
    fingerprint: str
    """That of a plan."""
    steps: tuple[StepExplanation, ...]
    reads: tuple[str, ...]
    """The study's columns."""
    opens: tuple[str, ...]
    """Sentences on what can be seen outside the site."""
    permissions: dict[str, str]
    """What it needs, by the key of the policy that grants it."""
    cost: str
    epsilon: float | None
    """None if the job voids the guarantee."""

    def lines(self) -> Iterator[tuple[str, str]]:
        """Labels with their text. A line with no label goes on from the one before."""
        heads = {"Job": self.title, "Purpose": self.purpose, "Fingerprint": self.fingerprint, "Cohort": self.cohort}
        yield from ((label, text) for label, text in heads.items() if text)
        for step in self.steps:
            share = "" if step.share is None else f" It has {100 * step.share:.3g}% of the budget."
            yield ("Step", f"{step.name}: {step.opens}{share}") if step.name else ("Result", step.opens)
            yield from (("", f"  {key}: {text}") for key, text in step.settings.items())
            yield from (("", f"  {column} is {source}, worked out at the site") for column, source in step.uses.items())
        yield "Reads", ", ".join(self.reads) or "No column. It only counts patients."
        needs = [f"{text} ({key})" for key, text in self.permissions.items()]
        for label, texts in (("Opens", self.opens), ("Needs", needs)):
            yield from (("" if index else label, text) for index, text in enumerate(texts))
        yield "Cost", self.cost


def explain(task: Task, rho: float | None, delta: float = zcdp.DEFAULT_DELTA) -> Explanation:
    """`delta` is the reader's and never the job's, or an analyst could make any ρ look small."""
    plan = task.options if isinstance(task.options, PlanOptions) else None
    uses = {step.name: step.use for step in plan.steps} if plan else {}
    epsilon = None if rho is None else zcdp.stated_epsilon(rho, delta)
    return Explanation(
        title=plan.name if plan else task.analysis.name,
        purpose=plan.purpose if plan else "",
        cohort=(plan.where or "") if plan else "",
        fingerprint=plan.fingerprint if plan else "",
        steps=tuple(_step(name, node, uses.get(name, {})) for name, node in task.asked.items()),
        reads=tuple(sorted(task.needs.columns)),
        opens=tuple(_opens(task, private=rho is not None)),
        permissions=dict(_permissions(task)),
        cost=_cost(task, rho, epsilon, delta),
        epsilon=epsilon,
    )


def _step(name: str, node: Node, uses: dict[str, str]) -> StepExplanation:
    analysis = node.step.analysis
    families = (family for family in registry.FAMILIES if analysis.name in family.analyses)
    return StepExplanation(
        name=name,
        analysis=analysis.name,
        opens=next((family.opens or family.summary for family in families), f"The totals of {analysis.name}."),
        settings=dict(_settings(node.step.options)),
        reads=tuple(sorted(node.whole_needs().columns)),
        uses=uses,
        share=node.step.share if analysis.private else None,
    )


def _settings(options: Any) -> Iterator[tuple[str, str]]:
    """Those that are not at their defaults."""
    for field in msgspec.structs.fields(options):
        value = getattr(options, field.name)
        if isinstance(value, Struct):
            yield from _settings(value)
        elif value != field.default and value not in ((), {}):
            texts = value if isinstance(value, tuple) else (value,)
            yield field.name, ", ".join(x if isinstance(x, str) else msgspec.json.encode(x).decode() for x in texts)


def _opens(task: Task, *, private: bool) -> Iterator[str]:
    needs, steps = task.needs, [node.needs for node in task.root.walk()]
    yield "No patient's row leaves the site. The aggregator sees totals over the sites, and the analyst the results."
    if private:
        yield "Random noise limits what the results can tell about any one patient. Some noisy totals may be by site."
    else:
        yield "The totals have no privacy guarantee. Carefully chosen questions could reveal facts about one patient."
    if any(step.pooled and not step.quantiles for step in steps):
        yield "There are exact totals for each time of follow-up, and one time may belong to a single patient."
    if any(step.quantiles for step in steps):
        yield "A median or quartile is one patient's value. The search for it could be misused to read a whole column."
    if any(step.may_expose for step in steps):
        yield "If one site alone holds a group, that group's totals are the site's own. It needs `own_values` for that."
    if any(step.imputes for step in steps):
        yield (
            "It imputes missing values, which stay at the site. Its totals differ by the patients who lack a column. "
            "The site needs `replicates` if those are fewer than `min_cell`, and `own_values` if they are all its own "
            "or it lacks the column altogether."
        )
    if needs.exposes:
        yield f"Some exact values are those of one site alone: {', '.join(needs.exposes)}."
    drawn = [node.step for node in task.root.walk() if node.step.replicates]
    if resamples := max((step.replicates for step in drawn if not step.folded), default=0):
        yield f"There are exact totals for {resamples:,} random resamples, which can expose a small group."
    if folds := max((step.replicates // 2 for step in drawn if step.folded), default=0):
        yield f"There are exact totals for {folds} random folds, which may hold just one patient of a small group."
    if task.absent:
        yield f"The totals leave out {', '.join(task.absent)}, and cover only {', '.join(task.sites)}."
    elif needs.selects:
        yield "If every site trusts the study's selector, that key holder sees total scores without noise."


def _permissions(task: Task) -> Iterator[tuple[str, str]]:
    needs = task.needs
    yield (
        "analyses",
        f"Permission to run {', '.join(dict.fromkeys(node.step.analysis.name for node in task.asked.values()))}",
    )
    if not task.analysis.private:
        yield "unprotected", "Permission to release totals with no privacy guarantee"
        if needs.pooled:
            yield "unprotected.pooled", "Permission to release exact totals for each time or narrow range of values"
        if needs.exposes:
            yield "unprotected.own_values", f"Permission to open the exact values of {', '.join(needs.exposes)}"
        if needs.replicates:
            yield "unprotected.replicates", "Permission to release exact totals of resampled patients"
    if task.absent:
        yield "min_roster", f"Permission to take part with {len(task.sites)} of the study's sites"
    elif needs.selects:
        yield "selectors", "Optionally, trust in the study's selector. Without it the choice is noisier"


def _cost(task: Task, rho: float | None, epsilon: float | None, delta: float) -> str:
    if rho is None:
        return (
            "UNPROTECTED: it voids the guarantee of the site's data set for good. Each round counts as one "
            f"unprotected release. It may take up to {task.needs.rounds:,}, and most jobs take far fewer."
        )
    return (
        f"At most ε = {epsilon:.4g} at δ = {delta:g} (ρ = {rho:.4g}) of each site's privacy budget. "
        "What it does not use is freed."
    )
