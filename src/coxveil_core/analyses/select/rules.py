"""The rule that best predicts an event by a given time.

A patient censored before that time has no known outcome, and dropping them would favour rules that flag early
events. So a first round estimates the chance of still being followed, and each patient with a known outcome is
weighted by its inverse (Graf et al., 1999).
"""

from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.select.bounds import require_tolerance
from coxveil_core.analyses.select.candidates import candidate_values, require_candidates
from coxveil_core.analyses.select.options import CutPoint, Rule, SelectOptions
from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.errors import InputError
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.statistic import PatientStatistic
from coxveil_core.study.dictionary import Dictionary
from coxveil_core.study.filter import parse_filter
from coxveil_core.study.groups import first_rows
from coxveil_core.study.model import Model, ModelSpec, parse_model
from coxveil_core.study.syntax import Node
from coxveil_core.study.table import Table

_DEFAULT_STEPS = 20
INTERVALS = 4
EVENT, COMPETING, CENSORED, EVENT_FREE = range(4)


@dataclass(frozen=True)
class Outcomes:
    """`progress` is the share of the time of interest for which a patient was followed."""

    fate: Ints
    progress: Floats
    flagged: Bools


class Exits(Struct, frozen=True, forbid_unknown_fields=True):
    @property
    def layout(self) -> Layout:
        """Those who left before the time of interest, by fate and interval, and those who reached it."""
        return Layout(left=(3, INTERVALS), event_free=())


class Weights(Struct, frozen=True, forbid_unknown_fields=True):
    """`followed` is the chance of being uncensored at each interval's ends. A class's weight is divided by it."""

    followed: Floats
    positive: float
    negative: float
    shift: float = 0.0


class Learner:
    """The public form of a question about rules or cut-points."""

    rounds = 2

    def __init__(self, question: Rule | CutPoint, options: SelectOptions, dictionary: Dictionary) -> None:
        self.question = question
        self._model = model = _outcome(question, options.where, dictionary)
        require_tolerance(question.tolerance)
        self.values: list[float | None]
        if isinstance(question, Rule):
            self.labels = list(dict.fromkeys(question.rules))
            require_candidates(len(self.labels))
            self.values = [None] * len(self.labels)
            self._rules = [parse_filter(text, dictionary) for text in self.labels]
            self.columns = model.columns.union(*(rule.columns for rule in self._rules))
        else:
            self._cuts = candidate_values(question.column, question.candidates, dictionary, _DEFAULT_STEPS)
            self._sides = {"above": [">"], "below": ["<="], "either": [">", "<="]}[question.direction]
            name = Node("name", question.column)
            self.labels = [f"{name} {side} {cut:.12g}" for side in self._sides for cut in self._cuts]
            self.values = self._cuts.tolist() * len(self._sides)
            self.columns = model.columns | {question.column}

    def prepare(self, table: Table) -> Outcomes:
        """Each patient's first usable row. A cut-point needs a value, but a rule treats it as a filter does."""
        question, design = self.question, self._model.design(table)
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
            [EVENT, COMPETING, CENSORED],
            EVENT_FREE,
        )
        rows = first_rows(table, usable)[1]
        return Outcomes(fate[rows], np.minimum(design.stop[rows] / question.at, 1), flagged[rows])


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


def _exits(outcomes: Outcomes, at: Exits) -> Floats:
    interval = np.clip(np.ceil(outcomes.progress * INTERVALS) - 1, 0, INTERVALS - 1)
    fates, intervals = outcomes.fate[:, None] == np.arange(3), interval[:, None] == np.arange(INTERVALS)
    left = fates[:, :, None] & intervals[:, None]
    return at.layout.pack_rows(len(interval), left=left, event_free=outcomes.fate == EVENT_FREE)


def _scores(outcomes: Outcomes, weights: Weights) -> Floats:
    positive = outcomes.fate == EVENT
    followed = np.interp(outcomes.progress, np.linspace(0, 1, INTERVALS + 1), weights.followed)
    weight = np.where(positive, weights.positive, weights.negative) * (outcomes.fate != CENSORED) / followed
    return np.asarray((outcomes.flagged == positive[:, None]) * weight[:, None] - weights.shift, dtype=np.float64)


EXITS = PatientStatistic("exits", Exits, _exits)
SCORES = PatientStatistic("scores", Weights, _scores)
