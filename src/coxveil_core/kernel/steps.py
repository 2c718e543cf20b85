"""A job as a tree of steps, and what follows from the signed job about it. Nothing here reads a row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from coxveil_core import limits
from coxveil_core.errors import InputError, RefusalError
from coxveil_core.kernel.bundle import Part, parts_of
from coxveil_core.kernel.mechanisms import Composition, Protected
from coxveil_core.kernel.query import LOCKSTEP, Query
from coxveil_core.kernel.statistic import Needs, Scope, SiteHalf, Step


@dataclass(frozen=True)
class Node:
    """A step with its own needs. `scope` includes its derived columns, and those of the steps around it."""

    step: Step
    scope: Scope
    needs: Needs
    children: "dict[str, Node]"

    @classmethod
    def root(cls, analysis: SiteHalf[Any, Any], options: object, scope: Scope) -> "Node":
        """Raises `InputError` unless every step is valid."""
        return cls.of(Step(analysis, options), scope, analysis.private)

    @classmethod
    def of(cls, step: Step, outer: Scope, private: bool) -> "Node":
        if step.analysis.private != private:
            raise InputError(f"The step {step.analysis.name} is not in its job's mode. Make all private, or none.")
        # Two copies of one patient would each be clipped alone, and together move a sum twice as far as is charged.
        if step.replicates and private:
            raise InputError("Replicates have no private form.")
        if step.draws and private:
            raise InputError("Imputed values have no private form.")
        if step.folded and step.replicates not in range(4, 2 * limits.FOLDS + 1, 2):
            raise InputError(f"Cross-validation takes from 2 to {limits.FOLDS} folds, not {step.replicates / 2:g}.")
        if not 0 <= step.replicates <= limits.REPLICATES:
            raise InputError(f"The number of replicates must be at most {limits.REPLICATES:,}, not {step.replicates}.")
        for name in sorted(step.added & outer.dictionary.keys()):
            raise InputError(f"This analysis derives a column named {name!r}. Rename the study's column of that name.")
        scope = step.scope(outer)
        needs = step.analysis.needs(scope, step.options)
        return cls(step, scope, needs, {name: cls.of(one, scope, private) for name, one in needs.steps.items()})

    @property
    def allotted(self) -> "dict[str, Node]":
        """The steps that have a share of their own, as those of a plan do."""
        return {name: child for name, child in self.children.items() if child.step.share is not None}

    def walk(self) -> "Iterator[Node]":
        yield self
        for child in self.children.values():
            yield from child.walk()

    def whole_needs(self) -> Needs:
        """What this step and all within it need, in the study's own columns. A site holds this to its policy."""
        every, step = [self.needs, *(child.whole_needs() for child in self.children.values())], self.step
        columns = frozenset[str]().union(*(one.columns for one in every), *(one.reads for one in step.derived))
        if step.draws:
            columns |= step.draws.reads
        largest = max(every, key=lambda one: one.slots * one.width)
        return replace(
            self.needs,
            columns=columns - step.added,
            rounds=sum(one.rounds for one in every) * max(1, step.replicates) * (step.draws.times if step.draws else 1),
            pooled=any(one.pooled for one in every),
            exposes=tuple(dict.fromkeys(site for one in every for site in one.exposes)),
            selects=any(one.selects for one in every),
            replicates=max(step.replicates, *(one.replicates for one in every)),
            slots=largest.slots,
            width=largest.width,
        )

    def statistics(self) -> tuple[str, ...]:
        """The names that the analyst signs."""
        names = [statistic.name for node in self.walk() for statistic in node.step.analysis.statistics]
        return tuple(dict.fromkeys([*names, *[LOCKSTEP] * bool(self.children)]))

    def vet(self, query: Query) -> None:
        """Refuse a query unless each part of it is one that its own step may ask."""
        if query.statistic == LOCKSTEP:
            for part in parts_of(query, len(self.scope.sites)):
                self.child(part).vet(part.query)
        elif all(query.statistic != statistic.name for statistic in self.step.analysis.statistics):
            raise RefusalError("statistic", f"This step of the job has no statistic {query.statistic!r}.")
        elif (
            isinstance(query.mechanism, Composition)
            or isinstance(query.mechanism, Protected) != self.step.analysis.private
            or not self.needs.accepts(query.mechanism)
        ):
            raise RefusalError("mechanism", "The round uses another mechanism, or less noise, than its job names.")

    def child(self, part: Part) -> "Node":
        """The step that a part is for."""
        if not part.step:
            if part.replicate or part.numbers or part.query.statistic == LOCKSTEP:
                raise RefusalError("parameters", "A part of the round needs a step, and names none.")
            return self
        if (child := self.children.get(part.step)) is None:
            raise RefusalError("statistic", f"The job has no step {part.step!r}.")
        step = child.step
        if not min(1, step.replicates) <= part.replicate <= step.replicates:
            raise RefusalError("parameters", f"The step {part.step!r} has no replicate {part.replicate}.")
        if len(part.numbers) != step.length:
            raise RefusalError("parameters", f"The numbers do not fit the derived columns of the step {part.step!r}.")
        return child
