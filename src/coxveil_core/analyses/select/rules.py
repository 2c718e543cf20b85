"""The rule that best predicts an event by a given time.

A patient censored before that time has no known outcome, and dropping them would favour rules that flag early
events. So a first round estimates the chance of still being followed, and each patient with a known outcome is
weighted by its inverse (Graf et al., 1999).
"""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.curves.estimator import ratio
from coxveil_core.analyses.groups import first_rows
from coxveil_core.analyses.select.bounds import require_tolerance, sample_size
from coxveil_core.analyses.select.candidates import candidate_values, require_candidates
from coxveil_core.analyses.select.chooser import Chooser
from coxveil_core.analyses.select.options import Choice, CutPoint, Rule, SelectOptions
from coxveil_core.analyses.sums import NoisySum, Sums
from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.syntax import Node
from coxveil_core.study.table import Table

_DEFAULT_STEPS = 20
_INTERVALS = 4
_FOLLOW_UP_SHARE = 0.2
_LEAST_FOLLOWED = 0.2
_LEAST_PREVALENCE = 0.05
_EVENT, _COMPETING, _CENSORED, _EVENT_FREE = range(4)
_SLOTS = 3 * _INTERVALS + 1


@dataclass(frozen=True)
class Outcomes:
    """`progress` is the share of the time of interest for which a patient was followed."""

    fate: Ints
    progress: Floats
    flagged: Bools


class Exits(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class Weights(Struct, frozen=True, forbid_unknown_fields=True):
    """`followed` is the chance of being uncensored at each interval's ends. A class's weight is divided by it."""

    followed: Floats
    positive: float
    negative: float
    shift: float = 0.0


class Learner:
    rounds = 2

    def __init__(self, question: Rule | CutPoint, options: SelectOptions, dictionary: Dictionary) -> None:
        self._question, self._level = question, options.level
        self._model = model = _outcome(question, options.where, dictionary)
        require_tolerance(question.tolerance)
        self._values: list[float | None]
        if isinstance(question, Rule):
            self._labels = list(dict.fromkeys(question.rules))
            require_candidates(len(self._labels))
            self._values = [None] * len(self._labels)
            self._rules = [parse_filter(text, dictionary) for text in self._labels]
            self.columns = model.columns.union(*(rule.columns for rule in self._rules))
        else:
            self._cuts = candidate_values(question.column, question.candidates, dictionary, _DEFAULT_STEPS)
            self._sides = {"above": [">"], "below": ["<="], "either": [">", "<="]}[question.direction]
            name = Node("name", question.column)
            self._labels = [f"{name} {side} {cut:.12g}" for side in self._sides for cut in self._cuts]
            self._values = self._cuts.tolist() * len(self._sides)
            self.columns = model.columns | {question.column}

    def prepare(self, table: Table) -> Outcomes:
        """Each patient's first usable row. A cut-point needs a value, but a rule treats it as a filter does."""
        question, design = self._question, self._model.design(table)
        table = table.take(design.rows)
        usable: Bools
        if isinstance(question, Rule):
            usable, flagged = np.ones(table.rows, np.bool_), np.column_stack([rule.mask(table) for rule in self._rules])
        else:
            values = table.columns[question.column]
            usable = ~np.isnan(values)
            flagged = np.hstack([(values[:, None] > self._cuts) == (side == ">") for side in self._sides])
        ended = design.stop <= question.at
        fate = np.select(
            [ended & design.event, ended & (design.cause > 0), design.stop < question.at],
            [_EVENT, _COMPETING, _CENSORED],
            _EVENT_FREE,
        )
        rows = first_rows(table, usable)[1]
        return Outcomes(fate[rows], np.minimum(design.stop[rows] / question.at, 1), flagged[rows])

    def drive(self, sums: Sums) -> Choice:
        question, failure, count = self._question, 1 - self._level, len(self._labels)
        exits = sums.gaussian(EXITS, Exits(), _SLOTS, clip=1, rho=_FOLLOW_UP_SHARE * sums.rho)
        n, (followed, prevalence) = float(exits.values.sum()), _follow_up(exits)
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
            winner=self._labels[winner],
            value=self._values[winner],
            candidates=count,
            bound=bound,
            level=self._level,
            n=n,
            accuracy_bound=bound / n if n > bound else 1.0,
            sample_size=needed,
            warnings=warnings,
        )


def _outcome(question: Rule | CutPoint, where: str | None, dictionary: Dictionary) -> Model:
    formula = question.outcome if "~" in question.outcome else f"{question.outcome} ~ 1"
    model = parse_model(ModelSpec(formula, where=where), dictionary)
    if model.labels or model.has_start or model.has_offset or model.clustered or len(model.strata) > 1:
        raise InputError("Give the outcome alone, as in Surv(time, status), with no start time and no terms.")
    if model.competing:
        raise InputError(f'Say which cause to predict, as in Surv(time, status == "{model.causes[0]}").')
    if not 0 < question.at <= model.time.max:
        raise InputError(f"The time must be above 0 and at most the study's {model.time.max:g}, not {question.at}.")
    return model


def _follow_up(exits: NoisySum) -> tuple[Floats, float]:
    """The actuarial chance of being uncensored at the ends of the intervals, and the share who have the event."""
    table = exits.values[:-1].reshape(3, _INTERVALS)
    leaving = table.sum(axis=0)
    entering = np.cumsum(leaving[::-1])[::-1] + exits.values[-1]
    exposed = np.maximum(entering - (leaving - table[_CENSORED]) / 2, 3 * exits.sd)
    followed = np.append(1, np.cumprod(1 - np.clip(table[_CENSORED] / exposed, -1, 1)))
    followed = np.minimum.accumulate(np.maximum(followed, _LEAST_FOLLOWED))
    prevalence = ratio((table[_EVENT] * 2 / (followed[1:] + followed[:-1])).sum(), entering[0])
    return followed, float(np.clip(prevalence, _LEAST_PREVALENCE, 1 - _LEAST_PREVALENCE))


def _exits(outcomes: Outcomes, _parameters: Exits) -> Floats:
    interval = np.clip(np.ceil(outcomes.progress * _INTERVALS) - 1, 0, _INTERVALS - 1)
    slot = np.minimum(outcomes.fate * _INTERVALS + interval, _SLOTS - 1)
    return np.asarray(slot[:, None] == np.arange(_SLOTS), dtype=np.float64)


def _scores(outcomes: Outcomes, weights: Weights) -> Floats:
    positive = outcomes.fate == _EVENT
    followed = np.interp(outcomes.progress, np.linspace(0, 1, _INTERVALS + 1), weights.followed)
    weight = np.where(positive, weights.positive, weights.negative) * (outcomes.fate != _CENSORED) / followed
    return np.asarray((outcomes.flagged == positive[:, None]) * weight[:, None] - weights.shift, dtype=np.float64)


EXITS = Statistic("exits", Exits, _exits, per_patient=True)
SCORES = Statistic("scores", Weights, _scores, per_patient=True)
