"""The side of a selection's winner that each row is on, for the later steps of a plan."""

import numpy as np

from coxveil_core.analyses.select.options import Choice, CutPoint, Quantile, Rule, SelectOptions
from coxveil_core.analyses.select.rules import Learner
from coxveil_core.arrays import Floats
from coxveil_core.engine.offers import INDICATOR, Offer
from coxveil_core.kernel.statistic import Scope
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.table import Table


def offers(scope: Scope, options: SelectOptions) -> dict[str, Offer]:
    question = options.question
    if isinstance(question, Quantile):
        return {"above": _above(question)}
    labels = Learner(question, options, scope.dictionary).labels
    if isinstance(question, Rule):
        return {"high_risk": _winning_rule(labels, scope)}
    above = _above(question)

    def high_risk(table: Table, numbers: Floats) -> Floats:
        side = above.compute(table, numbers[:1])
        return 1 - side if numbers[1] else side

    def numbers(choice: Choice) -> list[float]:
        return [choice.value or 0.0, choice.winner.split()[-2] == "<="]

    return {"above": above, "high_risk": Offer(INDICATOR, above.reads, 2, high_risk, numbers, discrete=True)}


def _above(question: CutPoint | Quantile) -> Offer:
    def compute(table: Table, numbers: Floats) -> Floats:
        values = table.columns[question.column]
        return np.where(np.isnan(values), np.nan, values > numbers[0])

    return Offer(INDICATOR, frozenset({question.column}), 1, compute, lambda choice: [choice.value], discrete=True)


def _winning_rule(labels: list[str], scope: Scope) -> Offer:
    rules = [parse_filter(text, scope.dictionary) for text in labels]

    def compute(table: Table, numbers: Floats) -> Floats:
        return rules[int(np.clip(np.nan_to_num(numbers[0]), 0, len(rules) - 1))].mask(table).astype(np.float64)

    reads = frozenset[str]().union(*(rule.columns for rule in rules))
    return Offer(INDICATOR, reads, 1, compute, lambda choice: [labels.index(choice.winner)], discrete=True)
