"""In a plan, the curves report the counts that its other steps do, and tell the models when events happen."""

import math

import numpy as np
from msgspec import structs

from coxveil_core.analyses.curves.curve_set import CurveSet
from coxveil_core.analyses.curves.private.life_table import NoisyTable
from coxveil_core.analyses.curves.result import Curve, Curves
from coxveil_core.arrays import Floats
from coxveil_core.engine.known import Known, outcome_of
from coxveil_core.numerics.whole_counts import apportioned

_CLEAR_OF_NOISE = 4


def shared(result: Curves, known: Known, curve_set: CurveSet, tables: list[NoisyTable], ends: Floats) -> Curves:
    """Only the counts change. Estimates and tests stay those of the life table."""
    model, cells, sd = curve_set.model, np.array([table.cells for table in tables]), tables[0].sd
    outcome, failing = outcome_of(model.spec.formula), cells[:, :, 1:]
    events_sd = sd * math.sqrt(failing.size)
    if failing.sum() > _CLEAR_OF_NOISE * events_sd:
        by_interval = np.maximum(failing.sum(axis=(0, 2)), 0.1 * events_sd / math.sqrt(len(ends)))
        times = np.minimum(ends * model.time.resolution, model.time.max)
        times[-1] = model.time.max
        known.event_times.setdefault(outcome, (times, np.append(0, np.cumsum(by_interval)) / by_interval.sum()))
    if model.has_start:  # such a table does not tell how many there are
        return result

    patients = known.complete_cases(float(cells.sum()), sd * math.sqrt(cells.size), model.columns)
    events = min(known.events(outcome, float(failing.sum()), events_sd, patients), patients)
    sizes = known.groups(curve_set.labels, cells.sum(axis=(1, 2)), patients)
    failed = np.minimum(apportioned(failing.sum(axis=(1, 2)), events), sizes)
    counts = dict(zip(curve_set.labels, zip(sizes.tolist(), failed.tolist(), strict=True), strict=True))
    curves = [_resized(curve, result.risk_times, *counts[curve.group]) for curve in result.curves]
    return structs.replace(result, curves=curves, n=float(patients), events=float(failed.sum()))


def _resized(curve: Curve, risk_times: list[float], patients: float, events: float) -> Curve:
    risk_table = [
        count if count is None else patients if time == 0 else min(count, patients)
        for time, count in zip(risk_times, curve.risk_table, strict=True)
    ]
    at_risk = [min(count, patients) for count in curve.at_risk]
    return structs.replace(curve, n=patients, events=events, risk_table=risk_table, at_risk=at_risk)
