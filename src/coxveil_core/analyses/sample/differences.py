"""One patient's part in every chain's log-likelihood ratio, under the piecewise model.

Near a public anchor, a patient's ratio is their score times the move, plus a small second-order remainder. The score
is the same for all chains, so it is released once a step, and only the remainders cost more as chains are added.
"""

import math

import numpy as np
from msgspec import Struct, structs

from coxveil_core.analyses.cox.private.following import FollowUp, follow
from coxveil_core.analyses.cox.private.piecewise import Frame, Hazard
from coxveil_core.analyses.cox.private.spells import Spells
from coxveil_core.analyses.sample.options import MAX_CHAINS
from coxveil_core.arrays import Bools, Floats, Ints
from coxveil_core.kernel.layout import Layout
from coxveil_core.kernel.rowwise import exact_product, squared_norms
from coxveil_core.kernel.statistic import PatientStatistic

# The lengths of a patient's remainders and of their flag, as parts of the longest score.
REMAINDERS, FLAG = 0.4, 0.15
_UNBOUNDED = 2**30
_CACHED_VALUES = 2**14


class Anchor(Struct, frozen=True):
    """Where scores are taken. It also fixes each patient's weight and censoring, and so the likelihood."""

    frame: Frame
    hazard: Hazard

    @property
    def longest_score(self) -> float:
        return self.frame.bounds.reach * self.frame.bounds.events

    @property
    def longest_vector(self) -> float:
        return self.longest_score * math.hypot(1, REMAINDERS, FLAG)

    @property
    def layout(self) -> Layout:
        return Layout(slopes=len(self.hazard.beta), cells=(self.frame.strata, self.frame.intervals))


class Change(Struct, frozen=True):
    """Hazards less the anchor's. Both arrays have a first axis for the chains."""

    beta: Floats
    log_rates: Floats


class Moves(Struct, frozen=True):
    """`gain` multiplies the remainders."""

    anchor: Anchor
    current: Change
    proposed: Change
    gain: float

    def __post_init__(self) -> None:
        hazard, chains = self.anchor.hazard, self.current.beta.shape[:1]
        shapes = (*chains, *hazard.beta.shape), (*chains, *hazard.log_rates.shape)
        if any((change.beta.shape, change.log_rates.shape) != shapes for change in (self.current, self.proposed)):
            raise ValueError("the changes do not match the anchor")
        if not (1,) <= chains <= (MAX_CHAINS,):
            raise ValueError("too few or too many chains")

    @property
    def layout(self) -> Layout:
        return Layout(clipped=(), remainders=len(self.current.beta), **self.anchor.layout.shapes)


def _score(rows: Spells, anchor: Anchor) -> Floats:
    """The score of the coefficients, and then of the baseline in each stratum and interval."""
    return _patient_scores(rows, anchor, follow(rows, anchor.frame, anchor.hazard))


def _differences(rows: Spells, moves: Moves) -> Floats:
    """A flag for a patient who was cut down in any way, a remainder for each chain, and the score."""
    anchor, frame = moves.anchor, moves.anchor.frame
    seen, longest = follow(rows, frame, anchor.hazard), anchor.longest_score
    score = _patient_scores(rows, anchor, seen)
    groups, chains = frame.group_of(rows), len(moves.current.beta)
    remainders = rows.patients.vectors(
        chains, lambda part: _remainders(groups[part], seen.centred[part], seen.expected[part], moves)
    )
    lengths, allowed = np.sqrt(squared_norms(remainders)), REMAINDERS * longest
    # Shortened here, long remainders leave the patient's score whole.
    long = lengths > allowed
    remainders[long] *= (allowed / lengths[long])[:, None]
    clipped = _bounded(rows, anchor, seen) | long | (squared_norms(score) + lengths**2 > longest**2 + allowed**2)
    flags = clipped * (FLAG * longest)
    return moves.layout.pack_rows(len(flags), clipped=flags, remainders=remainders, **anchor.layout.unpack(score))


def _patient_scores(rows: Spells, anchor: Anchor, seen: FollowUp) -> Floats:
    frame, layout, residuals = anchor.frame, anchor.layout, -seen.expected
    residuals[np.arange(len(rows)), seen.interval] += seen.observed
    totals = exact_product(residuals, np.column_stack([np.ones(frame.intervals), frame.drift]))
    slopes = seen.centred * totals[:, :1] - totals[:, 1:]

    def of_rows(part: slice) -> Floats:
        stratum = rows.stratum[part]
        cells = np.zeros((len(stratum), frame.strata, frame.intervals))
        cells[np.arange(len(stratum)), stratum] = frame.bounds.intercept * residuals[part]
        return layout.pack_rows(len(stratum), slopes=slopes[part], cells=cells)

    return rows.patients.vectors(layout.length, of_rows)


def _remainders(groups: Ints, centred: Floats, expected: Floats, moves: Moves) -> Floats:
    """By row and chain, the expected events times the fall in φ(a + c), where φ(x) = eˣ − 1 − x.

    The covariates move the log hazard by a, and the cell by c. As φ(a + c) = φ(a) + φ(c) + (eᵃ − 1)(eᶜ − 1), no array
    needs all of rows, chains and intervals.
    """
    current, proposed, chains = moves.current, moves.proposed, len(moves.current.beta)
    slopes = np.vstack([current.beta, proposed.beta]).T
    remainders, size = np.empty((len(groups), chains)), max(64, _CACHED_VALUES // chains)
    for group in np.unique(groups):
        levels = np.vstack([current.log_rates[:, group], proposed.log_rates[:, group]]).T
        grown = np.expm1(levels)
        curved = grown - levels
        factors = moves.gain * np.column_stack([np.ones(len(levels)), grown, curved[:, :chains] - curved[:, chains:]])
        members = np.flatnonzero(groups == group)
        for part in np.split(members, range(size, len(members), size)):
            total, crossed, own = np.split(exact_product(expected[part], factors), [1, 1 + 2 * chains], axis=1)
            moved = exact_product(centred[part], slopes)
            both = np.exp(moved)
            both -= 1
            both *= total + crossed
            moved *= total
            both -= moved
            remainders[part] = both[:, :chains] - both[:, chains:] + own
    return remainders


def _bounded(rows: Spells, anchor: Anchor, seen: FollowUp) -> Bools:
    """Which patients were down-weighted or censored early."""
    bounds = structs.replace(anchor.frame.bounds, reach=_UNBOUNDED, events=_UNBOUNDED)
    whole = follow(rows, structs.replace(anchor.frame, bounds=bounds), anchor.hazard)
    changed = (seen.observed != whole.observed) | (seen.expected != whole.expected).any(axis=1)
    return rows.patients.sums(changed.astype(np.float64)) > 0


CELL_SCORE = PatientStatistic("cell-score", Anchor, _score)
DIFFERENCES = PatientStatistic("differences", Moves, _differences)
