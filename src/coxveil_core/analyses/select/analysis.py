"""Private selection. Only the winner leaves the driver, whichever mechanism chose it."""

from typing import Any

from coxveil_core.analyses.analysis import Analysis, Plan, Scope
from coxveil_core.analyses.inference import normal_quantile
from coxveil_core.analyses.select.options import Choice, Quantile, SelectOptions
from coxveil_core.analyses.select.quantile import HALVES, Search
from coxveil_core.analyses.select.rules import EXITS, SCORES, Learner
from coxveil_core.analyses.sums import Sums
from coxveil_core.study.table import Table


def _task(scope: Scope, options: SelectOptions) -> Search | Learner:
    if isinstance(options.question, Quantile):
        return Search(options.question, options, scope.dictionary)
    return Learner(options.question, options, scope.dictionary)


def _plan(scope: Scope, options: SelectOptions) -> Plan:
    normal_quantile(options.level)
    task = _task(scope, options)
    return Plan(task.columns, task.rounds, selects=True)


def _prepare(table: Table, scope: Scope, options: SelectOptions, _site: int) -> Any:
    return _task(scope, options).prepare(table)


def _drive(sums: Sums, options: SelectOptions) -> Choice:
    return _task(sums.scope, options).drive(sums)


SELECT: Analysis[SelectOptions, Any, Choice] = Analysis(
    "select", True, SelectOptions, Choice, _plan, _prepare, (EXITS, SCORES, HALVES), _drive
)
