"""One patient's bounded part in the piecewise model.

Outlying covariates get less weight, and a patient is censored once their expected events would take their score past
the bound. Both are known before the event that they affect, so the score remains a martingale. Clipping the finished
vector would not be: it cuts events more than survivors.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from coxveil_core.analyses.cox.private.piecewise import Frame, Hazard
from coxveil_core.analyses.cox.private.spells import Spells
from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.kernel.rowwise import exact_product, require_shapes, squared_norms

_TAIL_EVENTS, _TAIL_SHARE = 2.5, 0.97
"""The tails claim what it takes to follow a patient for so many expected events, up to this share of the reach."""


@dataclass(frozen=True)
class FollowUp:
    """Each row's weighted event, and its weighted expected events by interval. At the truth they balance."""

    centred: Floats
    """Covariates less their group's centre."""
    interval: Ints
    observed: Floats
    expected: Floats


def follow(rows: Spells, frame: Frame, hazard: Hazard) -> FollowUp:
    """With the same weights on every axis."""
    seen, bounds = _whole(rows, frame, hazard), frame.bounds
    near = _near(rows, frame, seen, bounds.reach)
    lengths = np.sqrt(_squares(seen.centred[near], frame.drift) + bounds.intercept**2)
    return _bounded(rows, seen, near, lengths, np.full(len(near), bounds.reach), bounds.events)


def follow_apart(rows: Spells, frame: Frame, hazard: Hazard) -> tuple[FollowUp, FollowUp | None]:
    """For the baseline and the other axes, and then for the frame's tails, if it has any.

    A few patients far out carry much of what is known about a skewed term, and little of what is known about the rest.
    So the tails have the first claim on a patient's reach.
    """
    if not frame.tails:
        return follow(rows, frame, hazard), None
    seen, bounds, on_tails = _whole(rows, frame, hazard), frame.bounds, tail_axes(frame)
    near = _near(rows, frame, seen, bounds.reach / _TAIL_EVENTS)
    rest, tails = (_squares(seen.centred[near] * chosen, frame.drift * chosen) for chosen in (~on_tails, on_tails))
    rest, tails = np.sqrt(rest + bounds.intercept**2), np.sqrt(np.maximum(tails, 1e-12))
    longest = tails.max(axis=1)
    even_share = longest / np.hypot(longest, rest.max(axis=1))
    claimed = bounds.reach * np.maximum(even_share, np.minimum(_TAIL_EVENTS * longest / bounds.reach, _TAIL_SHARE))
    claimed = claimed[np.arange(len(near)) - rows.patients[near].rank]  # a patient's first row divides it for all
    copy = replace(seen, observed=seen.observed.copy(), expected=seen.expected.copy())
    return (
        _bounded(rows, seen, near, rest, np.sqrt(bounds.reach**2 - claimed**2), bounds.events),
        _bounded(rows, copy, near, tails, claimed, bounds.events),
    )


def tail_axes(frame: Frame) -> Bools:
    return np.isin(np.arange(frame.centres.shape[1]), frame.tails)


def _whole(rows: Spells, frame: Frame, hazard: Hazard) -> FollowUp:
    groups, intervals, terms = len(frame.centres), frame.intervals, rows.x.shape[1]
    require_shapes((frame.centres, (groups, terms)), (frame.drift, (intervals, terms)))
    require_shapes((hazard.beta, (terms,)), (hazard.log_rates, (groups, intervals)))
    group, interval = frame.group_of(rows), frame.interval_of(rows.stop)
    centred = frame.axes.place(rows.x)
    centred -= frame.centres[group]
    expected = hazard.exposure(rows, frame.cuts)
    expected *= np.exp(hazard.log_rates)[group]
    expected *= np.exp(np.minimum(np.einsum("ij,j->i", centred, hazard.beta) + rows.offset, 100))[:, None]
    # A formula's arithmetic can put a time outside the cells, where no exposure would balance an event.
    observed = rows.event * (rows.stop >= frame.cuts[0]) * (rows.stop <= frame.cuts[-1] * (1 + 1e-9))
    return FollowUp(centred, interval, observed, expected)


def _near(rows: Spells, frame: Frame, seen: FollowUp, reach: float) -> Ints:
    """The rows whose score might pass `reach`. Most are well inside it, and need no further work."""
    farthest = np.sqrt(squared_norms(seen.centred)) + math.sqrt(squared_norms(frame.drift).max())
    longest = np.hypot(farthest, frame.bounds.intercept) * np.maximum(np.einsum("ij->i", seen.expected), 1)
    return np.flatnonzero((longest > reach) | (rows.patients.row_counts() > 1))


def _squares(centred: Floats, drift: Floats) -> Floats:
    """By row and interval, the squared distance from the risk set's mean."""
    squares: Floats = exact_product(centred, -2 * drift.T) + squared_norms(drift) + squared_norms(centred)[:, None]
    return squares


def _bounded(rows: Spells, seen: FollowUp, near: Ints, lengths: Floats, reach: Floats, events: int) -> FollowUp:
    """Changes `seen` in place. `lengths` and `reach` are those of the rows `near`."""
    patients, event = rows.patients[near], seen.observed[near]
    weights = np.minimum(reach[:, None] / lengths, 1) * (patients.earlier(event) < events)[:, None]
    expected = seen.expected[near] * weights
    observed = event * weights[np.arange(len(near)), seen.interval[near]]

    travelled = np.einsum("ij,ij->i", expected, lengths)
    allowed = reach * events - patients.earlier(travelled)
    censored = np.flatnonzero(travelled > allowed)
    observed[censored] = 0
    path = np.minimum(np.cumsum(expected[censored] * lengths[censored], axis=1), allowed[censored, None])
    expected[censored] = np.diff(np.maximum(path, 0), axis=1, prepend=0) / lengths[censored]
    seen.observed[near], seen.expected[near] = observed, expected
    # The rows' own weights come last, or the extra censoring would depend on whatever they depend on.
    np.multiply(seen.observed, rows.weight, out=seen.observed)
    np.multiply(seen.expected, rows.weight[:, None], out=seen.expected)
    return seen
