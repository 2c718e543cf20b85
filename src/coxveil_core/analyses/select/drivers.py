"""The drivers of a selection: the best rule in two rounds, and a quantile by bisection."""

import numpy as np

from coxveil_core.analyses.curves.estimator import ratio
from coxveil_core.analyses.select.bounds import sample_size
from coxveil_core.analyses.select.chooser import Chooser
from coxveil_core.analyses.select.options import Choice
from coxveil_core.analyses.select.quantile import HALVES, Pivot, Search
from coxveil_core.analyses.select.rules import CENSORED, EVENT, EXITS, SCORES, Exits, Learner, Weights
from coxveil_core.arrays import Floats
from coxveil_core.engine.blocks import NoisyBlocks, gaussian_blocks
from coxveil_core.engine.sums import Sums

_FOLLOW_UP_SHARE = 0.2
_LEAST_FOLLOWED = 0.2
_LEAST_PREVALENCE = 0.05


def best_rule(sums: Sums, learner: Learner, level: float) -> Choice:
    question, failure, count = learner.question, 1 - level, len(learner.labels)
    exits = gaussian_blocks(sums, EXITS, Exits(), clip=1, rho=_FOLLOW_UP_SHARE * sums.rho)
    n, (followed, prevalence) = float(exits["left"].sum() + exits["event_free"]), _follow_up(exits)
    classes = (0.5 / prevalence, 0.5 / (1 - prevalence)) if question.metric == "balanced" else (1.0, 1.0)
    chooser = Chooser(sums, count, max(classes) / followed[-1], sums.rho_left)
    winner = chooser.choose(SCORES, Weights(followed, *classes, chooser.shift))
    bound = chooser.shortfall(failure)
    needed = sample_size(count, chooser.sensitivity, chooser.shortfall, question.tolerance, failure)
    warnings = []
    if followed[-1] <= _LEAST_FOLLOWED:
        warnings.append("Few patients seem to be followed that long, so weights were capped. Try an earlier time.")
    if n < needed:
        warnings.append(
            f"About {max(n, 0):,.0f} patients took part. It takes {needed:,} to guarantee an accuracy within "
            f"{question.tolerance:g} of the best rule's in the population."
        )
    return Choice(
        mechanism=chooser.mechanism,
        winner=learner.labels[winner],
        value=learner.values[winner],
        candidates=count,
        bound=bound,
        level=level,
        n=n,
        accuracy_bound=bound / n if n > bound else 1.0,
        sample_size=needed,
        warnings=warnings,
    )


def _follow_up(exits: NoisyBlocks) -> tuple[Floats, float]:
    """The actuarial chance of being uncensored at the ends of the intervals, and the share who have the event."""
    table = exits["left"]
    leaving = table.sum(axis=0)
    entering = np.cumsum(leaving[::-1])[::-1] + exits["event_free"]
    exposed = np.maximum(entering - (leaving - table[CENSORED]) / 2, 3 * exits.sd)
    followed = np.append(1, np.cumprod(1 - np.clip(table[CENSORED] / exposed, -1, 1)))
    followed = np.minimum.accumulate(np.maximum(followed, _LEAST_FOLLOWED))
    prevalence = ratio((table[EVENT] * 2 / (followed[1:] + followed[:-1])).sum(), entering[0])
    return followed, float(np.clip(prevalence, _LEAST_PREVALENCE, 1 - _LEAST_PREVALENCE))


def bisect(sums: Sums, search: Search, level: float) -> Choice:
    """Seek the least candidate that has the wanted share of patients at or below it."""
    probability, last = search.question.probability, len(search.candidates) - 1
    chooser = Chooser(sums, 2, max(probability, 1 - probability), sums.rho / search.rounds)
    low, high = 0, last
    while low < high:
        middle = (low + high) // 2
        above = chooser.choose(HALVES, Pivot(float(search.candidates[middle]), chooser.shift))
        low, high = (middle + 1, high) if above else (low, middle)
    value = float(search.candidates[low])
    at_end = "The winner is at the end of the candidates, so the quantile may lie beyond it."
    return Choice(
        mechanism=chooser.mechanism,
        winner=f"{value:.12g}",
        value=value,
        candidates=last + 1,
        bound=chooser.shortfall((1 - level) / search.rounds),
        level=level,
        warnings=[at_end] if low in (0, last) else [],
    )
