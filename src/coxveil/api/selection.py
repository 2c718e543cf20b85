"""Private choices among public candidates."""

from collections.abc import Iterable
from typing import Any

from coxveil.api.arguments import options_from, several
from coxveil.api.base import Analyses
from coxveil.results.selection import Selection
from coxveil_core.analyses.select.options import Direction, Metric, SelectOptions


class SelectionAnalyses(Analyses):
    def select_rule(
        self,
        outcome: str,
        rules: Iterable[str],
        *,
        at: float,
        epsilon: float,
        metric: Metric = "accuracy",
        tolerance: float = 0.05,
        where: str | None = None,
        level: float = 0.95,
        delta: float | None = None,
    ) -> Selection:
        """Choose the rule that best predicts `outcome`, such as `"Surv(time, status)"`, by the time `at`.

        Each rule is a filter that picks the patients at high risk. The "balanced" `metric` is the mean of
        sensitivity and specificity. The result gives the sample size for a loss of accuracy of at most `tolerance`.
        """
        question = {"kind": "rule", "outcome": outcome, "at": at, "metric": metric, "tolerance": tolerance}
        return self._select("select_rule", {**question, "rules": several(rules)}, where, level, epsilon, delta)

    def select_cut_point(
        self,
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
        level: float = 0.95,
        delta: float | None = None,
    ) -> Selection:
        """As `select_rule`, among the rules that cut `column` at one of the `candidates`.

        Those are by default round steps over the column's range. `direction` is the side that is at high risk.
        """
        question = {"kind": "cut-point", "outcome": outcome, "at": at, "metric": metric, "tolerance": tolerance}
        cuts = {"column": column, "candidates": several(candidates), "direction": direction}
        return self._select("select_cut_point", question | cuts, where, level, epsilon, delta)

    def select_quantile(
        self,
        column: str,
        probability: float = 0.5,
        *,
        epsilon: float,
        candidates: Iterable[float] | None = None,
        where: str | None = None,
        level: float = 0.95,
        delta: float | None = None,
    ) -> Selection:
        """Choose a quantile of `column` among the `candidates`, by default fine steps over its range."""
        question = {"kind": "quantile", "column": column, "probability": probability, "candidates": several(candidates)}
        return self._select("select_quantile", question, where, level, epsilon, delta)

    def _select(
        self, method: str, question: Any, where: str | None, level: float, epsilon: float, delta: float | None
    ) -> Selection:
        options = options_from(SelectOptions, method, question=question, where=where, level=level)
        return self._run(Selection, "select", options, epsilon=epsilon, delta=delta)
