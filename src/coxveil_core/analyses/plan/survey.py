"""One survey for a private plan: a few steps start first, and the others begin from what those released."""

from collections.abc import Collection, Mapping

from msgspec import Struct, structs

from coxveil_core.analyses.plan.steps import Planned
from coxveil_core.engine.known import Known

HEAD_START = 3
"""The most rounds for which a step waits."""


class Survey:
    """It only orders the steps and passes on their releases, so it has no share and no statistic of its own."""

    def __init__(self, planned: Mapping[str, Planned]) -> None:
        cohorts = {name: _filters(step.node.step.options) for name, step in planned.items()}
        shared = {cohort: Known() for cohort in cohorts.values()}
        self.known = {name: shared[cohort] for name, cohort in cohorts.items()}
        needs = {name: step.node.whole_needs() for name, step in planned.items()}
        brief = [name for name in planned if needs[name].rounds < HEAD_START]
        # Of the models, the one with the largest share can afford the best survey.
        models = sorted((name for name in planned if name not in brief), key=lambda name: -_share(planned[name]))
        self._leaders = {
            name: [
                leader
                for leader in (*brief, *models[:place])
                if cohorts[leader] == cohorts[name]
                and needs[leader].columns & needs[name].columns
                and not planned[leader].after
            ]
            for place, name in enumerate(models)
        }

    def holds(self, name: str, rounds: int, ended: Collection[str]) -> bool:
        """Whether a step should not start yet, after so many of the plan's rounds."""
        return rounds < HEAD_START and any(leader not in ended for leader in self._leaders.get(name, ()))


def _share(step: Planned) -> float:
    return step.node.step.share or 0.0


def _filters(options: object) -> frozenset[str]:
    """Steps with the same filters are on the same patients."""
    if not isinstance(options, Struct):
        return frozenset()
    values = structs.asdict(options)
    own = [values.get("where"), *values.get("filters", ())]
    return frozenset(text for text in own if text is not None).union(*map(_filters, values.values()))
