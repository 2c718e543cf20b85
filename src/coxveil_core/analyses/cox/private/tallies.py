"""Each patient's events, and those that a private fit expects, in the cells of the baseline that it will keep."""

import math

import numpy as np
from msgspec import Struct

from coxveil_core.analyses.cox.private.piecewise import Frame, Hazard
from coxveil_core.analyses.cox.private.spells import Spells
from coxveil_core.arrays import Floats
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.rowwise import one_hot, outer, require_shapes
from coxveil_core.kernel.statistic import PatientStatistic

EVENTS_GAIN = 0.5
"""Events only scale the residuals, so they can bear more noise."""


class TalliesAt(Struct, frozen=True):
    """For each event that the frame allows, a patient is followed until `cap` events are expected."""

    frame: Frame
    hazard: Hazard
    cap: float

    @property
    def layout(self) -> Layout:
        cells = self.frame.strata, self.frame.intervals
        return Layout(residuals=cells, events=cells)

    @property
    def clip(self) -> float:
        return self.frame.bounds.events * math.hypot(1, self.cap, EVENTS_GAIN)


def _tallies(rows: Spells, at: TalliesAt) -> Floats:
    """As in the fit, the extra censoring is known before the event that it affects, and so biases nothing."""
    frame, hazard, layout, most = at.frame, at.hazard, at.layout, at.frame.bounds.events
    groups, terms = len(frame.centres), rows.x.shape[1]
    require_shapes((frame.centres, (groups, terms)), (hazard.beta, (terms,)))
    require_shapes((hazard.log_rates, (groups, frame.intervals)))
    group, followed = frame.group_of(rows), rows.patients.earlier(rows.event) < most
    risk = np.einsum("ij,j->i", frame.axes.place(rows.x) - frame.centres[group], hazard.beta) + rows.offset
    expected = hazard.exposure(rows, frame.cuts) * np.exp(hazard.log_rates)[group]
    path = np.cumsum(expected * (followed * np.exp(np.minimum(risk, 100)))[:, None], axis=1)
    allowed = np.maximum(most * at.cap - rows.patients.earlier(path[:, -1]), 0.0)
    counted = followed & (path[:, -1] <= allowed) & (rows.stop >= frame.cuts[0])
    cell = np.searchsorted(frame.cuts[1:] * (1 + 1e-12), rows.stop).astype(np.int64)
    events = one_hot(cell, frame.intervals + 1, rows.event * counted)[:, :-1]
    residuals = events - np.diff(np.minimum(path, allowed[:, None]), axis=1, prepend=0)

    def of_rows(some: slice) -> Floats:
        stratum = one_hot(rows.stratum[some], frame.strata, 1.0)
        blocks = {"residuals": residuals[some], "events": EVENTS_GAIN * events[some]}
        return layout.pack_rows(len(stratum), **{name: outer(stratum, block) for name, block in blocks.items()})

    return rows.patients.vectors(layout.length, of_rows)


TALLIES = PatientStatistic("baseline-tallies", TalliesAt, _tallies)
