"""What a patient adds to a private validation: a place among the scores, and then a cell of a life table."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.site_model import model_of
from coxveil_core.analyses.validate.checks import MAX_GROUPS
from coxveil_core.analyses.validate.options import ValidateOptions
from coxveil_core.analyses.validate.predictor import Predictor, group_of
from coxveil_core.arrays import Bools, Floats, Thresholds
from coxveil_core.engine.offers import linear_predictor
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.rowwise import one_hot, require_shapes
from coxveil_core.kernel.statistic import PatientStatistic, Scope
from coxveil_core.study.covariates import Covariates
from coxveil_core.study.table import Table

MAX_INTERVALS = 32
MAX_EDGES = 64
GAINS = {"cells": 1.0, "predicted": 0.4, "loss": 0.7, "squares": 0.25}
"""At each time a patient fills at most one entry of each block, with a number between ± its gain."""
CLIP = math.hypot(*GAINS.values())


@dataclass(frozen=True)
class FirstRows:
    """Each patient's first row that the model can use."""

    covariates: Covariates
    table: Table
    stop: Floats
    event: Bools
    times: tuple[float, ...]

    def scores(self, beta: Floats) -> Floats:
        return linear_predictor(self.covariates, self.table, beta, np.zeros(len(self.covariates.names)))


class Edges(Struct, frozen=True, forbid_unknown_fields=True):
    beta: Floats
    edges: Thresholds


class Cells(Struct, frozen=True, forbid_unknown_fields=True):
    """The way to each time is divided into this many equal `intervals`."""

    predictor: Predictor
    cuts: Thresholds
    intervals: int


def table_layout(groups: int, intervals: int) -> Layout:
    """For one time. A group's cells are its events in each interval, its survivors, and its censored in each.

    `predicted` is a risk's place in its group's range, and `loss` the squared error, both mapped to ±1. Only events
    and survivors have a loss.
    """
    return Layout(cells=(groups, 2 * intervals + 1), predicted=groups, loss=intervals + 1, squares=intervals + 1)


def risk_ranges(predictor: Predictor, cuts: Floats) -> tuple[Floats, Floats]:
    """The middle and the half-width of the risks that each group can have, by group and time."""
    edges = np.pad(predictor.risks(cuts), ((1, 1), (0, 0)), constant_values=((0.0, 1.0), (0.0, 0.0)))
    return (edges[1:] + edges[:-1]) / 2, np.maximum(np.diff(edges, axis=0) / 2, 1e-12)


def prepare(table: Table, scope: Scope, options: ValidateOptions, _site: int) -> FirstRows:
    model = model_of(scope, options.cox)
    design = model.design(table)
    first = np.unique(design.patient, return_index=True)[1]
    rows = table.take(design.rows[first])
    return FirstRows(model.covariates, rows, design.stop[first], design.event[first], options.times)


def _places(patients: FirstRows, at: Edges) -> Floats:
    require_shapes((at.edges, (min(len(at.edges), MAX_EDGES),)))
    scores = patients.scores(at.beta)
    return one_hot(group_of(scores, at.edges), len(at.edges) + 1, np.isfinite(scores) * 1.0)


def _life_tables(patients: FirstRows, at: Cells) -> Floats:
    predictor, intervals = at.predictor, at.intervals
    require_shapes((predictor.hazards, (len(patients.times),)), (at.cuts, (min(len(at.cuts), MAX_GROUPS - 1),)))
    if not 1 <= intervals <= MAX_INTERVALS:
        raise ValueError("too many intervals")
    scores, groups = patients.scores(predictor.beta), len(at.cuts) + 1
    group, (middle, half) = group_of(scores, at.cuts), risk_ranges(predictor, at.cuts)
    layout, tables = table_layout(groups, intervals), []
    for index, (time, risk) in enumerate(zip(patients.times, predictor.risks(scores).T, strict=True)):
        share = patients.stop / time
        case = patients.event & (share <= 1 + 1e-12)
        survivor = ~case & (share >= 1 - 1e-12)
        interval = np.clip(np.ceil(share * intervals) - 1, 0, intervals - 1).astype(np.int64)
        cell = np.select([case, survivor], [interval, intervals], intervals + 1 + interval)
        loss, outcome = (2 * (case - risk) ** 2 - 1) * (case | survivor), np.minimum(cell, intervals)
        blocks = {
            "cells": one_hot(group * (2 * intervals + 1) + cell, groups * (2 * intervals + 1), 1.0),
            "predicted": one_hot(group, groups, np.clip((risk - middle[group, index]) / half[group, index], -1, 1)),
            "loss": one_hot(outcome, intervals + 1, loss),
            "squares": one_hot(outcome, intervals + 1, loss**2),
        }
        shaped = {name: GAINS[name] * blocks[name].reshape(-1, *shape) for name, shape in layout.shapes.items()}
        tables.append(layout.pack_rows(len(scores), **shaped))
    return np.where(np.isfinite(scores)[:, None], np.concatenate(tables, axis=1), 0.0)


PLACES = PatientStatistic("score-places", Edges, _places)
LIFE_TABLES = PatientStatistic("risk-life-tables", Cells, _life_tables)
