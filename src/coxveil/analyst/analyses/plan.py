"""Plans: several analyses as one job."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.api.local import HonestSites, PathLike
from coxveil.analyst.api.rehearsal import REPEAT, imagined
from coxveil.analyst.arguments import checked
from coxveil.analyst.command import Arguments, Columns, Command, OrRehearsed, Request, Spending
from coxveil.analyst.plan.checking import PlanCheck, check
from coxveil.analyst.plan.document import PlanLike, plan_of
from coxveil.analyst.plan.rehearsing import PlanRepeats, SyntheticPlanRepeats
from coxveil.analyst.simulate import Scenario
from coxveil.analyst.views.plan import PlanResults
from coxveil.analyst.views.plan_rehearsal import PlanRehearsed
from coxveil.analyst.views.rehearsal import Rehearsed
from coxveil_core.analyses.plan.analysis import PLAN, PRIVATE_PLAN
from coxveil_core.kernel.statistic import Scope
from coxveil_core.kernel.steps import Node
from coxveil_core.study.study import Study


def plan_run(
    self: Analyses,
    plan: PlanLike,
    *,
    epsilon: float | None = None,
    delta: float | None = None,
    rehearse: int | None = None,
) -> PlanResults | OrRehearsed:
    """Run a plan as one job, exactly or privately. A step that fails leaves the others' results standing.

    Args:
        plan: A `Plan`, or the path of a plan's file.
        epsilon: Make every step differentially private, and spend this much on all of them together.
        delta: The δ that goes with ε.
        rehearse: Spend nothing, and show how this many private runs on your own rows would turn out.
    """
    plan = plan_of(plan)
    with plan.located():
        return self._run(RUN, locals(), PlanRepeats)


def plan_check(
    self: Analyses, plan: PlanLike, *, epsilon: float | None = None, delta: float | None = None
) -> PlanCheck:
    """Say what a plan reads, opens, needs and costs, and ask each site whether it would accept it.

    The sites read no row and reserve nothing. The arguments are those of `plan_run`.
    """
    plan = plan_of(plan)
    values, spending = RUN.read({"plan": plan, "epsilon": epsilon, "delta": delta})
    with plan.located():
        request = self._request(RUN, values, spending)
        return check(self._analyst(plan.formula), request, self._roster_choice().named, local=self.is_local)


def rehearse_plan(
    plan: PlanLike,
    study: PathLike | Study,
    scenario: Scenario,
    epsilon: float,
    *,
    repeat: int = REPEAT,
    delta: float | None = None,
    honest_sites: HonestSites = None,
    seed: int | None = None,
    progress: Callable[[str], None] | None = None,
) -> Rehearsed:
    """Like `plan_run` with `rehearse`, but with no rows: every repeat draws a new cohort from the `scenario`."""
    plan, (study, honest) = plan_of(plan), imagined(study, scenario, honest_sites, progress)
    values, spending = RUN.read({"plan": plan, "epsilon": epsilon, "delta": delta, "rehearse": repeat})
    seed, repeat = checked("seed", seed, int | None), checked("repeat", repeat, int)
    repeats = SyntheticPlanRepeats(RUN, values, [spending], repeat, study, honest, seed, progress)
    with plan.located():
        sites = Scope(study.columns, scenario.site_names)
        Node.root(PRIVATE_PLAN, plan.options(spending, lambda: study.columns), sites)  # before a formula draws rows
        return repeats.on((repeats.cohort(scenario, number) for number in range(repeat)), scenario)


class PlanRun(Command[PlanResults]):
    result, exact, private, is_step = PlanResults, PLAN, PRIVATE_PLAN, False
    rehearsed = PlanRehearsed

    def read(self, given: Arguments) -> tuple[dict[str, Any], Spending]:
        spending = Spending(
            checked("epsilon", given.get("epsilon"), float | None),
            checked("delta", given.get("delta"), float | None),
            checked("rehearse", given.get("rehearse"), int | None),
        )
        spending.require_sound()
        return {"plan": given["plan"], "formula": given["plan"].formula}, spending

    def options(self, analysis: object, values: Arguments) -> None:
        """They depend on the spending too, so `request` fills them in."""

    def request(self, values: Arguments, spending: Spending, columns: Columns) -> Request:
        return replace(super().request({}, spending, columns), options=values["plan"].options(spending, columns))


RUN = PlanRun(plan_run)
COMMANDS = [RUN]
