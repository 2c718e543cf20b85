"""One patient's part in every chain's log-likelihood ratio, under the piecewise model.

Near a public anchor, a patient's ratio is their score times the move, plus a small second-order remainder. The score
is the same for all chains, so it is released once a step, and only the remainders cost more as chains are added.
"""

import math

import numpy as np
from msgspec import Struct, structs

from coxveil_core.analyses.analysis import Statistic
from coxveil_core.analyses.private_cox.piecewise import FollowUp, Frame, Hazard, follow
from coxveil_core.analyses.private_cox.rows import Rows, exact_product, squared_norms
from coxveil_core.analyses.sample.options import MAX_CHAINS
from coxveil_core.arrays import Bools, Floats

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


def _score(rows: Rows, anchor: Anchor) -> Floats:
    """The score of the coefficients, and then of the baseline in each stratum and interval."""
    return _patient_scores(rows, anchor.frame, follow(rows, anchor.frame, anchor.hazard))


def _differences(rows: Rows, moves: Moves) -> Floats:
    """A flag for a patient who was cut down in any way, a remainder for each chain, and the score."""
    anchor, frame = moves.anchor, moves.anchor.frame
    seen, longest = follow(rows, frame, anchor.hazard), anchor.longest_score
    score = _patient_scores(rows, frame, seen)
    remainders = rows.per_patient(_remainders(rows, seen, moves))
    lengths, allowed = np.sqrt(squared_norms(remainders)), REMAINDERS * longest
    # Shortened here, long remainders leave the patient's score whole.
    long = lengths > allowed
    remainders[long] *= (allowed / lengths[long])[:, None]
    clipped = _bounded(rows, anchor, seen) | long | (squared_norms(score) + lengths**2 > longest**2 + allowed**2)
    return np.column_stack([clipped * (FLAG * longest), remainders, score])


def _patient_scores(rows: Rows, frame: Frame, seen: FollowUp) -> Floats:
    everyone, residuals = np.arange(len(rows)), -seen.expected
    residuals[everyone, seen.interval] += seen.observed
    totals = exact_product(residuals, np.column_stack([np.ones(frame.intervals), frame.drift]))
    cells = np.zeros((len(rows), frame.strata, frame.intervals))
    cells[everyone, rows.stratum] = frame.bounds.intercept * residuals
    slopes = seen.centred * totals[:, :1] - totals[:, 1:]
    return rows.per_patient(np.hstack([slopes, cells.reshape(len(rows), frame.strata * frame.intervals)]))


def _remainders(rows: Rows, seen: FollowUp, moves: Moves) -> Floats:
    """By row and chain, the expected events times the fall in φ(a + c), where φ(x) = eˣ − 1 − x.

    The covariates move the log hazard by a, and the cell by c. As φ(a + c) = φ(a) + φ(c) + (eᵃ − 1)(eᶜ − 1), no array
    needs all of rows, chains and intervals.
    """
    current, proposed, chains = moves.current, moves.proposed, len(moves.current.beta)
    slopes, groups = np.vstack([current.beta, proposed.beta]).T, moves.anchor.frame.group_of(rows)
    remainders, size = np.empty((len(rows), chains)), max(64, _CACHED_VALUES // chains)
    for group in np.unique(groups):
        levels = np.vstack([current.log_rates[:, group], proposed.log_rates[:, group]]).T
        grown = np.expm1(levels)
        curved = grown - levels
        factors = moves.gain * np.column_stack([np.ones(len(levels)), grown, curved[:, :chains] - curved[:, chains:]])
        members = np.flatnonzero(groups == group)
        for part in np.split(members, range(size, len(members), size)):
            total, crossed, own = np.split(exact_product(seen.expected[part], factors), [1, 1 + 2 * chains], axis=1)
            moved = exact_product(seen.centred[part], slopes)
            both = np.exp(moved)
            both -= 1
            both *= total + crossed
            moved *= total
            both -= moved
            remainders[part] = both[:, :chains] - both[:, chains:] + own
    return remainders


def _bounded(rows: Rows, anchor: Anchor, seen: FollowUp) -> Bools:
    """Which patients were down-weighted or censored early."""
    bounds = structs.replace(anchor.frame.bounds, reach=_UNBOUNDED, events=_UNBOUNDED)
    whole = follow(rows, structs.replace(anchor.frame, bounds=bounds), anchor.hazard)
    changed = (seen.observed != whole.observed) | (seen.expected != whole.expected).any(axis=1)
    return rows.per_patient(changed.astype(np.float64)) > 0


CELL_SCORE = Statistic("cell-score", Anchor, _score, per_patient=True)
DIFFERENCES = Statistic("differences", Moves, _differences, per_patient=True)
