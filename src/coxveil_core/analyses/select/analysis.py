"""Private selection. Only the winner leaves the driver, whichever mechanism chose it."""

from typing import Any

from coxveil_core.analyses.select.drivers import best_rule, bisect
from coxveil_core.analyses.select.options import Choice, Quantile, SelectOptions
from coxveil_core.analyses.select.quantile import HALVES, Search
from coxveil_core.analyses.select.rules import EXITS, SCORES, Learner
from coxveil_core.engine.analysis import Analysis
from coxveil_core.engine.sums import Sums
from coxveil_core.kernel.statistic import Needs, Scope
from coxveil_core.numerics.inference import normal_quantile
from coxveil_core.study.table import Table


def _task(scope: Scope, options: SelectOptions) -> Search | Learner:
    if isinstance(options.question, Quantile):
        return Search(options.question, options, scope.dictionary)
    return Learner(options.question, options, scope.dictionary)


def _needs(scope: Scope, options: SelectOptions) -> Needs:
    normal_quantile(options.level)
    task = _task(scope, options)
    return Needs(task.columns, task.rounds, selects=True)


def _prepare(table: Table, scope: Scope, options: SelectOptions, _site: int) -> Any:
    return _task(scope, options).prepare(table)


def _drive(sums: Sums, options: SelectOptions) -> Choice:
    task = _task(sums.scope, options)
    return bisect(sums, task, options.level) if isinstance(task, Search) else best_rule(sums, task, options.level)


SELECT: Analysis[SelectOptions, Any, Choice] = Analysis(
    name="select",
    private=True,
    options=SelectOptions,
    result=Choice,
    needs=_needs,
    prepare=_prepare,
    statistics=(EXITS, SCORES, HALVES),
    drive=_drive,
)
