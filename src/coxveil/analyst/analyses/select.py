"""Private choices among public candidates."""

from collections.abc import Iterable

from coxveil.analyst.api.base import Analyses
from coxveil.analyst.command import Command, OrRehearsed
from coxveil.analyst.views.selection import Selection
from coxveil_core.analyses.select.analysis import SELECT
from coxveil_core.analyses.select.options import CutPoint, Direction, Metric, Quantile, Rule
from coxveil_core.numerics.inference import LEVEL


def select_rule(
    self: Analyses,
    outcome: str,
    rules: Iterable[str],
    *,
    at: float,
    epsilon: float,
    metric: Metric = "accuracy",
    tolerance: float = 0.05,
    where: str | None = None,
    level: float = LEVEL,
    delta: float | None = None,
    rehearse: int | None = None,
) -> Selection | OrRehearsed:
    """Choose the risk rule that best predicts an event. Only the winner is published."""
    return self._run(RULE, locals())


def select_cut_point(
    self: Analyses,
    outcome: str,
    column: str,
    *,
    at: float,
    epsilon: float,
    candidates: Iterable[float] | None = None,
    direction: Direction = "either",
    metric: Metric = "accuracy",
    tolerance: float = 0.05,
    where: str | None = None,
    level: float = LEVEL,
    delta: float | None = None,
    rehearse: int | None = None,
) -> Selection | OrRehearsed:
    """Choose the cut-point of a marker that best predicts an event. Only the winner is published."""
    return self._run(CUT_POINT, locals())


def select_quantile(
    self: Analyses,
    column: str,
    probability: float = 0.5,
    *,
    epsilon: float,
    candidates: Iterable[float] | None = None,
    where: str | None = None,
    level: float = LEVEL,
    delta: float | None = None,
    rehearse: int | None = None,
) -> Selection | OrRehearsed:
    """Choose a quantile of a column, by default its median."""
    return self._run(QUANTILE, locals())


class _Select(Command[Selection]):
    result, private = Selection, SELECT
    files = ("report", "csv", "save")

    def estimates(self, result: Selection, first: Selection) -> str:
        return result.winner


class SelectRule(_Select):
    variant, usage = Rule, ("'Surv(time, status)' 'age > 70' 'stage == \"IV\"' --at 5 --epsilon 1",)


class SelectCutPoint(_Select):
    variant, usage = CutPoint, ("'Surv(time, status)' ldh --at 5 --epsilon 1",)


class SelectQuantile(_Select):
    variant, usage = Quantile, ("age --probability 0.9 --epsilon 0.5",)


RULE, CUT_POINT, QUANTILE = SelectRule(select_rule), SelectCutPoint(select_cut_point), SelectQuantile(select_quantile)
COMMANDS = [RULE, CUT_POINT, QUANTILE]
