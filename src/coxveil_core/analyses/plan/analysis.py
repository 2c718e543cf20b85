"""A plan as a job. It reads nothing itself: every statistic belongs to one of its steps."""

from functools import partial

from coxveil_core.analyses.plan.driver import drive
from coxveil_core.analyses.plan.options import PlanOptions
from coxveil_core.analyses.plan.result import PlanResult
from coxveil_core.analyses.plan.steps import lay_out
from coxveil_core.engine.analysis import Analysis
from coxveil_core.kernel.statistic import Needs, Scope


def _needs(scope: Scope, plan: PlanOptions, *, private: bool) -> Needs:
    nodes = {name: step.node for name, step in lay_out(scope, plan, private=private).items()}
    approximate = any(node.needs.approximate for node in nodes.values())
    return Needs(frozenset(), 0, approximate=approximate, steps={name: node.step for name, node in nodes.items()})


def _plan(name: str, *, private: bool) -> Analysis[PlanOptions, None, PlanResult]:
    return Analysis(
        name=name,
        private=private,
        options=PlanOptions,
        result=PlanResult,
        needs=partial(_needs, private=private),
        prepare=lambda _table, _scope, _plan, _site: None,
        statistics=(),
        drive=partial(drive, private=private),
    )


PLAN = _plan("plan", private=False)
PRIVATE_PLAN = _plan("private-plan", private=True)
